"""Runs a project's `lock` command in the setup sandbox, and commits the result."""

import asyncio
import posixpath
from collections.abc import Callable, Collection, Sequence

from app.core.model import Model
from app.domain.test_results import TestRun
from app.git.repository import GitRepository
from app.sandbox.egress_proxy import extract_hosts
from app.sandbox.sandbox import CompletedCommand
from app.settings.sections.sandbox import SandboxSettings
from app.workspace.commit_index import CommitIndex
from app.workspace.dependency_installer import DependencyInstaller, SetupFailedError
from app.workspace.detection.commands import ProjectCommands
from app.workspace.detection.model import Project
from app.workspace.installation import InstalledTree
from app.workspace.lock_files.addresses import URL, PrivateAddressError, remove_private_addresses
from app.workspace.lock_files.manifests import has_changed_dependencies, select_manifests


class LockUpdateFailure(Model):
    locked_commit: str  # The last commit whose lock files matched its manifests.
    blobs: dict[str, str | None]  # By path: the manifests and lock files for which it failed.
    run: TestRun

    def to_error(self) -> SetupFailedError:
        run = self.run
        completed = CompletedCommand(run.command, run.exit_code, run.output, run.seconds, run.limit)
        return SetupFailedError(completed)


class LockFileUpdater:
    """Updates one job's lock files. The command runs in `tree`, which the caller must lock."""

    def __init__(
        self,
        git: GitRepository,
        commit_index: CommitIndex,
        installer: DependencyInstaller,
        tree: InstalledTree,
        settings: SandboxSettings,
        is_protected: Callable[[str], bool],
    ) -> None:
        self._git = git
        self._commit_index = commit_index
        self._installer = installer
        self._tree = tree
        self._operator_values = list(settings.setup_env.values())
        self._is_protected = is_protected
        # By command. Stored with each turn, so that a resumed job still rejects a stale lock file.
        self.failures: dict[str, LockUpdateFailure] = {}

    async def update(
        self, previous_commit: str, commit: str, commands: ProjectCommands, target_commit: str
    ) -> str:
        """Return `commit` with the lock files of the manifests changed since `previous_commit`."""
        for project in commands.projects:
            if not project.lock:
                continue
            command = project.wrap_in_directory(project.lock.text)
            failure = self.failures.pop(command, None)
            locked_commit = failure.locked_commit if failure else previous_commit
            manifests = await self._find_changed_manifests(project, locked_commit, commit)
            if not manifests:
                continue
            paths = [posixpath.join(project.directory, name) for name in project.lock_files]
            try:
                hosts = await self._find_recorded_hosts(target_commit, paths)
                await self._installer.run_with_network(
                    command, commit, commands, target_commit, hosts
                )
                commit = await self._commit_lock_files(command, commit, paths, manifests)
            except SetupFailedError as error:
                blobs = await self._get_blobs(commit, (*manifests, *paths))
                self.failures[command] = LockUpdateFailure(
                    locked_commit=locked_commit, blobs=blobs, run=error.run
                )
        return commit

    async def require_current_lock_files(self, commit: str) -> None:
        """Raise the error of a failed update, if `commit` still has the files that caused it."""
        for failure in list(self.failures.values()):
            if await self._get_blobs(commit, failure.blobs) == failure.blobs:
                raise failure.to_error()

    async def _get_blobs(self, commit: str, paths: Collection[str]) -> dict[str, str | None]:
        files = await self._commit_index.list_files(commit)
        return {path: files[path].sha if path in files else None for path in paths}

    async def _find_changed_manifests(
        self, project: Project, old_commit: str, new_commit: str
    ) -> list[str]:
        old_files = await self._commit_index.list_files(old_commit)
        new_files = await self._commit_index.list_files(new_commit)
        paths = [
            path
            for path in select_manifests(project, sorted(old_files.keys() | new_files.keys()))
            # An edit to a protected file is not delivered.
            if old_files.get(path) != new_files.get(path) and not self._is_protected(path)
        ]
        old_texts = await self._commit_index.read_texts(old_commit, paths)
        new_texts = await self._commit_index.read_texts(new_commit, paths)
        return [
            path
            for path in paths
            if has_changed_dependencies(path, old_texts[path], new_texts[path])
        ]

    async def _find_recorded_hosts(self, target_commit: str, paths: Collection[str]) -> set[str]:
        """A locked installation only downloads files, so it may never contact their index."""
        texts = [await self._read_lock_file(target_commit, path) for path in paths]
        return await asyncio.to_thread(lambda: extract_hosts(set(URL.findall("\n".join(texts)))))

    async def _commit_lock_files(
        self, command: str, commit: str, paths: Sequence[str], manifests: Collection[str]
    ) -> str:
        worktree = self._tree.worktree
        other_paths = [path for path in await worktree.list_untracked_paths() if path not in paths]
        snapshot = await worktree.create_snapshot(other_paths)
        manifest_texts = await self._commit_index.read_texts(commit, manifests)
        contents = {}
        for path in paths:
            original = await self._read_lock_file(commit, path)
            updated = await self._read_lock_file(snapshot, path)
            if not updated or updated == original:
                continue
            try:
                text = await asyncio.to_thread(
                    remove_private_addresses,
                    updated,
                    original,
                    self._operator_values,
                    "\n".join(manifest_texts.values()),
                )
            except PrivateAddressError as error:
                output = f"error: Janitor did not update {path}, because {error}."
                raise SetupFailedError(CompletedCommand(command, 1, output, 0, None)) from error
            contents[path] = text.encode(errors="surrogateescape")
        return await self._git.commit_files(commit, contents) if contents else commit

    async def _read_lock_file(self, commit: str, path: str) -> str:
        """Unlike the commit index, this reads a large file and preserves every byte."""
        entry = (await self._commit_index.list_files(commit)).get(path)
        content = await self._git.read_blob(entry.sha) if entry else b""
        return content.decode(errors="surrogateescape")
