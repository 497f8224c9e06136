"""One directory's view of a commit's files."""

import json
import posixpath
import re
import tomllib
from bisect import bisect_left
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

from app.settings.document import read_document

MAX_SCRIPT_CHARACTERS = 2000
MAX_YAML_BYTES = 256 * 1024
PACKAGE_SCRIPT_CALL = re.compile(
    r"\b(?:npm|yarn|pnpm) (?:run(?:-script)? )?([\w:.-]+)(?: --(?= ))?"
)


@dataclass(frozen=True, eq=False)
class ProjectFiles:
    """The paths under `directory`, and the content of the files that determine its commands.

    `paths` and the keys of `texts` are relative to `directory`.
    """

    paths: Collection[str]
    texts: Mapping[str, str]  # Has the files that the ecosystems select.
    directory: str = ""  # Relative to the repository's root, for which it is empty.
    _root: ProjectFiles | None = None
    _subprojects: dict[str, ProjectFiles] = field(default_factory=dict)
    _documents: dict[str, Any] = field(default_factory=dict)

    @property
    def root(self) -> ProjectFiles:
        return self._root or self

    def get_subproject(self, directory: str) -> ProjectFiles:
        """Return the view of `directory`, which is relative to this one."""
        if not directory:
            return self
        if self._root:
            return self._root.get_subproject(f"{self.directory}/{directory}")
        if directory not in self._subprojects:
            prefix = f"{directory}/"
            start = bisect_left(self._sorted_paths, prefix)
            end = bisect_left(self._sorted_paths, f"{directory}0")  # "0" follows "/".
            paths = dict.fromkeys(path[len(prefix) :] for path in self._sorted_paths[start:end])
            texts = {
                path.removeprefix(prefix): text
                for path, text in self.texts.items()
                if path.startswith(prefix)
            }
            self._subprojects[directory] = ProjectFiles(paths, texts, directory, self)
        return self._subprojects[directory]

    def list_ancestors(self) -> list[ProjectFiles]:
        """Return the views of the enclosing directories, innermost first."""
        ancestors = []
        directory = self.directory
        while directory:
            directory = posixpath.dirname(directory)
            ancestors.append(self.root.get_subproject(directory))
        return ancestors

    def match_directories(self, patterns: Iterable[object], manifest: str) -> tuple[str, ...]:
        """Return the subdirectories that have the file `manifest` and match the glob `patterns`.

        A pattern that starts with `!` excludes its matches.
        """
        globs = [pattern for pattern in patterns if isinstance(pattern, str)]
        included = [posixpath.normpath(glob) for glob in globs if not glob.startswith("!")]
        excluded = [posixpath.normpath(glob[1:]) for glob in globs if glob.startswith("!")]
        directories = (
            PurePosixPath(path).parent for path in self.paths if path.endswith(f"/{manifest}")
        )
        return tuple(
            str(directory)
            for directory in sorted(directories)
            if any(map(directory.full_match, included))
            and not any(map(directory.full_match, excluded))
        )

    def get_value(self, path: str, *keys: str) -> Any:
        """Return the value at `keys` in the TOML, JSON or YAML file `path`, or None.

        Every scalar of a YAML file is a string.
        """
        if path not in self._documents:
            self._documents[path] = _parse_document(path, self.texts.get(path, ""))
        value = self._documents[path]
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def get_table(self, path: str, *keys: str) -> dict[str, Any]:
        value = self.get_value(path, *keys)
        return value if isinstance(value, dict) else {}

    def get_list(self, path: str, *keys: str) -> list[Any]:
        value = self.get_value(path, *keys)
        return value if isinstance(value, list) else []

    def expand_scripts(self, command: str) -> str:
        """Replace up to three calls such as `npm test` in `command` with the package's script."""
        scripts = self.get_table("package.json", "scripts")
        for _ in range(3):
            call = PACKAGE_SCRIPT_CALL.search(command)
            if call is None:
                break
            script = scripts.get(call[1])
            if isinstance(script, str) and len(script) <= MAX_SCRIPT_CHARACTERS:
                command = command[: call.start()] + script + command[call.end() :]
        return command

    @cached_property
    def _sorted_paths(self) -> list[str]:
        return sorted(self.paths)


def _parse_document(path: str, text: str) -> Any:
    if path.endswith((".yml", ".yaml")):
        return read_document(text.encode(errors="replace"), MAX_YAML_BYTES).data
    parse = json.loads if path.endswith(".json") else tomllib.loads
    try:
        return parse(text)
    except ValueError, RecursionError:  # The setup command reports a syntax error.
        return None
