"""Creates the working trees of one job."""

from pathlib import Path

from app.git.repository import GitRepository
from app.sandbox.overlay.namespace import MountNamespace
from app.sandbox.sandbox import Sandbox
from app.workspace.installation import InstalledTree, SharedSandboxSettings
from app.workspace.trees.checkout_layers import CheckoutLayers
from app.workspace.trees.copied_tree import CopiedTree
from app.workspace.trees.overlay_tree import OverlayTree


class TreeProvider:
    """Creates plain copies, which work everywhere."""

    def __init__(
        self, git: GitRepository, sandbox: Sandbox, settings: SharedSandboxSettings
    ) -> None:
        self._git = git
        self._sandbox = sandbox
        self._settings = settings

    def create_tree(self, directory: Path) -> InstalledTree:
        return CopiedTree(directory, self._git, self._sandbox, self._settings)

    def get_copied_tree(self, tree: InstalledTree, directory: Path) -> CopiedTree:
        """Return `tree` if it is a plain copy, and otherwise a new one in `directory`."""
        if isinstance(tree, CopiedTree):
            return tree
        return CopiedTree(directory, self._git, self._sandbox, self._settings)

    async def close(self) -> None:
        """Release what the trees shared. They must have been removed."""


class OverlayTreeProvider(TreeProvider):
    def __init__(
        self,
        git: GitRepository,
        sandbox: Sandbox,
        settings: SharedSandboxSettings,
        namespace: MountNamespace,
        layers: CheckoutLayers,
    ) -> None:
        super().__init__(git, sandbox, settings)
        self._namespace = namespace
        self._layers = layers

    def create_tree(self, directory: Path) -> InstalledTree:
        return OverlayTree(
            directory, self._git, self._sandbox, self._settings, self._namespace, self._layers
        )

    async def close(self) -> None:
        await self._namespace.close()
        await self._layers.close()
