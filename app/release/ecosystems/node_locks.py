"""Locates a workspace's version and requirements in the lock files of npm, pnpm, Yarn and Bun."""

import re
from collections.abc import Callable, Iterator
from functools import partial

from app.domain.versions import Version
from app.release.ecosystems.documents import DocumentKey, StructuredDocument
from app.release.ecosystems.model import (
    Package,
    SourceTree,
    VersionLocation,
    join_path,
    search_locations,
)

# Returns the new text of a requirement for a version, or None if it cannot express that version.
RequirementUpdater = Callable[[str, Version], str | None]

_NPM_LOCK_FILES = ("package-lock.json", "npm-shrinkwrap.json")
_WORKSPACE_TABLES = {**dict.fromkeys(_NPM_LOCK_FILES, "packages"), "bun.lock": "workspaces"}
_DEPENDENCY_TABLES = ("dependencies", "devDependencies", "peerDependencies", "optionalDependencies")
_YARN_WORKSPACE_ENTRY = re.compile(r'(?m)^"([^"\n]*@workspace:[^"\n]*)":\r?\n(?: .*\n)*')


def find_versions(tree: SourceTree, package: Package) -> Iterator[VersionLocation]:
    locations = []
    for name in _NPM_LOCK_FILES:
        lock = StructuredDocument(tree, join_path(package.directory, name))
        locations += [lock.locate("version"), lock.locate("packages", "", "version")]
    for name, table in _WORKSPACE_TABLES.items():
        locations.append(StructuredDocument(tree, name).locate(table, package.directory, "version"))
    for location in filter(None, locations):
        yield location.with_formatter(Version.format_semver)


def locate_requirements(
    document: StructuredDocument, keys: tuple[DocumentKey, ...], name: str
) -> list[VersionLocation]:
    locations = (document.locate(*keys, table, name) for table in _DEPENDENCY_TABLES)
    return list(filter(None, locations))


def find_requirements(tree: SourceTree, directory: str, name: str) -> list[VersionLocation]:
    """Return the lock files' copies of what the workspace in `directory` requires of `name`."""
    locations = []
    for path, table in _WORKSPACE_TABLES.items():
        locations += locate_requirements(StructuredDocument(tree, path), (table, directory), name)
    for match in _find_pnpm_dependencies(tree, directory, name):
        locations.append(VersionLocation("pnpm-lock.yaml", *match.span(1), match[1]))
    lock = tree.read("yarn.lock") or ""
    dependency = re.compile(rf'(?m)^    "?{re.escape(name)}"?: "?(?:npm:)?([^"\r\n]+)')
    for entry in _YARN_WORKSPACE_ENTRY.finditer(lock):
        if entry[1].endswith(f"@workspace:{directory or '.'}"):
            for match in dependency.finditer(lock, *entry.span()):
                locations.append(VersionLocation("yarn.lock", *match.span(1), match[1]))
    return locations


def is_installed_from_registry(tree: SourceTree, directory: str, name: str) -> bool:
    """Return whether pnpm gives the workspace in `directory` a published copy of `name`."""
    dependencies = _find_pnpm_dependencies(tree, directory, name)
    return any(not match[2].startswith(("link:", "file:")) for match in dependencies)


def find_yarn_descriptors(
    tree: SourceTree, package: Package, update: RequirementUpdater
) -> Iterator[VersionLocation]:
    """Yield the key of the package's entry, which lists every requirement that resolves to it."""
    for location in search_locations(tree, "yarn.lock", _YARN_WORKSPACE_ENTRY):
        if location.text.startswith(f"{package.name}@"):
            yield location.with_formatter(partial(_update_descriptors, location.text, update))


def _update_descriptors(key: str, update: RequirementUpdater, version: Version) -> str:
    def update_descriptor(match: re.Match[str]) -> str:
        return match[1] + (update(match[2], version) or match[2])

    descriptors = {
        re.sub(r"(.+@(?:npm|workspace):)(.+)", update_descriptor, descriptor)
        for descriptor in key.split(", ")
    }
    return ", ".join(sorted(descriptors))


def _find_pnpm_dependencies(tree: SourceTree, directory: str, name: str) -> list[re.Match[str]]:
    """Match the specifier and the resolved version. pnpm writes its lock file in one layout."""
    lock = tree.read("pnpm-lock.yaml") or ""
    importer = re.compile(rf"(?m)^  '?{re.escape(directory or '.')}'?:\r?\n(?:    .*\n)*")
    dependency = re.compile(
        rf"(?m)^      '?{re.escape(name)}'?:\s+specifier: '?([^'\r\n]+)'?\s+version: (\S+)"
    )
    return [
        match
        for entry in importer.finditer(lock)
        for match in dependency.finditer(lock, *entry.span())
    ]
