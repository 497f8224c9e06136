"""Finds the version of a Python project where its build backend reads it."""

import ast
import posixpath
import re
from collections.abc import Iterator

from app.domain.versions import Version
from app.release.ecosystems import build_systems, cargo
from app.release.ecosystems.documents import StructuredDocument
from app.release.ecosystems.model import (
    VERSION_TEXT,
    SourceTree,
    VersionLocation,
    VersionNotFoundError,
    join_path,
    locate_plain_version,
    search_location,
    search_locations,
)
from app.release.ecosystems.python_source import PythonModule, find_module
from app.text.markdown import format_code

VERSION_MODULES = (
    r"(?:__init__|__about__|__version__|__pkginfo__|_about|about|_?version|_?meta(?:data)?)\.py"
)
VERSION_NAMES = ("__version__", "VERSION", "version")

_VCS_PLUGINS = re.compile(
    r"setuptools[-_]scm|use_scm_version|hatch[-_]vcs|flit[-_]scm|vcs[-_]versioning"
    r"|versioningit|versioneer|\bpbr\b"
    r"|dunamai|dynamic[-_]versioning|git[-_]versioning|miniver|vcversioner|git\W+describe"
)
_VERSION_ASSIGNMENT = re.compile(
    rf"""(?im)^.{{0,80}}?version\w*["']?[ \t:=(]+["']?v?({VERSION_TEXT})["']?"""
    r"[ \t),;]*(?:#|//|\r?$)"
)


class PythonProject:
    def __init__(self, tree: SourceTree, directory: str) -> None:
        self._tree = tree
        self._directory = directory
        self.pyproject = StructuredDocument(tree, self._resolve("pyproject.toml"))
        self._setup_cfg = self._resolve("setup.cfg")
        self._setup_py = self._resolve("setup.py")
        self._roots = self._get_import_roots()
        self._setup_module = PythonModule(tree, self._setup_py, self._roots)

    @property
    def name(self) -> str:
        argument = self._get_setup_argument("name")
        option = self._locate_setup_option("metadata", "name")
        return (
            self.pyproject.get_string("project", "name")
            or self.pyproject.get_string("tool", "poetry", "name")
            or self.pyproject.get_string("tool", "flit", "metadata", "module")
            or (option.text if option else "")
            or (str(argument.value) if isinstance(argument, ast.Constant) else "")
        )

    def locate_version(self) -> VersionLocation | None:
        """Return None if the version comes from git tags, or if the project has none."""
        if self.pyproject.get("tool", "poetry-dynamic-versioning", "enable"):
            return None
        static = self.pyproject.locate("project", "version") or self.pyproject.locate(
            "tool", "poetry", "version"
        )
        if static:
            return static.with_formatter(Version.format_pep440)
        if location := self._locate_configured_version():
            return location
        if self._uses_vcs():
            return None
        if location := self._locate_backend_default():
            return location
        if self._get_setup_argument("version") or self._has_setup_keywords():
            return self._infer_setup_version()
        if "version" in str(self.pyproject.get("project", "dynamic")):
            raise VersionNotFoundError(
                self.pyproject.path, "it is `dynamic`, and its source was not found"
            )
        return None

    def locate_setup_literals(self) -> Iterator[VersionLocation]:
        """Yield the versions that `setup.py` and `setup.cfg` state directly."""
        argument = self._get_setup_argument("version")
        if argument and (location := self._setup_module.locate_expression(argument)):
            yield location
        option = self._locate_setup_option("metadata", "version")
        if option and option.version:
            yield option.with_formatter(Version.format_pep440)

    def _locate_configured_version(self) -> VersionLocation | None:
        get_setting = self.pyproject.get_string
        if attribute := get_setting("tool", "setuptools", "dynamic", "version", "attr"):
            return self._locate_attribute(attribute)
        paths = [
            get_setting("tool", "setuptools", "dynamic", "version", "file"),
            get_setting("tool", "setuptools", "dynamic", "version", "file", 0),
            get_setting("tool", "hatch", "version", "path"),
            StructuredDocument(self._tree, self._resolve("hatch.toml")).get_string(
                "version", "path"
            ),
            get_setting("tool", "pdm", "version", "path"),
            get_setting("tool", "pdm", "version", "from"),
            get_setting("tool", "scikit-build", "metadata", "version", "input"),
        ]
        providers = [
            ("tool", "dynamic-metadata", index)
            for index in self.pyproject.get_keys("tool", "dynamic-metadata")
        ]
        paths += [
            get_setting(*keys, "input")
            for keys in providers
            if get_setting(*keys, "field") == "version"
        ]
        if get_setting("tool", "hatch", "version", "source") == "nodejs":
            return StructuredDocument(self._tree, self._resolve("package.json")).locate("version")
        if path := next(filter(None, paths), None):
            return self._locate_in_file(self._resolve(path))
        if location := next(self.locate_setup_literals(), None):
            return location
        option = self._locate_setup_option("metadata", "version")
        directive, _, target = option.text.partition(":") if option else ("", "", "")
        if directive == "attr":
            return self._locate_attribute(target.strip())
        return self._locate_in_file(self._resolve(target.strip())) if directive == "file" else None

    def _locate_backend_default(self) -> VersionLocation | None:
        get_setting = self.pyproject.get_string
        backend = get_setting("build-system", "build-backend")
        if backend.startswith("flit"):
            module = get_setting("tool", "flit", "module", "name") or self.name.replace("-", "_")
            return self._locate_attribute(f"{module}.__version__")
        if backend.startswith("maturin"):
            manifest = self._resolve(
                get_setting("tool", "maturin", "manifest-path") or "Cargo.toml"
            )
            crate = cargo.read_package(self._tree, manifest)
            return crate.location if crate else None
        if backend.startswith("mesonpy"):
            return build_systems.locate_meson_version(self._tree, self._resolve("meson.build"))
        return None

    def _uses_vcs(self) -> bool:
        if self.pyproject.get("tool", "pdm", "version", "source") == "scm":
            return True
        if self.pyproject.get("tool", "hatch", "version", "source") == "vcs":
            return True
        texts = [
            str(self.pyproject.get("build-system", "requires")),
            str(self.pyproject.get_keys("tool")),
            str(self.pyproject.get("tool", "scikit-build", "metadata")),
            ast.unparse(self._setup_module.syntax),
            self._tree.read(self._setup_cfg) or "",
            self._tree.read(self._resolve("meson.build")) or "",
        ]
        return any(_VCS_PLUGINS.search(text) for text in texts)

    def _locate_attribute(self, attribute: str) -> VersionLocation | None:
        module, _, name = attribute.rpartition(".")
        path = find_module(self._tree, module, self._roots)
        location = PythonModule(self._tree, path, self._roots).locate_name(name) if path else None
        if location or self._uses_vcs():
            return location
        raise VersionNotFoundError(
            path or self.pyproject.path, f"{format_code(attribute)} is not a version literal"
        )

    def _locate_in_file(self, path: str) -> VersionLocation | None:
        """A backend's own `pattern` is not evaluated: an untrusted expression may never finish."""
        if location := self._locate_literal(path):
            return location
        candidates = list(search_locations(self._tree, path, _VERSION_ASSIGNMENT))
        if path.endswith("CMakeLists.txt"):
            candidates = list(search_locations(self._tree, path, build_systems.CMAKE_VERSION))
        if len(candidates) == 1:
            return candidates[0]
        if self._uses_vcs():
            return None
        raise VersionNotFoundError(
            path, f"it holds {len(candidates)} version literals, and 1 is expected"
        )

    def _locate_literal(self, path: str) -> VersionLocation | None:
        if not path.endswith(".py"):
            location = locate_plain_version(self._tree, path)
            return location and location.with_formatter(Version.format_pep440)
        module = PythonModule(self._tree, path, self._roots)
        return next(filter(None, map(module.locate_name, VERSION_NAMES)), None)

    def _infer_setup_version(self) -> VersionLocation:
        """`setup.py` computes the version, so search the files that it names, then the package."""
        nodes = ast.walk(self._setup_module.syntax)
        strings = {
            node.value
            for node in nodes
            if isinstance(node, ast.Constant) and isinstance(node.value, str)
        }
        names = sorted(string for string in strings if re.fullmatch(r"\w[\w./-]{0,80}", string))[
            :100
        ]
        file_names = [name for name in names if re.search(r"(?i)\.py\Z|version", name)]
        directories = [join_path(root, name) for root in self._roots for name in ("", *names)]
        named_paths = [
            join_path(directory, name) for directory in directories for name in file_names
        ]
        module = self.name.replace("-", "_").lower()
        stems = [join_path(root, module) for root in self._roots]
        package_paths = [
            path
            for stem in stems
            for path in self._tree.find(f"{re.escape(stem)}/{VERSION_MODULES}")
        ]
        for paths in (named_paths, [*package_paths, *(f"{stem}.py" for stem in stems)]):
            existing = [path for path in paths if self._tree.read(path)]
            locations = list(filter(None, map(self._locate_literal, existing)))
            if len({location.version for location in locations}) == 1:
                return locations[0]
        raise VersionNotFoundError(self._setup_py, "it is computed, and no single source was found")

    def _get_setup_calls(self) -> list[ast.Call]:
        calls = [node for node in ast.walk(self._setup_module.syntax) if isinstance(node, ast.Call)]
        return [call for call in calls if ast.unparse(call.func).rpartition(".")[2] == "setup"]

    def _has_setup_keywords(self) -> bool:
        """Return whether `setup.py` may pass a version through `**`, or cannot be parsed."""
        if not self._setup_module.syntax.body:
            return "version" in (self._tree.read(self._setup_py) or "")
        return any(
            keyword.arg is None for call in self._get_setup_calls() for keyword in call.keywords
        )

    def _get_setup_argument(self, name: str) -> ast.expr | None:
        calls = self._get_setup_calls()
        nodes = list(ast.walk(self._setup_module.syntax)) if self._has_setup_keywords() else []
        calls += [
            node
            for node in nodes
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "dict"
        ]
        values = [
            keyword.value for call in calls for keyword in call.keywords if keyword.arg == name
        ]
        items = [
            item
            for node in nodes
            if isinstance(node, ast.Dict)
            for item in zip(node.keys, node.values, strict=True)
        ]
        values += [
            value for key, value in items if isinstance(key, ast.Constant) and key.value == name
        ]
        return values[0] if values else None

    def _locate_setup_option(self, section: str, option: str) -> VersionLocation | None:
        pattern = rf"(?m)^\ufeff?\[{section}\].*\n(?:(?!\[).*\n)*?{option} *[=:]\s*(\S(?:.*\S)?)"
        return search_location(self._tree, self._setup_cfg, re.compile(pattern))

    def _get_import_roots(self) -> list[str]:
        get_setting = self.pyproject.get_string
        option = self._locate_setup_option("options", "package_dir")
        roots = [
            get_setting("tool", "setuptools", "package-dir", ""),
            get_setting("tool", "setuptools", "packages", "find", "where", 0),
            option.text.rpartition("=")[2].strip() if option else "",
        ]
        packages = self.pyproject.get_keys("tool", "setuptools", "package-dir")
        roots += [
            posixpath.dirname(get_setting("tool", "setuptools", "package-dir", name))
            for name in packages
        ]
        return list(
            dict.fromkeys(
                self._resolve(root) for root in (*filter(None, roots), "", "src", "lib", "python")
            )
        )

    def _resolve(self, path: str) -> str:
        return join_path(self._directory, path)
