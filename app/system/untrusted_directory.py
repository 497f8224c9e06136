"""Safe access to a directory that untrusted code may be writing to concurrently.

Every operation resolves one name relative to an open descriptor and follows no symlink. So no race
can cause a file outside the directory to be read, written or removed.
"""

import os
import stat
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_CHUNK_BYTES = 2**20


class UntrustedDirectory:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    @staticmethod
    @contextmanager
    def open(path: Path | bytes, parent: int | None = None) -> Iterator[UntrustedDirectory]:
        with _open_descriptor(path, parent, os.O_DIRECTORY, stat.S_IRWXU) as descriptor:
            yield UntrustedDirectory(descriptor)

    @contextmanager
    def open_subdirectory(self, path: bytes) -> Iterator[UntrustedDirectory]:
        first, _, rest = path.partition(b"/")
        with UntrustedDirectory.open(first or b".", self._descriptor) as inner:
            if rest:
                with inner.open_subdirectory(rest) as innermost:
                    yield innermost
            else:
                yield inner

    def list_entries(self) -> dict[bytes, os.stat_result]:
        entries = {}
        for name in self._list_names():
            with suppress(FileNotFoundError):
                entries[name] = os.stat(name, dir_fd=self._descriptor, follow_symlinks=False)
        return entries

    def read_chunks(self, name: bytes, status: os.stat_result) -> Iterator[bytes]:
        """Yield a symlink's target, or a file's content up to the size in `status`."""
        if stat.S_ISLNK(status.st_mode):
            yield os.readlink(name, dir_fd=self._descriptor)
            return
        with _open_descriptor(name, self._descriptor, os.O_NONBLOCK, stat.S_IRUSR) as descriptor:
            remaining_bytes = status.st_size
            while remaining_bytes and (
                chunk := os.read(descriptor, min(remaining_bytes, _CHUNK_BYTES))
            ):
                remaining_bytes -= len(chunk)
                yield chunk

    def move_contents_from(self, source: UntrustedDirectory) -> None:
        """Move every entry of `source` into this directory, merging common subdirectories."""
        existing = self.list_entries()
        for name, status in source.list_entries().items():
            if (
                name in existing
                and stat.S_ISDIR(status.st_mode)
                and stat.S_ISDIR(existing[name].st_mode)
            ):
                with (
                    self.open_subdirectory(name) as inner,
                    source.open_subdirectory(name) as inner_source,
                ):
                    inner.move_contents_from(inner_source)
                continue
            if name in existing:
                self.remove(name)
            os.rename(name, name, src_dir_fd=source._descriptor, dst_dir_fd=self._descriptor)

    def remove(self, name: bytes) -> None:
        """Remove the entry `name`. Nested directories are moved up, so depth is unlimited."""
        if self._unlink(name):
            return
        with self.open_subdirectory(name) as top:
            while names := top._list_names():
                for child in names:
                    if not top._unlink(child):
                        top._flatten_subdirectory(child)
        os.rmdir(name, dir_fd=self._descriptor)

    def _flatten_subdirectory(self, name: bytes) -> None:
        """Remove the subdirectory `name`, and move its own subdirectories into this one."""
        with self.open_subdirectory(name) as inner:
            for child in inner._list_names():
                if not inner._unlink(child):
                    # Opening a directory makes it writable, which renaming it requires.
                    with inner.open_subdirectory(child):
                        os.rename(
                            child,
                            uuid.uuid4().hex,
                            src_dir_fd=inner._descriptor,
                            dst_dir_fd=self._descriptor,
                        )
        os.rmdir(name, dir_fd=self._descriptor)

    def _unlink(self, name: bytes) -> bool:
        """Unlink `name`. Return False if it is a directory."""
        try:
            with suppress(FileNotFoundError):
                os.unlink(name, dir_fd=self._descriptor)
        except IsADirectoryError:
            return False
        return True

    def _list_names(self) -> list[bytes]:
        return sorted(map(os.fsencode, os.listdir(self._descriptor)))  # noqa: PTH208 - a descriptor is no path


def remove_tree(path: Path) -> None:
    """Remove `path`, a directory that a sandbox wrote to, if it exists."""
    if os.path.lexists(path):
        parent = os.open(path.parent, os.O_DIRECTORY)
        try:
            UntrustedDirectory(parent).remove(os.fsencode(path.name))
        finally:
            os.close(parent)


def remove_paths(directory: Path, paths: Iterable[bytes]) -> None:
    """Remove those of `paths`, which are relative to `directory`, that exist."""
    with UntrustedDirectory.open(directory) as root:
        for path in paths:
            parent, _, name = path.removesuffix(b"/").rpartition(b"/")
            with (
                suppress(FileNotFoundError, NotADirectoryError),
                root.open_subdirectory(parent) as subdirectory,
            ):
                subdirectory.remove(name)


@contextmanager
def _open_descriptor(
    name: Path | bytes, parent: int | None, flags: int, permissions: int
) -> Iterator[int]:
    """Open `name` for reading, after restoring any of `permissions` that its owner lacks."""
    path_descriptor = os.open(name, os.O_PATH | os.O_NOFOLLOW | flags, dir_fd=parent)
    try:
        mode = os.fstat(path_descriptor).st_mode
        if not (stat.S_ISDIR(mode) or stat.S_ISREG(mode)):
            raise FileNotFoundError(2, "It was replaced while being read", name)
        # A string, because creating a Path would double this function's run time.
        proc_path = f"/proc/self/fd/{path_descriptor}"
        if mode & permissions != permissions:
            os.chmod(proc_path, stat.S_IMODE(mode) | permissions)  # noqa: PTH101
        descriptor = os.open(proc_path, os.O_RDONLY | flags)
    finally:
        os.close(path_descriptor)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
