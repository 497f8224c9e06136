"""Compares a directory with a commit.

It does not use git, which would trust modification times, symlinks and nested repositories.
"""

import os
import stat
import time
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import filterfalse

from app.core.paths import is_safe_path
from app.git.objects import (
    EXECUTABLE_MODE,
    FILE_MODE,
    SYMLINK_MODE,
    TreeEntry,
    compute_blob_id,
)
from app.git.tracked_files import (
    MAX_DIRECTORY_DEPTH,
    ROOT_DIRECTORY,
    PathSet,
    TrackedFiles,
    enforce_directory_depth_limit,
)
from app.system.untrusted_directory import UntrustedDirectory

CACHE_MARKER_FILES = frozenset({b"CACHEDIR.TAG", b"pyvenv.cfg"})

_CLOCK_RESOLUTION_NS = 2 * 10**9
_CACHE_NAMES = frozenset(
    b"__pycache__ .pytest_cache .mypy_cache .ruff_cache .hypothesis .tox .nox .eggs .venv"
    b" .ipynb_checkpoints htmlcov .coverage node_modules .nyc_output .next .turbo .parcel-cache"
    b" .eslintcache .gradle .DS_Store".split()
)
_CACHE_SUFFIXES = (b".pyc", b".pyo", b".egg-info", b".tsbuildinfo")


@dataclass(frozen=True)
class ScannedEntry:
    """A directory entry. Its `parent` is open only until the walk leaves that directory."""

    parent: UntrustedDirectory
    name: bytes
    path: bytes
    status: os.stat_result

    @property
    def is_directory(self) -> bool:
        return stat.S_ISDIR(self.status.st_mode)

    @property
    def display_path(self) -> bytes:
        return self.path + b"/" if self.is_directory else self.path

    @property
    def is_ignore_file(self) -> bool:
        return self.name == b".gitignore" and stat.S_ISREG(self.status.st_mode)

    @property
    def mode(self) -> str | None:
        """The git file mode, or None for a directory or a special file."""
        if stat.S_ISREG(self.status.st_mode):
            return EXECUTABLE_MODE if self.status.st_mode & stat.S_IXUSR else FILE_MODE
        return SYMLINK_MODE if stat.S_ISLNK(self.status.st_mode) else None

    def iter_children(self) -> Iterator[ScannedEntry]:
        with suppress(FileNotFoundError), self.parent.open_subdirectory(self.name) as directory:
            yield from iter_entries(directory, self.display_path)


def iter_entries(directory: UntrustedDirectory, prefix: bytes = b"") -> Iterator[ScannedEntry]:
    statuses = directory.list_entries()
    return (
        ScannedEntry(directory, name, prefix + name, status) for name, status in statuses.items()
    )


class BlobIdCache:
    """Caches blob IDs by inode and ctime. A process can set a file's mtime, but not its ctime."""

    def __init__(self) -> None:
        self._blob_ids: dict[bytes, tuple[tuple[int, int], str]] = {}

    def matches(self, entry: ScannedEntry, tracked_entry: TreeEntry) -> bool:
        """Return whether the file `entry` has the mode and content of `tracked_entry`."""
        if entry.mode != tracked_entry.mode or entry.status.st_size != tracked_entry.size:
            return False
        version = (entry.status.st_ino, entry.status.st_ctime_ns)
        cached_version, blob_id = self._blob_ids.get(entry.path, (None, ""))
        if cached_version != version:
            # A second write within one tick of the clock would leave the ctime unchanged.
            is_cacheable = entry.status.st_ctime_ns < time.time_ns() - _CLOCK_RESOLUTION_NS
            blob_id = compute_blob_id(
                tracked_entry.size, entry.parent.read_chunks(entry.name, entry.status)
            )
            if is_cacheable:
                self._blob_ids[entry.path] = version, blob_id
        return blob_id == tracked_entry.sha


@dataclass
class TreeChanges:
    changed: list[ScannedEntry] = field(default_factory=list)
    new: list[ScannedEntry] = field(default_factory=list)  # A new directory is one entry.
    deleted: set[bytes] = field(default_factory=set)
    ignore_files: list[ScannedEntry] = field(default_factory=list)
    edited_submodules: list[bytes] = field(default_factory=list)


class TreeScanner:
    """Compares a directory with `tracked`, the files of a commit.

    With `touched_paths`, every other tracked file or directory that exists is known to be intact.
    """

    def __init__(
        self, tracked: TrackedFiles, blob_ids: BlobIdCache, touched_paths: set[bytes] | None
    ) -> None:
        self._files = tracked
        self._tracked = tracked.entries
        self._blob_ids = blob_ids
        self._touched_paths = touched_paths
        self._directories = tracked.directories

    def remove_differences(self, root: UntrustedDirectory, keep: PathSet) -> set[bytes]:
        """Remove all that differs from the commit, except untracked paths in `keep`.

        Returns the tracked paths that are now missing.
        """
        missing_paths = set(self._tracked)
        for entry in _walk_entries(iter_entries(root), self._directories | keep.directories):
            tracked_entry = self._tracked.get(entry.path)
            if (
                tracked_entry
                and self._blob_ids.matches(entry, tracked_entry)
                and _has_default_metadata(entry)
            ):
                missing_paths.remove(entry.path)
            elif tracked_entry or entry.path in self._directories or entry.path not in keep:
                entry.parent.remove(entry.name)
        return missing_paths

    def list_untracked(self, root: UntrustedDirectory) -> list[bytes]:
        return [
            entry.display_path
            for entry in self._walk_touched(root)
            if entry.name != b".git" and entry.path not in self._tracked
        ]

    def list_untracked_files(self, root: UntrustedDirectory, max_count: int) -> list[ScannedEntry]:
        """Return about `max_count` untracked files at most, shallowest first, even from caches."""
        entries = self._walk_touched(root)
        pending = deque(entry for entry in entries if not self._files.is_submodule(entry.path))
        files: list[ScannedEntry] = []
        while pending:
            entry = pending.popleft()
            if not is_safe_path(entry.name):
                continue
            if entry.mode and entry.path not in self._tracked:
                files.append(entry)
            is_within_limits = (
                len(files) + len(pending) < max_count
                and entry.path.count(b"/") < MAX_DIRECTORY_DEPTH
            )
            if entry.is_directory and is_within_limits:
                with root.open_subdirectory(entry.path) as directory:
                    pending += iter_entries(directory, entry.display_path)
        return files

    def list_modified_since(self, root: UntrustedDirectory, since_ns: int) -> list[bytes]:
        """Return the tracked files written after `since_ns`, even if their content is the same."""
        return [
            entry.path
            for entry in self._walk_touched(root)
            if entry.path in self._tracked and entry.status.st_mtime_ns > since_ns
        ]

    def list_new(self, root: UntrustedDirectory) -> TreeChanges:
        """Return only the new entries of `find_changes`, without hashing any tracked file."""
        changes = TreeChanges()
        excluded = PathSet(())
        for entry in self._walk_touched(root):
            if entry.path not in self._tracked and _can_be_added(entry, excluded):
                changes.new.append(entry)
            if entry.is_ignore_file:
                changes.ignore_files.append(entry)
        return changes

    def find_changes(self, root: UntrustedDirectory, excluded: PathSet) -> TreeChanges:
        changes = TreeChanges()
        missing_paths = set(self._files.children[ROOT_DIRECTORY])  # Until the walk finds them.
        for entry in self._walk_all(iter_entries(root)):
            tracked_entry = self._tracked.get(entry.path)
            if self._is_tracked_directory(entry):
                missing_paths.discard(entry.path)
                if self._is_touched(entry):
                    missing_paths.update(self._files.children[entry.path])
            elif self._files.is_submodule(entry.path):
                if entry.is_directory and list(entry.iter_children()):  # Checkout leaves it empty.
                    changes.edited_submodules.append(entry.display_path)
            elif tracked_entry and entry.mode:
                missing_paths.discard(entry.path)
                should_compare = self._is_touched(entry) and entry.path not in excluded
                if should_compare and not self._blob_ids.matches(entry, tracked_entry):
                    changes.changed.append(entry)
            elif _can_be_added(entry, excluded):
                changes.new.append(entry)
            if entry.is_ignore_file:
                changes.ignore_files.append(entry)
        changes.deleted = {
            path
            for missing_path in missing_paths
            for path in self._files.iter_files(missing_path)
            if path not in excluded and not self._files.is_submodule(path)
        }
        return changes

    def _walk_all(self, entries: Iterator[ScannedEntry]) -> Iterator[ScannedEntry]:
        """Yield each of `entries`, and after a touched tracked directory, its own entries."""
        for entry in entries:
            yield entry
            if self._is_tracked_directory(entry) and self._is_touched(entry):
                yield from self._walk_all(entry.iter_children())

    def _walk_touched(self, root: UntrustedDirectory) -> Iterator[ScannedEntry]:
        """Like `_walk_all`, without the tracked directories themselves."""
        return filterfalse(self._is_tracked_directory, self._walk_all(iter_entries(root)))

    def _is_tracked_directory(self, entry: ScannedEntry) -> bool:
        return entry.is_directory and entry.path in self._directories

    def _is_touched(self, entry: ScannedEntry) -> bool:
        return self._touched_paths is None or entry.path in self._touched_paths


def scan_directory_children(
    root: UntrustedDirectory, directories: Iterable[ScannedEntry], excluded: PathSet
) -> TreeChanges:
    """Return the direct children of `directories`, except those of a cache."""
    changes = TreeChanges()
    for entry in directories:
        enforce_directory_depth_limit(entry.path)
        with root.open_subdirectory(entry.path) as directory:
            children = list(iter_entries(directory, entry.display_path))
        if CACHE_MARKER_FILES.isdisjoint(child.name for child in children):
            changes.new += (child for child in children if _can_be_added(child, excluded))
            changes.ignore_files += (child for child in children if child.is_ignore_file)
    return changes


def _walk_entries(
    entries: Iterator[ScannedEntry], directories: Collection[bytes]
) -> Iterator[ScannedEntry]:
    """Descend into `directories`, and yield every other entry."""
    for entry in entries:
        if entry.is_directory and entry.path in directories:
            yield from _walk_entries(entry.iter_children(), directories)
        else:
            yield entry


def _can_be_added(entry: ScannedEntry, excluded: PathSet) -> bool:
    if entry.mode == SYMLINK_MODE and entry.name.lower() == b".gitmodules":
        return False  # Git refuses to check out such a symlink.
    is_storable = (entry.is_directory or entry.mode is not None) and is_safe_path(entry.name)
    return is_storable and entry.path not in excluded and not _is_cache(entry)


def _is_cache(entry: ScannedEntry) -> bool:
    name = entry.name
    return name in _CACHE_NAMES or name.endswith(_CACHE_SUFFIXES) or name.startswith(b".coverage.")


def _has_default_metadata(entry: ScannedEntry) -> bool:
    """Git does not record hard links or read-only modes, but a fresh checkout has neither."""
    return entry.status.st_nlink == 1 and entry.status.st_mode & 0o600 == 0o600
