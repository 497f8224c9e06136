"""A working tree in a plain directory.

Git checks files out into a private staging directory, from which they are moved in.
"""

from collections.abc import Collection
from functools import partial
from pathlib import Path

from app.git.checkout.git_directory import GitDirectoryWriter
from app.git.checkout.planner import CheckoutPlanner
from app.git.command import GitRunner, join_nul_terminated
from app.git.tracked_files import PathSet
from app.git.worktree import Worktree
from app.system.threads import run_in_thread
from app.system.untrusted_directory import UntrustedDirectory, remove_tree


class CopiedWorktree(Worktree):
    def __init__(
        self,
        path: Path,
        git: GitRunner,
        planner: CheckoutPlanner,
        git_directory_writer: GitDirectoryWriter,
    ) -> None:
        # The private directory is a sibling of the tree, so that moving a file in is a rename.
        super().__init__(path, path.with_name(f".{path.name}.private"), git, planner)
        self._git_directory_writer = git_directory_writer
        path.mkdir(parents=True, exist_ok=True)

    async def checkout(self, commit: str, keep: Collection[str] = ()) -> None:
        """Reset the tree to `commit`, and remove every untracked path that is not in `keep`."""
        self.path.mkdir(parents=True, exist_ok=True)
        self._write_head(None)
        plan = await self._planner.create_plan(commit)
        git = await self._reset_staging()
        has_files = await self._run_on_root(lambda root: bool(root.list_entries()))
        if has_files:
            scanner = await self._create_scanner(commit)
            await git("read-tree", "--end-of-options", plan.content_commit)
            missing_paths = await self._run_on_root(
                lambda root: scanner.remove_differences(root, PathSet(keep))
            )
            await git(
                "checkout-index",
                "--index",
                "-z",
                "--stdin",
                stdin=join_nul_terminated(sorted(missing_paths)),
            )
        else:
            await git("read-tree", "--reset", "-u", "--end-of-options", plan.content_commit)
        await self._git_directory_writer.write_git_directories(git, plan)
        await self._run_on_root(partial(_move_staged_files, staging=git.directory))
        self._write_head(commit)

    async def restore_tracked_files(self) -> None:
        """Check the same commit out again, and keep every untracked path."""
        await self.checkout(self.read_head(), keep=await self.list_untracked_paths())

    async def remove(self) -> None:
        await run_in_thread(lambda: remove_tree(self.path))
        await run_in_thread(lambda: remove_tree(self._private_directory))


def _move_staged_files(root: UntrustedDirectory, staging: Path) -> None:
    root.remove(b".git")
    with UntrustedDirectory.open(staging) as source:
        root.move_contents_from(source)
