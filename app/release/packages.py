"""Selects the packages that a release covers, and writes the new version into their files."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

from app.core.errors import JanitorError
from app.domain.versions import Version, create_multiple_packages_error
from app.release.ecosystems import build_systems, cargo, constants, go, maven, node, python, ruby
from app.release.ecosystems.model import (
    Package,
    SourceTree,
    VersionLocation,
    VersionNotFoundError,
    is_shipped,
)
from app.text.markdown import format_code

MAX_FILE_COUNT = 2000


class VersionEcosystem(Protocol):
    """A module of `ecosystems`. Both patterns are regular expressions for paths."""

    MANIFESTS: str
    RELATED_FILES: str

    def read_package(self, tree: SourceTree, path: str) -> Package | None: ...

    def find_references(
        self, tree: SourceTree, package: Package, version: Version
    ) -> Iterator[VersionLocation]: ...


_ECOSYSTEMS: tuple[VersionEcosystem, ...] = (python, node, cargo, ruby, maven, build_systems)
_MANIFESTS = re.compile("|".join(ecosystem.MANIFESTS for ecosystem in _ECOSYSTEMS))
_RELATED_FILES = re.compile(
    "|".join(
        [*(ecosystem.RELATED_FILES for ecosystem in _ECOSYSTEMS), constants.FILES, go.MODULE_FILES]
    )
)


def list_files_to_read(paths: Collection[str], loaded: Mapping[str, str]) -> list[str]:
    """Return the `paths` that are needed in addition to `loaded`.

    Files refer to other files, so call this repeatedly until it returns nothing.
    """
    if not loaded:
        manifests = [path for path in paths if _MANIFESTS.fullmatch(path) and is_shipped(path)]
        related = [path for path in paths if _RELATED_FILES.fullmatch(path)]
        return sorted({*manifests, *related}, key=lambda path: (path.count("/"), path))[
            :MAX_FILE_COUNT
        ]
    tree = SourceTree(loaded)
    for package in read_packages(tree):
        with suppress(JanitorError):  # It is raised again if this package is released.
            list(_find_references(tree, package))
    return sorted(path for path in tree.requested_paths if path in paths and path not in loaded)


def is_manifest(path: str) -> bool:
    return bool(_MANIFESTS.fullmatch(path))


def find_main_packages(files: Mapping[str, str]) -> list[Package]:
    """Return the packages that the tags may refer to: the root's, or else all public ones."""
    return _select_main_packages(files, read_packages(SourceTree(files)))


def select_versioned_packages(
    files: Mapping[str, str], previous: Version | None, unchanged_manifests: Collection[str] = ()
) -> list[Package]:
    """Return the packages that state the release's version, or none if only tags do.

    The crates of `unchanged_manifests` keep their versions, unless they pin a released crate.
    Raises JanitorError if there are several independent ones, or if a version cannot be located.
    """
    tree = SourceTree(files)
    packages = read_packages(tree)
    main_packages = _select_main_packages(files, packages)
    for package in main_packages:
        if package.error:
            raise package.error
    candidates = [package for package in main_packages if package.version]
    current = [package for package in candidates if not _is_behind(package, previous)]
    # The tags do not refer to a non-root package whose version is lower than theirs.
    selected = current or [package for package in candidates if not package.directory]
    versions = {package.version for package in selected}
    directories = {package.directory for package in main_packages}
    has_common_version = bool(previous) or (bool(selected) and _is_workspace(tree))
    if len(versions) > 1 or (len(directories) > 1 and not has_common_version):
        raise create_multiple_packages_error(sorted(package.path for package in main_packages))
    locations = {package.location for package in selected}
    current_versions = {*versions, previous} - {None}

    def is_in_lockstep(package: Package) -> bool:
        is_older_member = not package.is_private and any(
            _is_older_in_series(package, other) for other in selected
        )
        if is_older_member and any(cargo.is_pinned_by(tree, package, other) for other in selected):
            return True
        is_eligible = not package.is_private or not package.directory
        return package.location in locations or (
            is_eligible and package.version in current_versions
        )

    members = [
        package for package in packages if package not in selected and is_in_lockstep(package)
    ]
    unchanged = [package for package in members if package.path in unchanged_manifests]
    released = selected + [package for package in members if package not in unchanged]
    for dependency in released:  # The list grows, so that indirect dependents are added.
        released += [
            package
            for package in unchanged
            if package not in released and cargo.is_pinned_by(tree, dependency, package)
        ]
    return released


def build_version_edits(
    files: Mapping[str, str],
    packages: Sequence[Package],
    version: Version,
    previous: Version | None = None,
) -> dict[str, str]:
    """Return the new content of each file that must change for `packages` to be at `version`."""
    tree = SourceTree(files)
    old_versions = {package.version for package in packages} | {previous}
    locations = [package.location for package in packages if package.location]
    locations += [location for package in packages for location in _find_references(tree, package)]
    locations += [
        constant
        for constant in constants.find_constants(tree)
        if constant.version and constant.version in old_versions
    ]
    edited = dict(files)
    for location in sorted(
        dict.fromkeys(locations), key=lambda location: location.start, reverse=True
    ):
        if location.version != version:
            text = edited[location.path]
            edited[location.path] = (
                text[: location.start] + _format_version(location, version) + text[location.end :]
            )
    return {path: text for path, text in edited.items() if text != files[path]}


def check_stated_version(
    files: Mapping[str, str],
    version: Version,
    previous: Version | None,
    unchanged_manifests: Collection[str] = (),
) -> None:
    """Raise JanitorError unless every released package in `files` states `version`."""
    for package in select_versioned_packages(files, previous, unchanged_manifests):
        if package.location and package.version != version:
            raise JanitorError(
                f"{format_code(package.location.path)} states the version {package.version}, "
                f"but the release is {version}.",
                "Release a commit that states this version, or ask for a higher version.",
            )


def _format_version(location: VersionLocation, version: Version) -> str:
    old = location.version
    if old and len(old.widths) == 3 > len(version.widths):  # The tag `v1.3` may stand for `1.3.0`.
        version = replace(version, widths=(*version.widths, 1, 1)[:3])
    text = location.formatter(version)
    if text is None:
        raise JanitorError(
            f"The version {version} cannot be written in the format of "
            f"{format_code(location.path)}.",
            "Ask for a version that is valid there.",
        )
    return text


def read_packages(tree: SourceTree) -> list[Package]:
    packages = (
        _read_package(tree, path)
        for path in tree.files
        if _MANIFESTS.fullmatch(path) and is_shipped(path)
    )
    return list(filter(None, packages))


def _read_package(tree: SourceTree, path: str) -> Package | None:
    try:
        package = _get_ecosystem(path).read_package(tree, path)
    except JanitorError as error:
        return Package(path, error=error)
    except RecursionError:
        return Package(path, error=VersionNotFoundError(path, "its code is nested too deeply"))
    if package and package.location and not package.location.version:
        return replace(
            package,
            error=VersionNotFoundError(
                path, f"{format_code(package.location.text[:60])} is not a version"
            ),
        )
    return package


def _find_references(tree: SourceTree, package: Package) -> Iterable[VersionLocation]:
    if not package.version:
        return ()
    return _get_ecosystem(package.path).find_references(tree, package, package.version)


def _get_ecosystem(path: str) -> VersionEcosystem:
    return next(ecosystem for ecosystem in _ECOSYSTEMS if re.fullmatch(ecosystem.MANIFESTS, path))


def _select_main_packages(files: Mapping[str, str], packages: Sequence[Package]) -> list[Package]:
    public = [package for package in packages if not package.is_private]
    at_root = [package for package in packages if not package.directory]
    if public_at_root := [package for package in at_root if not package.is_private]:
        return public_at_root
    if "go.mod" in files:  # A `package.json` beside it belongs to a front end or to tooling.
        return [package for package in at_root if package.path != "package.json"]
    return public or at_root or _select_inheriting_packages(packages)


def _select_inheriting_packages(packages: Sequence[Package]) -> list[Package]:
    """Return the private members of a workspace whose root states their version."""
    return [
        package for package in packages if package.location and "/" not in package.location.path
    ]


def _is_behind(package: Package, previous: Version | None) -> bool:
    return bool(previous and package.version and package.version.final < previous.final)


def _is_older_in_series(package: Package, other: Package) -> bool:
    if not (package.version and other.version):
        return False
    return package.version.major == other.version.major > 0 and package.version < other.version


def _is_workspace(tree: SourceTree) -> bool:
    return (
        "Cargo.toml" in tree.files or "pyproject.toml" in tree.files or node.is_workspace_root(tree)
    )
