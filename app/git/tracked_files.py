"""Indexes a commit's files by directory, and defines sets of paths."""

from collections.abc import Collection, Iterator, Mapping

from app.core.paths import encode_path, list_parent_directories
from app.git.command import SizeLimitError
from app.git.objects import SUBMODULE_MODE, TreeEntry

MAX_DIRECTORY_DEPTH = 100
ROOT_DIRECTORY = b""


class PathSet:
    """Contains each of `paths` and everything below it. A directory may end in "/"."""

    def __init__(self, paths: Collection[str]) -> None:
        self.roots = {encode_path(path).removesuffix(b"/") for path in paths}
        self.directories = {
            directory for path in self.roots for directory in list_parent_directories(path)
        }

    def __contains__(self, path: bytes) -> bool:
        return bool(self.roots) and not self.roots.isdisjoint(
            [path, *list_parent_directories(path)]
        )


class TrackedFiles:
    def __init__(self, entries: Mapping[bytes, TreeEntry]) -> None:
        self.entries = entries
        # The paths of each directory's files and subdirectories.
        self.children: dict[bytes, list[bytes]] = {ROOT_DIRECTORY: []}
        for path in entries:
            parent = path.rpartition(b"/")[0]
            if parent not in self.children:
                self._add_directory(parent)
            self.children[parent].append(path)
        self.directories = self.children.keys() - {ROOT_DIRECTORY}

    def is_submodule(self, path: bytes) -> bool:
        return path in self.entries and self.entries[path].mode == SUBMODULE_MODE

    def iter_files(self, path: bytes) -> Iterator[bytes]:
        """Yield `path` if it is tracked, or else the tracked paths below it."""
        if path in self.entries:
            yield path
        for child in self.children.get(path, ()):
            yield from self.iter_files(child)

    def _add_directory(self, path: bytes) -> None:
        enforce_directory_depth_limit(path + b"/")
        parent = path.rpartition(b"/")[0]
        if parent not in self.children:
            self._add_directory(parent)
        self.children[parent].append(path)
        self.children[path] = []


def enforce_directory_depth_limit(path: bytes) -> None:
    if path.count(b"/") > MAX_DIRECTORY_DEPTH:
        raise SizeLimitError(
            f"Directories are nested more than {MAX_DIRECTORY_DEPTH} deep.",
            "Remove them and try again.",
        )
