"""JavaScript: `package.json`, and requirements between workspaces."""

import posixpath
import re
from collections.abc import Iterator
from functools import partial
from pathlib import PurePosixPath

from app.domain.versions import Version
from app.release.ecosystems import node_locks
from app.release.ecosystems.documents import StructuredDocument
from app.release.ecosystems.model import Package, SourceTree, VersionLocation, join_path
from app.release.ecosystems.requirements import update_requirement

MANIFESTS = r"(?:.*/)?package\.json"
RELATED_FILES = r"pnpm-workspace\.yaml|(?!(?:.*/)?node_modules/)(?:.*/)?package\.json"

_WORKSPACE_PROTOCOL = "workspace:"
_PNPM_PACKAGES = re.compile(r"(?m)^\ufeff?packages:(.*(?:\n(?!\w).*)*)")


def read_package(tree: SourceTree, path: str) -> Package | None:
    manifest = StructuredDocument(tree, path)
    name = manifest.get_string("name")
    location = manifest.locate("version")
    if location is None:
        return Package(path, name, is_private=True) if name else None
    if location.text.startswith("v"):
        location = VersionLocation(path, location.start + 1, location.end, location.text[1:])
    return Package(
        path, name, location.with_formatter(Version.format_semver), manifest.get("private") is True
    )


def is_workspace_root(tree: SourceTree) -> bool:
    return bool(_get_workspace_patterns(tree))


def find_references(
    tree: SourceTree, package: Package, version: Version
) -> Iterator[VersionLocation]:
    """Yield the lock file entries and workspace requirements that name `package`."""
    yield from node_locks.find_versions(tree, package)
    patterns = _get_workspace_patterns(tree)
    if not patterns:
        return
    update = partial(_update_requirement, version)
    yield from node_locks.find_yarn_descriptors(tree, package, update)
    for path in tree.find(MANIFESTS):
        directory = posixpath.dirname(path)
        if path == package.path or not _is_member(directory, patterns):
            continue
        locations = node_locks.locate_requirements(StructuredDocument(tree, path), (), package.name)
        if not locations or node_locks.is_installed_from_registry(tree, directory, package.name):
            continue
        for location in locations + node_locks.find_requirements(tree, directory, package.name):
            yield location.with_formatter(partial(update, location.text))


def _get_workspace_patterns(tree: SourceTree) -> list[str]:
    if packages := _PNPM_PACKAGES.search(tree.read("pnpm-workspace.yaml") or ""):
        without_comments = re.sub(r"#.*", "", packages[1])
        return re.findall(r"""[^\s"',\[\]-][^\s"',\[\]]*""", without_comments)
    root = StructuredDocument(tree, "package.json")
    keys = ("workspaces", "packages") if root.get("workspaces", "packages") else ("workspaces",)
    return [root.get_string(*keys, key) for key in root.get_keys(*keys)]


def _is_member(directory: str, patterns: list[str]) -> bool:
    """Return whether `directory` is the root, or matches a pattern and no negated one."""
    path = PurePosixPath(directory)
    matching = [pattern for pattern in patterns if path.full_match(join_path(pattern.lstrip("!")))]
    is_excluded = any(pattern.startswith("!") for pattern in matching)
    return not directory or (bool(matching) and not is_excluded)


def _update_requirement(old: Version, text: str, new: Version) -> str | None:
    requirement = text.removeprefix(_WORKSPACE_PROTOCOL)
    updated = update_requirement(requirement, old, new)
    return updated and text.removesuffix(requirement) + updated
