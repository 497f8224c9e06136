"""A working tree on an overlay, in which only the paths of the upper directory can have changed."""

from collections.abc import Collection, Iterator
from pathlib import Path

from app.core.paths import list_parent_directories
from app.git.checkout.planner import CheckoutPlanner
from app.git.command import GitRunner
from app.git.tracked_files import PathSet
from app.git.tree_scanner import ScannedEntry, iter_entries
from app.git.worktree import Worktree
from app.system.threads import run_in_thread
from app.system.untrusted_directory import UntrustedDirectory


class OverlayWorktree(Worktree):
    """`path` is the merged directory.

    The upper directory only limits the search. Every entry is read from the merged directory, so
    the kernel interprets whiteouts and opaque directories.
    """

    def __init__(
        self, path: Path, private_directory: Path, git: GitRunner, planner: CheckoutPlanner
    ) -> None:
        super().__init__(path, private_directory, git, planner)
        self._upper_directory = path
        self._untracked_paths = PathSet(())

    def record_mount(
        self, commit: str, upper_directory: Path, untracked_paths: Collection[str]
    ) -> None:
        """Record that the lower directories have the files of `commit` and `untracked_paths`."""
        self._upper_directory = upper_directory
        self._untracked_paths = PathSet(untracked_paths)
        self._write_head(commit)

    def record_unmount(self) -> None:
        self._write_head(None)

    async def _find_touched_paths(self, commit: str) -> set[bytes]:
        head = self.read_head()
        tracked = await self._load_tracked_files(commit)

        def list_upper_paths() -> set[bytes]:
            with UntrustedDirectory.open(self._upper_directory) as root:
                return set(_iter_paths(iter_entries(root), tracked.directories))

        paths = await run_in_thread(list_upper_paths) | self._untracked_paths.directories
        if commit != head:
            head_entries = (await self._load_tracked_files(head)).entries
            for path, _ in tracked.entries.items() - head_entries.items():
                paths.update([path, *list_parent_directories(path)])
        return paths


def _iter_paths(entries: Iterator[ScannedEntry], directories: Collection[bytes]) -> Iterator[bytes]:
    for entry in entries:
        yield entry.path
        if entry.is_directory and entry.path in directories:
            yield from _iter_paths(entry.iter_children(), directories)
