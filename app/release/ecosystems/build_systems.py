"""Root manifests that state the version in one declaration: CMake, Meson, Gradle and others."""

import posixpath
import re
from collections.abc import Iterator

from app.domain.versions import Version
from app.release.ecosystems.computed_versions import has_computed_version
from app.release.ecosystems.constants import find_constants
from app.release.ecosystems.documents import StructuredDocument
from app.release.ecosystems.model import (
    VERSION_TEXT,
    Package,
    SourceTree,
    VersionLocation,
    VersionNotFoundError,
    join_path,
    locate_plain_version,
    search_location,
)

CMAKE_VERSION = re.compile(rf"""(?im)^\s*project\s*\([^)]*?\bVERSION\s+"?({VERSION_TEXT})""")

_MESON_VERSION = re.compile(
    r"""(?m)^\s*project\s*\((?s:.{0,2000}?)\bversion\s*:\s*(?:files\s*\(\s*)?'([^'\n]+)'"""
)
_VALUE = rf"""[ \t]*["']?v?({VERSION_TEXT})"""
_DECLARATIONS = {
    r"CMakeLists\.txt": CMAKE_VERSION,
    r"configure\.ac": re.compile(rf"(?m)^AC_INIT\([^,]*,\s*\[?({VERSION_TEXT})"),
    r"gradle\.properties": re.compile(rf"(?m)^(?:version|VERSION_NAME) *={_VALUE}"),
    r"build\.gradle(?:\.kts)?": re.compile(
        rf"""(?m)^[ \t]*version *=? *["']({VERSION_TEXT})["']"""
    ),
    r"(?:build|version)\.sbt": re.compile(rf"\bversion(?: in ThisBuild)? *:={_VALUE}"),
    r"mix\.exs": re.compile(rf"""(?:@version|\bversion:) +"({VERSION_TEXT})"""),
    r"pubspec\.yaml|Chart\.yaml|galaxy\.yml|shard\.yml|DESCRIPTION|[^/]+\.cabal": re.compile(
        # Flutter's `+build` suffix is outside the match, so it is kept.
        r"""(?im)^version:[ \t]*["']?v?([0-9]+(?:\.[0-9]+)+[\w.-]*)"""
    ),
    r"Project\.toml|gleam\.toml": re.compile(rf"(?m)^version *={_VALUE}"),
    r"build\.zig\.zon": re.compile(rf"\.version *={_VALUE}"),
    r"Directory\.Build\.props|[^/]+\.[cf]sproj": re.compile(
        rf"<(?:Version|VersionPrefix)>({VERSION_TEXT})<"
    ),
}
_PLAIN_FILES = r"(?:VERSION|version)(?:\.txt)?"
_JSON_FILES = r"(?:composer|deno|jsr|lerna)\.json"

# The build tool of each key also reads a version from the files that its value matches.
_SHARED_VERSION_FILES = {
    r"build\.gradle(?:\.kts)?": r"gradle\.properties",
    r"build\.sbt": r"version\.sbt",
    r"[^/]+\.[cf]sproj": r"Directory\.Build\.props",
}

MANIFESTS = "|".join([*_DECLARATIONS, _PLAIN_FILES, _JSON_FILES, r"meson\.build"])
RELATED_FILES = MANIFESTS


def read_package(tree: SourceTree, path: str) -> Package | None:
    """Read the package as private: these files often build only one part of a project."""
    if location := _locate_literal(tree, path):
        return Package(path, location=location, is_private=True)
    if has_computed_version(path, tree.read(path) or ""):
        return _read_computed_package(tree, path)
    return None


def _locate_literal(tree: SourceTree, path: str) -> VersionLocation | None:
    if path == "meson.build":
        return locate_meson_version(tree, path)
    if re.fullmatch(_PLAIN_FILES, path):
        return locate_plain_version(tree, path)
    if re.fullmatch(_JSON_FILES, path):
        document = StructuredDocument(tree, path)
        return document.locate("version") if Version.parse(document.get_string("version")) else None
    pattern = next(pattern for name, pattern in _DECLARATIONS.items() if re.fullmatch(name, path))
    location = search_location(tree, path, pattern)
    if location and path == "CMakeLists.txt":  # CMake accepts only numbers.
        return location.with_formatter(lambda version: None if version.suffix else str(version))
    return location


def _read_computed_package(tree: SourceTree, path: str) -> Package | None:
    """Find the file that the manifest at `path` reads its version from, or record an error.

    Returns None if that file is another manifest, which is a package of its own.
    """
    text = tree.read(path) or ""
    source_paths = [source for source in tree.find(_PLAIN_FILES) if _mentions_file(text, source)]
    for name, shared_files in _SHARED_VERSION_FILES.items():
        if re.fullmatch(name, path):
            source_paths += tree.find(shared_files)
    if any(_locate_literal(tree, source) for source in source_paths):
        return None
    constants = [
        constant for constant in find_constants(tree) if _mentions_file(text, constant.path)
    ]
    if len(constants) == 1:
        return Package(path, location=constants[0], is_private=True)
    error = VersionNotFoundError(path, "it is computed, and its source was not found")
    return Package(path, is_private=True, error=error)


def _mentions_file(text: str, path: str) -> bool:
    """Return whether `text` contains the file name of `path`, as a string or in a path."""
    name = re.escape(posixpath.basename(path))
    return bool(re.search(rf"""(?:["'/\[]|\b(?:READ|STRINGS|cat) ){name}(?![\w.])""", text))


def find_references(
    tree: SourceTree, package: Package, version: Version
) -> Iterator[VersionLocation]:
    """These manifests have no lock file that repeats the version."""
    return iter(())


def locate_meson_version(tree: SourceTree, path: str) -> VersionLocation | None:
    location = search_location(tree, path, _MESON_VERSION)
    if location is None or location.version:
        return location
    return locate_plain_version(tree, join_path(posixpath.dirname(path), location.text))
