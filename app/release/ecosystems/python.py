"""Python: a project's package, and the modules and lock file that repeat its version."""

import posixpath
import re
from collections.abc import Iterator
from functools import partial

from app.core.errors import JanitorError
from app.domain.versions import Version, normalize_package_name
from app.release.ecosystems.documents import StructuredDocument
from app.release.ecosystems.model import (
    Package,
    SourceTree,
    VersionLocation,
    is_shipped,
    join_path,
    search_locations,
)
from app.release.ecosystems.python_backends import VERSION_MODULES, VERSION_NAMES, PythonProject
from app.release.ecosystems.python_source import PythonModule
from app.release.ecosystems.requirements import update_python_requirement

MANIFESTS = r"(?:.*/)?(?:pyproject\.toml|setup\.cfg|setup\.py)"
RELATED_FILES = rf"(?:(?:src|lib|python)/)?\w+/{VERSION_MODULES}"

_TUPLE_NAMES = ("__version_info__", "version_info", "VERSION_INFO")
_TOOL_SETTINGS = (
    ("poetry", "version"),
    ("bumpversion", "current_version"),
    ("commitizen", "version"),
)


def read_package(tree: SourceTree, path: str) -> Package | None:
    """Return None for all but a directory's first manifest, and for tool-only configuration."""
    directory = posixpath.dirname(path)
    project = PythonProject(tree, directory)
    manifests = [join_path(directory, name) for name in ("pyproject.toml", "setup.py", "setup.cfg")]
    if path != next(manifest for manifest in manifests if tree.read(manifest) is not None):
        return None
    try:
        location = project.locate_version()
    except JanitorError as error:
        return Package(path, project.name, error=error)
    return Package(path, project.name, location) if project.name or location else None


def find_references(
    tree: SourceTree, package: Package, version: Version
) -> Iterator[VersionLocation]:
    """Yield the lock file entries, pins, settings and module constants that repeat `version`."""
    project = PythonProject(tree, package.directory)
    settings = [project.pyproject.locate("tool", *keys) for keys in _TOOL_SETTINGS]
    locations = [
        location.with_formatter(Version.format_pep440) for location in settings if location
    ]
    locations += project.locate_setup_literals()
    locations += _find_module_constants(tree, package)
    yield from (location for location in locations if location.version == version)
    yield from _find_requirements(tree, package, version)
    for directory in {package.directory, ""}:
        yield from _find_lock_entries(
            StructuredDocument(tree, join_path(directory, "uv.lock")), package
        )


def _find_module_constants(tree: SourceTree, package: Package) -> Iterator[VersionLocation]:
    roots = [package.directory, join_path(package.directory, "src")]
    module_name = normalize_package_name(package.name).replace("-", "_")
    paths = [
        join_path(root, module_name + ending)
        for root in roots
        for ending in (".py", "/__init__.py")
    ]
    if not package.directory:
        paths += filter(is_shipped, tree.find(RELATED_FILES))
    if package.location and package.location.path.endswith(".py"):
        paths.append(package.location.path)
    for path in dict.fromkeys(paths):
        if "version" in (tree.read(path) or "").lower():
            module = PythonModule(tree, path, roots)
            yield from filter(None, map(module.locate_name, (*VERSION_NAMES, *_TUPLE_NAMES)))


def _find_requirements(
    tree: SourceTree, package: Package, version: Version
) -> Iterator[VersionLocation]:
    """Yield the specifiers with which the repository's other projects require `package`."""
    name = "[-_.]".join(map(re.escape, normalize_package_name(package.name).split("-")))
    clause = r"(?:[=~<>]=|[<>]) *[0-9][\w.*]*"
    pattern = re.compile(rf"""(?i)["']{name}(?:\[[\w, -]*\])? *({clause}(?: *, *{clause})*)""")
    for path in filter(is_shipped, tree.find(MANIFESTS)) if package.name else ():
        for location in search_locations(tree, path, pattern):
            yield location.with_formatter(
                partial(update_python_requirement, location.text, version)
            )


def _find_lock_entries(lock: StructuredDocument, package: Package) -> Iterator[VersionLocation]:
    for index in lock.get_keys("package"):
        is_local = {"editable", "virtual"} & set(lock.get_keys("package", index, "source"))
        is_own_entry = normalize_package_name(
            lock.get_string("package", index, "name")
        ) == normalize_package_name(package.name)
        if is_local and is_own_entry and (location := lock.locate("package", index, "version")):
            yield location.with_formatter(Version.format_pep440)
