"""The overlays of one working tree, which are replaced together."""

import asyncio
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from app.sandbox.overlay.namespace import MountNamespace
from app.system.threads import run_in_thread
from app.system.untrusted_directory import remove_paths, remove_tree


class OverlayGroup:
    """Has a mount point in `directory` for each of `names`. They are empty until `mount`.

    On the host, `directory` contains exactly what sandboxes have written.
    """

    def __init__(self, namespace: MountNamespace, directory: Path, names: Collection[str]) -> None:
        self.namespace = namespace
        self.directory = directory
        self._names = names
        self._lock = asyncio.Lock()
        self._sandbox_count = 0
        self._mounted_names: list[str] = []
        self._generation = 0
        for name in (*names, "empty"):
            (directory / name).mkdir(parents=True, exist_ok=True)

    def get_merged_directory(self, name: str) -> Path:
        """Return the path at which the service reads and writes the merged directory."""
        return self.namespace.get_host_path(self.directory / name)

    def get_upper_directory(self, name: str) -> Path:
        return self._layers_directory / name

    @asynccontextmanager
    async def attach_sandbox(self) -> AsyncIterator[None]:
        """Hold this while a sandbox runs on the overlays."""
        await self.namespace.raise_if_lost()  # Another process may have the helper's ID now.
        async with self._lock:
            self._sandbox_count += 1
        try:
            yield
        finally:
            self._sandbox_count -= 1
        await self.namespace.raise_if_lost()  # Its renames would have failed.

    async def mount(
        self,
        lowers: Mapping[str, Sequence[Path]],
        keep: Mapping[str, Collection[bytes]] | None = None,
    ) -> None:
        """Replace each overlay with one on its `lowers`, of which the first is the topmost.

        Only an overlay in `keep` keeps its changes, except for those at the paths given there.
        An agent that started early is still idle, and sees the new overlays in its sandbox.
        """
        async with self._lock:
            # A sandbox receives a mount on top of its own, but not the replacement of its own.
            if not self._sandbox_count:
                await self._unmount_all()
            old_directory = self._layers_directory
            self._generation += 1
            await run_in_thread(lambda: self._replace_layers_directory(old_directory, keep or {}))
            for name in self._names:
                await self.namespace.mount(
                    self.directory / name,
                    self.get_upper_directory(name),
                    self._layers_directory / f"{name}-work",
                    lowers[name] or [self.directory / "empty"],
                )
                self._mounted_names.append(name)

    async def unmount(self) -> None:
        async with self._lock:
            await self._unmount_all()

    @property
    def _layers_directory(self) -> Path:
        return self.directory / f"layers-{self._generation}"

    def _replace_layers_directory(
        self, old_directory: Path, keep: Mapping[str, Collection[bytes]]
    ) -> None:
        remove_tree(self._layers_directory)  # A crash may have left one.
        for name in self._names:
            (self._layers_directory / f"{name}-work").mkdir(parents=True)
            if name in keep:
                remove_paths(old_directory / name, keep[name])
                (old_directory / name).rename(self.get_upper_directory(name))
            else:
                self.get_upper_directory(name).mkdir()
        remove_tree(old_directory)

    async def _unmount_all(self) -> None:
        while self._mounted_names:
            await self.namespace.unmount(self.directory / self._mounted_names.pop())
