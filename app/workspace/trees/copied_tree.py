"""A working tree and a private copy of its dependencies, in plain directories."""

import asyncio
import os
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from app.core.paths import encode_path
from app.git.copied_worktree import CopiedWorktree
from app.git.repository import GitRepository
from app.sandbox.mounts import DEPENDENCIES_MOUNT, TREE_MOUNT
from app.sandbox.sandbox import Sandbox, SandboxSpec
from app.system.threads import run_in_thread
from app.system.untrusted_directory import remove_paths, remove_tree
from app.workspace.installation import DependencyInstallation, InstalledTree, SharedSandboxSettings

# The inode, and a file's ctime or a directory's mode. No process can restore an inode or a ctime.
FileStamp = tuple[int, int]


class CopiedTree(InstalledTree):
    worktree: CopiedWorktree

    def __init__(
        self, directory: Path, git: GitRepository, sandbox: Sandbox, settings: SharedSandboxSettings
    ) -> None:
        worktree = git.create_worktree(directory / "tree")
        spec = settings.extend_spec(SandboxSpec(worktree.path, directory / "env"))
        super().__init__(worktree, sandbox, spec)
        spec.dependencies.mkdir(exist_ok=True)
        self._directory = directory
        self._stamps: dict[str, FileStamp] = {}  # Recorded when `installation` was copied in.

    async def check_out(self, commit: str) -> None:
        await self.worktree.checkout(commit, keep=self.setup_output_paths)

    async def reset_to(self, commit: str, installation: DependencyInstallation | None) -> None:
        if installation != self.installation:
            self.invalidate_installation()
        await self.check_out(commit)
        await self.install(installation)

    async def install(self, installation: DependencyInstallation | None) -> None:
        """Copy `installation` in. Most runs modify few files, so only those are copied again."""
        if installation != self.installation:
            self._stamps = {}
        is_intact = await asyncio.to_thread(self._remove_modified_paths)
        self.installation = installation
        if installation and not is_intact:
            self._stamps = {}  # They stay empty if the copy is interrupted.
            await self._run_copy_command(
                f"cp -au --reflink=auto /source/env/. {DEPENDENCIES_MOUNT} && "
                f"cp -au --reflink=auto /source/tree/. {TREE_MOUNT}",
                readable={installation.directory: "/source"},
            )
            await self._record_stamps()

    async def save_installation(self, directory: Path, output_paths: Iterable[str]) -> None:
        """Move /env and the tree's `output_paths` to `directory`, after making them readable."""
        self.invalidate_installation()
        await self._run_copy_command(f"chmod -R u+rwX {DEPENDENCIES_MOUNT} {TREE_MOUNT}", {})
        paths = [f"tree/{os.fsdecode(encode_path(path))}" for path in output_paths]

        def move_paths() -> None:
            (directory / "tree").mkdir(parents=True)
            # No process is left in the tree, and the scan that found these followed no symlink.
            for path in ("env", *paths):
                (directory / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(self._directory / path, directory / path)
            self.sandbox_spec.dependencies.mkdir()

        await run_in_thread(move_paths)

    def invalidate_installation(self) -> None:
        """Stop treating the current files as a copy of an installation."""
        self.installation = None
        self._stamps = {}

    async def discard_paths(self, paths: Collection[str]) -> None:
        """Remove `paths`, which start with env/ or tree/, except for tracked files in them."""
        await asyncio.to_thread(self._remove_paths, paths)
        if any(path.startswith("tree/") and path.endswith("/") for path in paths):
            await self.worktree.restore_tracked_files()

    async def remove(self) -> None:
        await asyncio.to_thread(remove_tree, self._directory)

    async def _record_stamps(self) -> None:
        self._stamps = await asyncio.to_thread(lambda: dict(self._iter_stamps(None)))

    def _remove_modified_paths(self) -> bool:
        """Remove what changed since the copy, and return whether the copy is still complete."""
        self.sandbox_spec.dependencies.chmod(0o755)
        current_stamps = dict(self._iter_stamps(self._stamps))
        modified_paths = [
            path for path, stamp in current_stamps.items() if self._stamps.get(path) != stamp
        ]
        self._remove_paths(modified_paths)
        intact_count = len(current_stamps) - len(modified_paths)
        return bool(self._stamps) and intact_count == len(self._stamps)

    def _iter_stamps(
        self, expected: Mapping[str, FileStamp] | None
    ) -> Iterator[tuple[str, FileStamp]]:
        """Yield each path and its stamp. A directory that differs from `expected` is not read."""
        pending = [f"env/{entry.name}" for entry in self.sandbox_spec.dependencies.iterdir()]
        output_paths = (os.fsdecode(encode_path(path)) for path in self.setup_output_paths)
        pending += [f"tree/{path.removesuffix('/')}" for path in output_paths]
        while pending:
            path = pending.pop()
            host_path = f"{self._directory}/{path}"
            with suppress(OSError):
                status = os.lstat(host_path)
                is_directory = stat.S_ISDIR(status.st_mode)
                stamp = (status.st_ino, status.st_mode if is_directory else status.st_ctime_ns)
                yield path, stamp
                if is_directory and (expected is None or expected.get(path) == stamp):
                    pending += [f"{path}/{name}" for name in os.listdir(host_path)]  # noqa: PTH208

    def _remove_paths(self, paths: Iterable[str]) -> None:
        remove_paths(self._directory, map(os.fsencode, paths))
