"""An LRU cache of immutable directories, bounded by size. Several processes may share it."""

import asyncio
import fcntl
import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple
from weakref import WeakValueDictionary

from app.system.untrusted_directory import remove_tree

SIZE_FILE_NAME = "size"
# Entries with this prefix are kept in a subdirectory, which every sandbox may read.
TOOLCHAIN_NAME_PREFIX = "toolchain-"
LOCK_POLL_SECONDS = 0.1


class DirectoryCacheEntry(NamedTuple):
    name: str
    size: int
    last_used_at: float  # In seconds since the epoch.


class DirectoryCache:
    """A shared flock protects an entry from eviction. An unpublished name starts with a dot."""

    def __init__(self, root: Path, max_bytes: int) -> None:
        self._root = root
        self.toolchain_directory = root / "toolchains"
        self._locks_directory = root / "locks"
        self._max_bytes = max_bytes
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def get_lock(self, name: str) -> asyncio.Lock:
        """Return the lock to hold while building `name`, so that concurrent jobs build it once."""
        return self._locks.setdefault(name, asyncio.Lock())

    def create_lock_directory(self, name: str) -> Path:
        """Return the directory that `lock_across_processes` locks. It is never evicted."""
        directory = self._locks_directory / name
        directory.mkdir(parents=True, exist_ok=True)
        return directory

    @asynccontextmanager
    async def lock_across_processes(self, name: str) -> AsyncIterator[None]:
        """Like `get_lock`, but other processes wait too. It polls, so that it can be cancelled."""
        directory = self.create_lock_directory(name)
        async with self.get_lock(name):
            while True:
                with ExitStack() as lock:
                    try:
                        _lock_directory(directory, lock, fcntl.LOCK_EX)
                    except BlockingIOError:
                        await asyncio.sleep(LOCK_POLL_SECONDS)
                        continue
                    yield
                    return

    def get(self, name: str, locks: ExitStack) -> Path | None:
        """Return the directory of the entry `name`, which is not evicted until `locks` closes."""
        directory = self._get_path(name)
        try:
            _lock_directory(directory, locks, fcntl.LOCK_SH)
            os.utime(directory)
        except FileNotFoundError, BlockingIOError:
            return None
        return directory

    def create_draft(self, locks: ExitStack) -> Path:
        """Return a directory for a new entry. If unpublished, it is evicted after `locks` close."""
        self._root.mkdir(parents=True, exist_ok=True)
        with ExitStack() as root_lock:
            # This keeps eviction from finding the draft before it is locked.
            _lock_directory(self._root, root_lock, fcntl.LOCK_SH, wait=True)
            draft = Path(tempfile.mkdtemp(prefix=".", dir=self._root))
            _lock_directory(draft, locks, fcntl.LOCK_SH)
        return draft

    async def publish(self, draft: Path, name: str) -> Path:
        """Make `draft` the entry `name`, and return its path."""
        size = await asyncio.to_thread(_measure_directory, draft)
        (draft / SIZE_FILE_NAME).write_text(str(size))
        # If another process published first, this job uses its draft, which is evicted later.
        with suppress(OSError):
            draft = draft.rename(self._get_path(name))
        await asyncio.to_thread(self._evict_entries)
        return draft

    def list_entries(self) -> list[DirectoryCacheEntry]:
        """Return the published entries."""
        entries = []
        for directory in filterfalse(_is_draft, self._list_directories()):
            with suppress(FileNotFoundError):
                entries.append(
                    DirectoryCacheEntry(
                        directory.name, _read_size(directory), directory.stat().st_mtime
                    )
                )
        return entries

    def list_names(self, prefix: str) -> list[str]:
        """Return the names that start with `prefix`, the most recently used first."""
        used_at = {}
        for directory in self._root.glob(f"{prefix}*"):
            with suppress(FileNotFoundError):
                used_at[directory.name] = directory.stat().st_mtime_ns
        return sorted(used_at, key=used_at.__getitem__, reverse=True)

    def remove(self, name: str) -> bool:
        """Remove the entry `name`, or return False if it is in use."""
        return remove_directory_unless_locked(self._get_path(name), self._root)

    def _get_path(self, name: str) -> Path:
        is_toolchain = name.startswith(TOOLCHAIN_NAME_PREFIX)
        return (self.toolchain_directory if is_toolchain else self._root) / name

    def _list_directories(self) -> list[Path]:
        """Return the directories of the entries and of the drafts."""
        directories = [*self._root.glob("*"), *self.toolchain_directory.glob("*")]
        reserved = (self.toolchain_directory, self._locks_directory)
        return [directory for directory in directories if directory not in reserved]

    def _evict_entries(self) -> None:
        with ExitStack() as root_lock:
            _lock_directory(self._root, root_lock, fcntl.LOCK_EX, wait=True)
            directories = self._list_directories()
        candidates = []
        for directory in directories:
            with suppress(FileNotFoundError):
                size = 0 if _is_draft(directory) else _read_size(directory)
                candidates.append((directory.stat().st_mtime, size, directory))
        total_bytes = sum(size for _, size, _ in candidates)
        for _, size, directory in sorted(candidates):
            should_evict = _is_draft(directory) or total_bytes > self._max_bytes
            if should_evict and self.remove(directory.name):
                total_bytes -= size


def acquire_shared_directory_lock(directory: Path, locks: ExitStack) -> None:
    """Keep `remove_directory_unless_locked` from removing `directory` until `locks` closes."""
    _lock_directory(directory, locks, fcntl.LOCK_SH)


def remove_directory_unless_locked(directory: Path, trash_directory: Path) -> bool:
    """Remove `directory`, or return False if it is in use."""
    try:
        with suppress(FileNotFoundError), ExitStack() as lock:
            _lock_directory(directory, lock, fcntl.LOCK_EX)
            # It is renamed first, so that no reader finds a partly removed entry.
            remove_tree(directory.rename(trash_directory / f".{os.urandom(8).hex()}"))
    except BlockingIOError:
        return False
    return True


def _is_draft(directory: Path) -> bool:
    return directory.name.startswith(".")


def _read_size(directory: Path) -> int:
    return int((directory / SIZE_FILE_NAME).read_text())


def _lock_directory(
    directory: Path, locks: ExitStack, operation: int, *, wait: bool = False
) -> None:
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    locks.callback(os.close, descriptor)
    fcntl.flock(descriptor, operation if wait else operation | fcntl.LOCK_NB)


def _measure_directory(directory: Path) -> int:
    total_bytes = 0
    for parent, directory_names, file_names in os.walk(directory):
        for name in directory_names + file_names:
            total_bytes += os.lstat(f"{parent}/{name}").st_blocks * 512
    return total_bytes
