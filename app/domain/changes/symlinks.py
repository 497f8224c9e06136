"""Symlink resolution within a git tree, and the protection that extends to link targets."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

MAX_SYMLINK_HOPS = 40  # The limit in Linux.
MAX_ALIASES = 1000  # Links between directories can give a file infinitely many names.


class SymlinkResolution(NamedTuple):
    target: str | None  # None for a cycle, or a path outside the tree
    links: tuple[str, ...]  # Every symlink that was followed.


@dataclass(frozen=True)
class TreeWithSymlinks:
    """A commit's file paths, and the target text of those that are symlinks."""

    paths: Collection[str]
    links: Mapping[str, str]

    def resolve(self, path: str) -> SymlinkResolution:
        """Follow the symlinks in every component of `path`. The target need not exist."""
        pending = deque(path.split("/"))
        resolved: list[str] = []
        followed: list[str] = []
        while pending:
            component = pending.popleft()
            if component in ("", "."):
                continue
            if component == "..":
                if not resolved:
                    return SymlinkResolution(None, tuple(followed))
                resolved.pop()
                continue
            current_path = "/".join([*resolved, component])
            link_text = self.links.get(current_path)
            if link_text is None:
                resolved.append(component)
                continue
            followed.append(current_path)
            if link_text.startswith("/") or len(followed) > MAX_SYMLINK_HOPS:
                return SymlinkResolution(None, tuple(followed))
            pending.extendleft(reversed(link_text.split("/")))
        return SymlinkResolution("/".join(resolved), tuple(followed))


def find_protected_paths(
    changed_paths: Iterable[str],
    is_protected: Callable[[str], bool],
    base: TreeWithSymlinks,
    head: TreeWithSymlinks,
) -> set[str]:
    """Return those of `changed_paths` that are protected by name or through a symlink.

    A link target is protected if `base` links to it. A link in `head` is protected if it gives a
    file a protected name.
    """
    base_protection = _LinkProtection(base, is_protected)
    head_protection = _LinkProtection(head, is_protected)
    return {
        path
        for path in changed_paths
        if base_protection.has_protected_name(path.lower())
        or base_protection.is_protected_link(path.lower())
        or head_protection.is_protected_link(path.lower())
    }


class _LinkProtection:
    """Works on lower-case paths, because a checkout may be on a case-insensitive file system."""

    def __init__(self, tree: TreeWithSymlinks, is_protected: Callable[[str], bool]) -> None:
        self._is_protected = is_protected
        self._paths = tree.paths
        links = {path.lower(): text.lower() for path, text in tree.links.items()}
        lower_case_tree = TreeWithSymlinks((), links)
        self._resolutions = {path: lower_case_tree.resolve(path) for path in links}
        self._links_by_target: dict[str, list[str]] = {}
        for link, resolution in self._resolutions.items():
            if resolution.target and not link.startswith(f"{resolution.target}/"):
                self._links_by_target.setdefault(resolution.target, []).append(link)

    def has_protected_name(self, path: str) -> bool:
        """Whether `path`, or any other path that leads to the same file, is protected."""
        aliases = {path}
        pending = deque([path])
        while pending and len(aliases) <= MAX_ALIASES:
            alias = pending.popleft()
            if self._is_protected(alias):
                return True
            new_aliases = set(self._get_direct_aliases(alias)) - aliases
            aliases |= new_aliases
            pending.extend(sorted(new_aliases))
        return False

    def is_protected_link(self, path: str) -> bool:
        """Whether `path` is a symlink that a protected path resolves through."""
        if path not in self._resolutions:
            return False
        return any(
            self.has_protected_name(link) or self._has_protected_descendant(link)
            for link, resolution in self._resolutions.items()
            if path in resolution.links
        )

    def _get_direct_aliases(self, path: str) -> Iterable[str]:
        components = path.split("/")
        for length in range(1, len(components) + 1):
            for link in self._links_by_target.get("/".join(components[:length]), ()):
                yield "/".join([link, *components[length:]])

    def _has_protected_descendant(self, link: str) -> bool:
        target = self._resolutions[link].target
        if target is None:
            return False
        prefix = f"{target}/" if target else ""
        descendants = (path for path in map(str.lower, self._paths) if path.startswith(prefix))
        return any(
            self._is_protected(f"{link}/{path.removeprefix(prefix)}") for path in descendants
        )
