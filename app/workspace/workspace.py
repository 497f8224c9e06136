"""A job's workspace: the clean working tree, and a second one that the agent edits."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from app.domain.changes.exclusions import Exclusion
from app.git.repository import GitRepository
from app.sandbox.mounts import MEGABYTE
from app.sandbox.overlay.namespace import MountNamespace
from app.sandbox.overlay.probe import can_use_overlays
from app.sandbox.sandbox import Sandbox
from app.settings.sections.repository import RepositorySettings
from app.system.untrusted_directory import remove_tree
from app.workspace.cache import DirectoryCache
from app.workspace.clean_workspace import CleanWorkspace
from app.workspace.detection.commands import (
    ProjectCommands,
)
from app.workspace.installation import DependencyInstallation, SharedSandboxSettings
from app.workspace.setup_runner import SetupFailedError
from app.workspace.snapshot.change_filter import ChangeFilter
from app.workspace.test_runner.result_cache import ObservedTestRun
from app.workspace.toolchains.installed_programs import InstalledPrograms
from app.workspace.toolchains.provider import ToolchainProvider
from app.workspace.trees.checkout_layers import CheckoutLayers
from app.workspace.trees.provider import OverlayTreeProvider, TreeProvider

__all__ = [
    "REFERENCE_MOUNT",
    "ProjectCommands",
    "SetupFailedError",
    "Workspace",
    "WorkspaceFactory",
]

REFERENCE_MOUNT = "/reference"


class WorkspaceFactory:
    """Creates workspaces that share one cache of checkouts, installations and test results."""

    def __init__(self, cache_root: Path, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self.cache = DirectoryCache(cache_root.absolute(), sandbox.settings.cache_mb * MEGABYTE)
        self._installed_programs = InstalledPrograms(sandbox)
        self._probe_lock = asyncio.Lock()
        self._uses_overlays = None if sandbox.settings.overlays else False

    async def create(
        self, directory: Path, git: GitRepository, repository_key: str, settings: RepositorySettings
    ) -> Workspace:
        directory = directory.absolute()
        toolchains = ToolchainProvider(
            directory / "tools", self._sandbox, self.cache, self._installed_programs
        )
        tree_settings = SharedSandboxSettings({**git.mounts, **toolchains.mounts}, settings.env)
        if await self._probe_overlays(directory):
            layers = CheckoutLayers(directory / "layers", git, self.cache, repository_key)
            trees: TreeProvider = OverlayTreeProvider(
                git, self._sandbox, tree_settings, await MountNamespace.create(), layers
            )
        else:
            trees = TreeProvider(git, self._sandbox, tree_settings)
        return Workspace(
            directory, git, repository_key, settings, self._sandbox, self.cache, toolchains, trees
        )

    async def _probe_overlays(self, directory: Path) -> bool:
        async with self._probe_lock:
            if self._uses_overlays is None:
                self._uses_overlays = await can_use_overlays(self._sandbox, directory)
        return self._uses_overlays


class Workspace(CleanWorkspace):
    def __init__(
        self,
        directory: Path,
        git: GitRepository,
        repository_key: str,
        settings: RepositorySettings,
        sandbox: Sandbox,
        cache: DirectoryCache,
        toolchains: ToolchainProvider,
        trees: TreeProvider,
    ) -> None:
        super().__init__(
            directory, git, repository_key, settings, sandbox, cache, toolchains, trees
        )
        self._agent_tree = trees.create_tree(directory / "work")
        self.reference_directory = directory / "reference"  # Agents read it at REFERENCE_MOUNT.
        self.reference_directory.mkdir(exist_ok=True)
        agent_spec = self._agent_tree.sandbox_spec
        self.sandbox_spec = replace(
            agent_spec, readable={**agent_spec.readable, self.reference_directory: REFERENCE_MOUNT}
        )
        self._opened_commit = ""
        self._agent_commit = ""  # The agent's tree before its current edits.
        self._change_filter = ChangeFilter(git, self._agent_tree, self._run_suite_locally)
        self.exclusions: tuple[Exclusion, ...] = ()  # The files that the latest snapshot omits.

    async def open(self, commit: str, *, target_commit: str) -> None:
        """Check out `commit` for the agent, and install its dependencies.

        `target_commit` is the head of the target branch. After SetupFailedError, the tree is
        checked out but has no dependencies.
        """
        self._opened_commit = commit
        self._agent_commit = commit
        tree = self._agent_tree
        checkout = asyncio.create_task(tree.check_out(commit))
        try:
            await self.prepare(commit, target_commit=target_commit)
            async with self._clean_tree_lock:
                installation = await self._ensure_installation(commit)
        finally:
            await checkout
        await tree.install(installation)

    async def create_snapshot(self) -> str:
        """Return the agent's edits as a scratch commit, and update its dependencies to match."""
        commit, self.exclusions = await self._change_filter.take_snapshot(self._opened_commit)
        await self._update_commands(commit)
        commit = await self._update_lock_files(commit)
        # The next test run reports a setup failure, in a form that can be sent to the agent.
        with suppress(SetupFailedError):
            async with self._clean_tree_lock:
                installation = await self._ensure_installation(commit)
                if installation != self._agent_tree.installation:
                    await self._reinstall_dependencies(commit, installation)
        return commit

    async def list_modified_files(
        self, commit: str, among: Collection[str] | None
    ) -> tuple[str, ...]:
        """Return the files of `commit` that are changed or deleted in the agent's tree."""
        return await self._agent_tree.worktree.list_modified_files(commit, among)

    async def restore(self, commit: str) -> None:
        """Reset the agent's tree to `commit`."""
        self._agent_commit = commit
        await self._update_commands(commit)
        async with self._clean_tree_lock:
            try:
                installation = await self._ensure_installation(commit)
            except SetupFailedError:
                installation = self._agent_tree.installation
            await self._agent_tree.reset_to(commit, installation)

    async def close(self) -> None:
        try:
            await self._agent_tree.remove()
            await self._remove_clean_trees()
        finally:
            await self._trees.close()
        await asyncio.to_thread(remove_tree, self.reference_directory)
        await self.toolchains.close()

    async def _update_lock_files(self, commit: str) -> str:
        """Return `commit` with lock files that match the agent's edits to the manifests."""
        async with self._clean_tree_lock:
            updated_commit = await self.lock_files.update(
                self._agent_commit, commit, self.target_commands, self._target_commit
            )
        self._agent_commit = updated_commit
        if updated_commit != commit:
            await self.restore(updated_commit)
        return updated_commit

    async def _reinstall_dependencies(
        self, commit: str, installation: DependencyInstallation | None
    ) -> None:
        tree = self._agent_tree
        new_output_paths = installation.manifest.output_paths if installation else ()
        output_prefixes = tuple(
            f"{path.removesuffix('/')}/" for path in (*tree.setup_output_paths, *new_output_paths)
        )
        old_files = await self.commit_index.list_files(tree.worktree.read_head())
        new_files = await self.commit_index.list_files(commit)
        if any(f"{path}/".startswith(output_prefixes) for path in (*old_files, *new_files)):
            # Replacing setup's output would undo the agent's edits and deletions at those paths.
            await tree.reset_to(commit, installation)
        else:
            await tree.install(installation)

    async def _run_suite_locally(
        self, commit: str, *, rerun: bool = False
    ) -> ObservedTestRun | None:
        if self.settings.verify != "local":
            return None
        return await self._get_test_result(commit, rerun=rerun)
