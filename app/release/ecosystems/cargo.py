"""Rust: `Cargo.toml`, workspaces, path requirements and `Cargo.lock`."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from app.core.errors import JanitorError
from app.domain.versions import Version
from app.release.ecosystems.documents import DocumentKey, StructuredDocument
from app.release.ecosystems.model import (
    Package,
    SourceTree,
    VersionLocation,
    VersionNotFoundError,
    is_shipped,
    join_path,
    search_locations,
)
from app.release.ecosystems.requirements import update_requirement

MANIFESTS = r"(?:.*/)?Cargo\.toml"
RELATED_FILES = r"(?:.*/)?Cargo\.(?:toml|lock)"

_DEPENDENCY_TABLES = ("dependencies", "dev-dependencies", "build-dependencies")


def read_package(tree: SourceTree, path: str) -> Package | None:
    manifest = StructuredDocument(tree, path)
    name = manifest.get_string("package", "name")
    if not name:
        return None
    location = manifest.locate("package", "version")
    if manifest.get("package", "version", "workspace"):
        location = _locate_workspace_version(tree, manifest)
    is_private = manifest.get("package", "publish") in (False, [])
    return Package(
        path, name, location and location.with_formatter(Version.format_semver), is_private
    )


def find_references(
    tree: SourceTree, package: Package, version: Version
) -> Iterator[VersionLocation]:
    """Yield the lock file entries and path requirements that name `package` at `version`."""
    for path in tree.find(RELATED_FILES):
        try:
            document = StructuredDocument(tree, path)
        except JanitorError:
            if is_shipped(path):
                raise
            continue  # It is a template or a test fixture.
        if path.endswith(".lock"):
            yield from _find_lock_entries(document, package, version)
        else:
            yield from _find_requirements(document, package, version)
    documentation_url = re.compile(rf'html_root_url *= *"[^"]*/({re.escape(str(version))})/?"')
    yield from search_locations(tree, join_path(package.directory, "src/lib.rs"), documentation_url)


def is_pinned_by(tree: SourceTree, member: Package, package: Package) -> bool:
    """Return whether `package` requires exactly the current version of `member`."""
    if not (member.version and re.fullmatch(MANIFESTS, package.path)):
        return False
    requirements = _find_requirements(
        StructuredDocument(tree, package.path), member, member.version
    )
    return any(location.text == f"={member.version}" for location in requirements)


def has_own_version(package: Package) -> bool:
    """Return whether `package` is a crate below the root whose manifest states its version."""
    is_member = bool(package.directory and re.fullmatch(MANIFESTS, package.path))
    return is_member and package.location is not None and package.location.path == package.path


def _locate_workspace_version(tree: SourceTree, manifest: StructuredDocument) -> VersionLocation:
    directory = join_path(
        posixpath.dirname(manifest.path), manifest.get_string("package", "workspace")
    )
    while True:
        root = StructuredDocument(tree, join_path(directory, "Cargo.toml"))
        if location := root.locate("workspace", "package", "version"):
            return location
        if directory == posixpath.dirname(directory):
            raise VersionNotFoundError(
                manifest.path, "no workspace states `workspace.package.version`"
            )
        directory = posixpath.dirname(directory)


def _find_lock_entries(
    lock: StructuredDocument, package: Package, version: Version
) -> Iterator[VersionLocation]:
    for index in lock.get_keys("package"):
        entry = ("package", index)
        if lock.get(*entry, "source"):
            continue
        is_own_entry = lock.get(*entry, "name") == package.name
        if is_own_entry and (location := lock.locate(*entry, "version")):
            yield location.with_formatter(Version.format_semver)
        # A dependency includes its version where the lock file holds two versions of the crate.
        for position in lock.get_keys(*entry, "dependencies"):
            keys = (*entry, "dependencies", position)
            if lock.get(*keys) == f"{package.name} {version}" and (location := lock.locate(*keys)):
                start = location.start + len(package.name) + 1
                yield replace(
                    location, start=start, text=str(version), formatter=Version.format_semver
                )


def _find_requirements(
    manifest: StructuredDocument, package: Package, version: Version
) -> Iterator[VersionLocation]:
    scopes: list[tuple[DocumentKey, ...]] = [(), ("workspace",)]
    scopes += [("target", target) for target in manifest.get_keys("target")]
    for table in ((*scope, name) for scope in scopes for name in _DEPENDENCY_TABLES):
        for dependency in manifest.get_keys(*table):
            relative_path = manifest.get_string(*table, dependency, "path")
            if (
                not relative_path
                or join_path(posixpath.dirname(manifest.path), relative_path) != package.directory
            ):
                continue
            if location := manifest.locate(*table, dependency, "version"):
                yield location.with_formatter(
                    partial(update_requirement, location.text, version, is_cargo=True)
                )
