"""A job's unfinished change: a scratch commit, and the worktree in which agents edit it."""

import asyncio
import posixpath
from collections.abc import Collection

from app.core.model import Model
from app.core.paths import encode_path
from app.core.proposal import StartPoint
from app.domain.changes.diff import Diff
from app.domain.changes.exclusions import Exclusion
from app.git.linked_tree import read_protected_paths
from app.settings.sections.repository import RepositorySettings
from app.system.tasks import cancel_and_wait
from app.workspace.dependency_installer import SetupFailedError
from app.workspace.workspace import Workspace


class WithheldEdit(Model):
    """An agent's edit to a file that it may not change. It is reported, but never committed."""

    path: str
    reason: str
    patch: str


class WorkingCopy:
    def __init__(self, workspace: Workspace, settings: RepositorySettings) -> None:
        self.head = ""
        self.directory = workspace.git.directory
        self.withheld: dict[str, WithheldEdit] = {}
        self.exclusions: dict[str, Exclusion] = {}
        self.out_of_scope_paths: frozenset[str] = frozenset()
        self.setup_failure: SetupFailedError | None = None
        self.workspace = workspace  # It may not be checked out yet. See `get_workspace`.
        self.inspected_commit = ""  # The target commit, once its commands and tools are known.
        self._settings = settings
        self._open_task: asyncio.Task[None] | None = None
        # The commit that the worktree matches, or None after an agent has had access to it.
        self._worktree_commit: str | None = None

    def open(self, start: StartPoint, *, needs_setup: bool) -> None:
        """Check out `start` and run setup in the background, while the agent starts."""

        async def open_workspace() -> None:
            try:
                await self.workspace.open(start.commit, target_commit=start.target_commit)
                self.inspected_commit = start.target_commit
            except SetupFailedError as error:
                self.inspected_commit = start.target_commit
                if needs_setup and self._settings.verify == "local":
                    raise
                self.setup_failure = error

        self.head = start.commit
        self.setup_failure = None
        self._worktree_commit = start.commit
        self._open_task = asyncio.create_task(open_workspace())

    async def get_workspace(self) -> Workspace:
        assert self._open_task, "`job.begin()` must be called before the workspace is used"
        await asyncio.shield(self._open_task)
        return self.workspace

    async def reset_for_turn(self) -> None:
        """Reset the worktree to `head`, which discards the edits of a read-only turn."""
        workspace = await self.get_workspace()
        if self._worktree_commit != self.head:
            await workspace.restore(self.head)
        self._worktree_commit = None

    async def list_modified_paths(self, paths: Collection[str] | None) -> tuple[str, ...]:
        """Return which of `paths` (None for all) the agent changed or removed. `head` stays."""
        return await self.workspace.list_modified_files(self.head, paths)

    async def commit_allowed_edits(self) -> tuple[tuple[WithheldEdit, ...], tuple[Exclusion, ...]]:
        """Move `head` to a worktree snapshot. Return the edits and the new files that it omits."""
        git = self.workspace.git
        snapshot = await self.workspace.create_snapshot()
        self._worktree_commit = snapshot
        diff = await git.diff(self.head, snapshot)
        reasons = await self._find_forbidden_edits(diff, snapshot)
        withheld_files = [file for file in diff.files if file.path in reasons]
        if withheld_files:
            paths = {path for file in withheld_files for path in (file.path, file.old_path)}
            snapshot = await git.overlay_paths(snapshot, self.head, paths)
        if len(withheld_files) < len(diff.files):
            self.head = snapshot
        withheld = tuple(
            WithheldEdit(path=file.path, reason=reasons[file.path], patch=file.text)
            for file in withheld_files
        )
        return withheld, self.workspace.exclusions

    async def _find_forbidden_edits(self, diff: Diff, snapshot: str) -> dict[str, str]:
        """Return the reason for withholding each file of `diff` that the agent may not change."""
        git = self.workspace.git
        paths = {path for file in diff.files for path in (file.path, file.old_path)}
        protected_paths = await read_protected_paths(
            git, paths, self._settings.is_protected, base=self.head, head=snapshot
        )
        raw_lfs_paths = await git.checkouts.find_raw_lfs_paths(
            self.head, snapshot, [encode_path(file.path) for file in diff.files]
        )
        reasons = {}
        for file in diff.files:
            if not protected_paths.isdisjoint((file.path, file.old_path)):
                reasons[file.path] = "a protected path"
            elif not self.out_of_scope_paths.isdisjoint((file.path, file.old_path)):
                reasons[file.path] = "outside this pull request"
            elif encode_path(file.path) in raw_lfs_paths:
                reasons[file.path] = "stored in Git LFS, which Janitor cannot upload to"

        # Git reports no rename if the file was also rewritten, or if it replaced another file.
        destinations = [
            file for file in diff.files if file.path in reasons and file.status != "deleted"
        ]
        destination_names = {
            posixpath.basename(file.path) for file in destinations if file.status == "added"
        }
        destination_blobs = {file.blob for file in destinations}
        old_entries = await git.list_entries(self.head)
        for file in diff.files:
            if file.status != "deleted":
                continue
            old_blob = old_entries[encode_path(file.path)].sha
            if posixpath.basename(file.path) in destination_names or old_blob in destination_blobs:
                reasons.setdefault(file.path, "moved to a path that may not change")
        return reasons

    async def close(self) -> None:
        if self._open_task:
            await cancel_and_wait(self._open_task)
        await self.workspace.close()
