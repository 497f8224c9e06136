"""Ruby: a gemspec, the constant that it reads, and `Gemfile.lock`."""

import posixpath
import re
from collections.abc import Iterator

from app.domain.versions import Version
from app.release.ecosystems.model import (
    VERSION_TEXT,
    Package,
    SourceTree,
    VersionLocation,
    VersionNotFoundError,
    join_path,
    locate_plain_version,
    search_location,
    search_locations,
)

MANIFESTS = r"(?:.*/)?[^/]+\.gemspec"
RELATED_FILES = r"(?:[^/]+/)?lib/(?:[^/]+/){0,3}version\.rb"

_LITERAL = re.compile(rf"""\.version *= *["']({VERSION_TEXT})["']""")
_CONSTANT = re.compile(
    rf"""(?m)^[ \t]*(?:\w+::)*(?:VERSION|Version|RELEASE|STRING) *= *["']({VERSION_TEXT})["']"""
)


def read_package(tree: SourceTree, path: str) -> Package:
    directory = posixpath.dirname(path)
    name = posixpath.basename(path).removesuffix(".gemspec")
    modules = [
        join_path(directory, "lib", stem)
        for stem in (name, name.replace("-", "/"), name.replace("-", "_"))
    ]
    sources = [module + ending for ending in ("/version.rb", ".rb") for module in modules]
    version_files = [
        source
        for source in tree.find(RELATED_FILES)
        if source.startswith(join_path(directory, "lib"))
    ]
    if len(version_files) == 1:
        sources += version_files
    locations = [
        search_location(tree, path, _LITERAL),
        *(search_location(tree, source, _CONSTANT) for source in sources),
        locate_plain_version(tree, join_path(directory, "VERSION")),
    ]
    if location := next(filter(None, locations), None):
        return Package(path, name, location.with_formatter(_format_gem_version))
    raise VersionNotFoundError(path, "no `VERSION` constant with a string literal was found")


def find_references(
    tree: SourceTree, package: Package, version: Version
) -> Iterator[VersionLocation]:
    pattern = re.compile(rf"(?m)^ +{re.escape(package.name)} \((?:= )?({VERSION_TEXT})\)")
    for directory in {package.directory, ""}:
        for location in search_locations(tree, join_path(directory, "Gemfile.lock"), pattern):
            if location.version == version:
                yield location.with_formatter(_format_gem_version)


def _format_gem_version(version: Version) -> str:
    return str(version).replace("-", ".")
