"""Finds the files in which a change reconfigures a linter or type checker."""

import posixpath
import re

from app.workspace.commit_index import CommitIndex
from app.workspace.detection.ecosystems.python.manifest import read_ini
from app.workspace.detection.files import ProjectFiles
from app.workspace.detection.model import Project
from app.workspace.path_patterns import compile_path_matcher, find_paths_in_command

_is_configuration_file = compile_path_matcher(
    "ruff.toml .ruff.toml .flake8 pylintrc .pylintrc mypy.ini .mypy.ini pyrightconfig.json "
    "ty.toml pyrefly.toml eslint.config.* .eslintrc* .eslintignore .oxlintrc* biome.json* "
    "xo.config.* .xo-config* tsconfig*.json jsconfig.json .prettierrc* prettier.config.* "
    ".prettierignore .stylelint* stylelint.config.* .golangci.* staticcheck.conf clippy.toml "
    ".clippy.toml .rubocop*.yml .standard*.yml checkstyle*.xml detekt*.yml"
)
# The sections of files that also have other purposes.
_SECTION_NAME = re.compile(
    r"(ruff|flake8|pylint|mypy|(based)?pyright|ty|pyrefly|lints)([.:-].*)?"
    r"|eslintConfig|eslintIgnore|xo|standard|prettier|stylelint"
)
_SHARED_FILE_NAMES = ("pyproject.toml", "Cargo.toml", "package.json", "setup.cfg", "tox.ini")


async def find_reconfigured_paths(
    commit_index: CommitIndex, base: str, head: str, project: Project, command: str
) -> list[str]:
    """Return the files whose settings for the check `command` differ between the commits."""
    old_files = await commit_index.list_files(base)
    new_files = await commit_index.list_files(head)
    changed_paths = sorted({path for path, _ in old_files.items() ^ new_files.items()})
    paths = []
    for path in changed_paths:
        relative_path = posixpath.relpath(path, project.directory or ".")
        is_called = _is_script(path) and find_paths_in_command(command, [relative_path])
        if posixpath.basename(path) in _SHARED_FILE_NAMES:
            old_settings = _read_settings(path, await commit_index.read_text(base, path), command)
            new_settings = _read_settings(path, await commit_index.read_text(head, path), command)
            if old_settings != new_settings:
                paths.append(path)
        elif _is_configuration_file(path) or is_called:
            paths.append(path)
    return paths


def _is_script(path: str) -> bool:
    """A check can also name the files that it reads."""
    return path.endswith((".sh", ".mk")) or "." not in posixpath.basename(path)


def _read_settings(path: str, text: str, command: str) -> dict[str, object]:
    files = ProjectFiles([path], {path: text})
    if path.endswith((".cfg", ".ini")):
        sections: dict[str, object] = dict(read_ini(files, path))
    else:
        sections = {
            **files.get_table(path, "tool"),
            **files.get_table(path, "workspace"),
            **files.get_table(path),
        }
    settings = {name: value for name, value in sections.items() if _SECTION_NAME.fullmatch(name)}
    if path.endswith("package.json"):
        package = ProjectFiles(["package.json"], {"package.json": text})
        settings["scripts"] = package.expand_scripts(command)
    return settings
