"""Finds copies of the version in files that no manifest points to, such as `version.go`."""

import re
from collections.abc import Iterator

from app.release.ecosystems.model import (
    VERSION_TEXT,
    SourceTree,
    VersionLocation,
    is_shipped,
    search_locations,
)

_SOURCE_FILES = r"(?:[^/]+/){0,3}[vV]ersion\.(?:go|rb|[cm]?js|ts|h|hpp|php|swift|lua)"
_CONSTANT = re.compile(
    rf"""(?i)version\b[ \w:]{{0,20}}?[ \t]*=?[ \t]*["'`]v?({VERSION_TEXT})["'`]"""
)
_SETTINGS = {
    r"\.release-please-manifest\.json": re.compile(rf'"\." *: *"({VERSION_TEXT})"'),
    r"\.bumpversion\.(?:cfg|toml)|setup\.cfg": re.compile(
        rf"""(?m)^current_version *= *"?({VERSION_TEXT})"""
    ),
    r"(?:[^/]+/){1,2}(?:[^/]+\.[cf]sproj|Directory\.Build\.props)": re.compile(
        rf"<(?:Version|VersionPrefix)>({VERSION_TEXT})<"
    ),
    r"[^/]+/(?:build\.gradle(?:\.kts)?|gradle\.properties)": re.compile(
        rf"""(?m)^[ \t]*(?:version|VERSION_NAME) *=? *["']?({VERSION_TEXT})"""
    ),
    r"lerna\.json|jsr\.json|deno\.json": re.compile(rf'"version" *: *"({VERSION_TEXT})"'),
    r"CITATION\.cff": re.compile(rf"""(?m)^version: *["']?v?({VERSION_TEXT})"""),
}

FILES = "|".join([_SOURCE_FILES, *_SETTINGS])


def find_constants(tree: SourceTree) -> Iterator[VersionLocation]:
    """Yield candidates. The caller keeps those that state the project's current version."""
    for files, pattern in {_SOURCE_FILES: _CONSTANT, **_SETTINGS}.items():
        for path in filter(is_shipped, tree.find(files)):
            yield from search_locations(tree, path, pattern)
