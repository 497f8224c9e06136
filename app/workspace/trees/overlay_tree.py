"""A working tree and its dependencies, as two overlays on immutable directories."""

import asyncio
import os
import shlex
from collections.abc import Collection, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from app.core.paths import encode_path
from app.git.overlay_worktree import OverlayWorktree
from app.git.repository import GitRepository
from app.sandbox.mounts import TREE_MOUNT
from app.sandbox.overlay.mount import OverlayGroup
from app.sandbox.overlay.namespace import MountNamespace, OverlayError
from app.sandbox.sandbox import Sandbox, SandboxSpec
from app.system.untrusted_directory import remove_tree
from app.workspace.cache import acquire_shared_directory_lock
from app.workspace.installation import DependencyInstallation, InstalledTree, SharedSandboxSettings
from app.workspace.trees.checkout_layers import CheckoutLayers


class OverlayTree(InstalledTree):
    """A reset mounts an empty upper directory, so its cost does not depend on the tree's size."""

    worktree: OverlayWorktree

    def __init__(
        self,
        directory: Path,
        git: GitRepository,
        sandbox: Sandbox,
        settings: SharedSandboxSettings,
        namespace: MountNamespace,
        layers: CheckoutLayers,
    ) -> None:
        overlays = OverlayGroup(namespace, directory / "overlays", ("tree", "env"))
        tree_view = overlays.get_merged_directory("tree")
        worktree = OverlayWorktree(tree_view, directory / "private", git.run, git.checkouts)
        spec = SandboxSpec(tree_view, overlays.get_merged_directory("env"), overlays=overlays)
        super().__init__(worktree, sandbox, settings.extend_spec(spec))
        self._directory = directory
        self._overlays = overlays
        self._layers = layers
        self._lower_locks = ExitStack()

    async def check_out(self, commit: str) -> None:
        await self._mount(commit, self.installation)

    async def reset_to(self, commit: str, installation: DependencyInstallation | None) -> None:
        await self._mount(commit, installation)

    async def install(self, installation: DependencyInstallation | None) -> None:
        if installation == self.installation:
            return
        # Whatever the upper directory has at a new output path could hide that output.
        new_output_paths = installation.manifest.output_paths if installation else ()
        discarded_paths = set(map(encode_path, (*self.setup_output_paths, *new_output_paths)))
        await self._mount(self.worktree.read_head(), installation, keep={"tree": discarded_paths})
        if installation:
            await self._copy_hidden_output(installation)

    async def remove(self) -> None:
        with suppress(OverlayError):  # The mounts ended with the namespace.
            await self._overlays.unmount()
        self._lower_locks.close()
        await asyncio.to_thread(remove_tree, self._directory)

    async def _mount(
        self,
        commit: str,
        installation: DependencyInstallation | None,
        keep: Mapping[str, Collection[bytes]] | None = None,
    ) -> None:
        output_paths = installation.manifest.output_paths if installation else ()
        old_locks = self._lower_locks.pop_all()
        try:
            if installation:
                acquire_shared_directory_lock(installation.directory, self._lower_locks)
            checkout = await self._layers.provide_layers(commit, output_paths, self._lower_locks)
            # Setup's output survives the deletion of its parent directory, and hides no file.
            output = [installation.directory / "tree"] if installation else []
            lowers = {
                "tree": [checkout.changes, *output, checkout.deletions, checkout.base],
                "env": [installation.directory / "env"] if installation else [],
            }
            self.worktree.record_unmount()
            await self._overlays.mount(lowers, keep)
        except BaseException:
            self._lower_locks.push(old_locks)  # The old overlays may still be mounted.
            raise
        old_locks.close()
        self.installation = installation
        self.worktree.record_mount(commit, self._overlays.get_upper_directory("tree"), output_paths)

    async def _copy_hidden_output(self, installation: DependencyInstallation) -> None:
        """A directory that the agent replaced is opaque, so it hides what setup made in it."""
        paths = (os.fsdecode(encode_path(path)) for path in self.setup_output_paths)
        hidden_paths = [
            f"./{path.removesuffix('/')}"
            for path in paths
            if not os.path.lexists(self.worktree.path / path)
        ]
        if hidden_paths:
            await self._run_copy_command(
                f"cd /source && cp -a --parents -t {TREE_MOUNT} {shlex.join(hidden_paths)}",
                readable={installation.directory / "tree": "/source"},
            )
