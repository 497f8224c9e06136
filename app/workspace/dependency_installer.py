"""Runs a repository's `setup` command, and caches the result.

An installation's key is a hash of the files that declare the dependencies. If it contains only
packages, every commit with those files reuses it. If it contains anything that may be derived from
the source, as after `pip install .` or a build step, setup runs again for each other commit,
starting from the packages. It also runs again for a commit that changes a file that it read.
If only pinned versions change, setup starts from the previous installation.
"""

import asyncio
import tempfile
from collections import deque
from collections.abc import Callable, Collection
from contextlib import ExitStack
from pathlib import Path

from app.sandbox import egress_proxy
from app.sandbox.sandbox import Sandbox
from app.sandbox.setup_network import create_egress_proxy
from app.system.untrusted_directory import remove_tree
from app.workspace.cache import DirectoryCache, remove_directory_unless_locked
from app.workspace.commit_index import CommitIndex, compute_digest
from app.workspace.detection.commands import ProjectCommands
from app.workspace.installation import DependencyInstallation, InstallationManifest
from app.workspace.installation_builder import (
    INPUTS_FILE_NAME,
    InstallationBuilder,
    load_installation,
    read_setup_input_blob_ids,
)
from app.workspace.setup_inputs import find_declared_inputs, has_changed_inputs
from app.workspace.setup_runner import SetupFailedError, SetupRunner
from app.workspace.trees.copied_tree import CopiedTree

__all__ = ["DependencyInstaller", "SetupFailedError"]

MAX_KEPT_REBUILDS = 4  # A proof alternates between four commits.


class DependencyInstaller:
    """Provides one job's installations. Setup runs in `tree`, which the caller must lock.

    `target_commit` is the head of the target branch, or None if no commit is trusted. Only its
    setup may reach any public host and write to the shared `cache`. The installations of other
    commits are private to the job, in `directory`.
    """

    def __init__(
        self,
        cache: DirectoryCache,
        get_cache_scope: Callable[[], str],
        sandbox: Sandbox,
        commit_index: CommitIndex,
        tree: CopiedTree,
        directory: Path,
    ) -> None:
        self._cache = cache
        self._get_cache_scope = get_cache_scope
        self._sandbox = sandbox
        self._commit_index = commit_index
        self._tree = tree
        self._directory = directory
        self._runner = SetupRunner(sandbox, tree.sandbox_spec, directory)
        self._builder = InstallationBuilder(sandbox, commit_index, tree, self._runner)
        self._cache_locks = ExitStack()
        self._installations: dict[str, DependencyInstallation] = {}
        self._errors: dict[tuple[str, str], SetupFailedError] = {}
        self._rebuild_keys: deque[str] = deque()
        self._inherited_hosts: set[str] = set()
        self._input_digests: dict[tuple[str, str | None], str] = {}
        self._changed_inputs: dict[tuple[Path, str], bool] = {}  # By installation and commit.

    async def ensure_installation(
        self,
        commit: str,
        commands: ProjectCommands,
        target_commit: str | None,
        needed_steps: Collection[str] = (),
    ) -> DependencyInstallation | None:
        """Return the installation for `commit`, or None if there is no setup command.

        If one of `needed_steps` failed in a cached installation, setup runs once more.
        """
        if not commands.setup:
            return None
        key = await self._compute_cache_key(commit, commands)
        installation = None
        if target_commit and key == await self._compute_cache_key(target_commit, commands):
            try:
                installation = await self._load_or_build(
                    key, target_commit, commands, target_commit
                )
            except SetupFailedError:
                if commit == target_commit:
                    raise
        if installation is None:
            installation = await self._load_or_build(key, commit, commands, target_commit)
        failed_steps = {run.command for run in installation.manifest.failed_steps}
        if failed_steps.isdisjoint(needed_steps) and await self._is_reusable(installation, commit):
            return installation
        return await self._load_or_build(
            f"{key}-{commit}", commit, commands, target_commit, base=installation
        )

    async def run_with_network(
        self,
        command: str,
        commit: str,
        commands: ProjectCommands,
        target_commit: str,
        extra_hosts: Collection[str],
    ) -> None:
        """Run `command` as untrusted setup, on `commit` with the target branch's packages."""
        hosts = await self._get_allowed_hosts(commands, target_commit)
        try:
            installation = await self.ensure_installation(target_commit, commands, target_commit)
        except SetupFailedError:
            installation = None
        await self._tree.reset_to(commit, installation)
        proxy = create_egress_proxy(self._sandbox.settings, hosts.union(extra_hosts))
        await self._runner.run_command(command, proxy)

    def get_setup_error(self, commit: str) -> SetupFailedError | None:
        """Return the latest failure of setup on `commit`, if there was one."""
        errors = [error for (_, failed), error in self._errors.items() if failed == commit]
        return errors[-1] if errors else None

    async def inherit_hosts(self, commands: ProjectCommands, target_commit: str) -> None:
        """Let any later setup command reach the hosts that `commands` use on `target_commit`."""
        self._inherited_hosts = await self._get_allowed_hosts(commands, target_commit)

    async def close(self) -> None:
        self._cache_locks.close()
        await asyncio.to_thread(remove_tree, self._directory)

    async def _is_reusable(self, installation: DependencyInstallation, commit: str) -> bool:
        if installation.manifest.commit == commit:
            return True
        if installation.manifest.source_derived_paths:
            return False
        key = (installation.directory, commit)
        if key not in self._changed_inputs:
            inputs = await asyncio.to_thread(read_setup_input_blob_ids, installation)
            files = await self._commit_index.list_files(commit)
            self._changed_inputs[key] = await asyncio.to_thread(has_changed_inputs, inputs, files)
        return not self._changed_inputs[key]

    async def _compute_cache_key(self, commit: str, commands: ProjectCommands) -> str:
        if (commit, commands.setup) not in self._input_digests:
            files = await self._commit_index.list_files(commit)
            input_paths = await find_declared_inputs(
                self._commit_index, commit, commands.setup or ""
            )
            inputs = {path: files[path] for path in input_paths}
            unavailable_paths = await self._tree.worktree.list_unavailable_paths(commit)
            self._input_digests[commit, commands.setup] = compute_digest(
                INPUTS_FILE_NAME, commands.setup, inputs, unavailable_paths
            )
        return self._get_key_prefix(commands) + self._input_digests[commit, commands.setup]

    def _get_key_prefix(self, commands: ProjectCommands) -> str:
        """The installations with this prefix differ only in their input files."""
        return f"{compute_digest(self._get_cache_scope(), commands.setup)}-"

    async def _load_or_build(
        self,
        key: str,
        commit: str,
        commands: ProjectCommands,
        target_commit: str | None,
        base: DependencyInstallation | None = None,
    ) -> DependencyInstallation:
        """Return the installation `key`. If it is not cached, run setup on a copy of `base`."""
        if previous_error := self._errors.get((key, commit)):
            raise previous_error
        if key in self._installations:
            return self._installations[key]
        try:
            async with self._cache.get_lock(key):
                if directory := self._cache.get(key, self._cache_locks):
                    self._installations[key] = load_installation(directory)
                elif commit == target_commit:
                    draft = self._cache.create_draft(self._cache_locks)
                    manifest = await self._run_setup(commit, commands, base, None, draft)
                    directory = draft
                    if not (base and manifest.failed_steps):  # The next job tries those again.
                        directory = await self._cache.publish(draft, key)
                    self._installations[key] = DependencyInstallation(directory, manifest)
            if key not in self._installations:
                self._directory.mkdir(exist_ok=True)
                directory = Path(tempfile.mkdtemp(dir=self._directory))
                allowed_hosts = await self._get_allowed_hosts(commands, target_commit)
                manifest = await self._run_setup(commit, commands, base, allowed_hosts, directory)
                self._installations[key] = DependencyInstallation(directory, manifest)
                if base:
                    await self._track_rebuild(key)
        except SetupFailedError as error:
            self._errors[key, commit] = error
            raise
        return self._installations[key]

    async def _run_setup(
        self,
        commit: str,
        commands: ProjectCommands,
        base: DependencyInstallation | None,
        allowed_hosts: Collection[str] | None,
        directory: Path,
    ) -> InstallationManifest:
        """Without a `base`, try to update the target branch's most recently used installation."""
        names = [] if base else self._cache.list_names(self._get_key_prefix(commands))
        with ExitStack() as lock:
            if names and (older := self._cache.get(names[0], lock)):
                manifest = await self._builder.update_installation(
                    commit, commands, load_installation(older), allowed_hosts, directory
                )
                if manifest:
                    return manifest
        return await self._builder.build_installation(
            commit, commands, base, allowed_hosts, directory
        )

    async def _track_rebuild(self, key: str) -> None:
        """Record the rebuild `key`, and remove the oldest if there are over MAX_KEPT_REBUILDS."""
        self._rebuild_keys.append(key)
        if len(self._rebuild_keys) > MAX_KEPT_REBUILDS:
            oldest = self._installations.pop(self._rebuild_keys.popleft())
            # If the agent's tree has it mounted, it stays until the job ends.
            await asyncio.to_thread(
                remove_directory_unless_locked, oldest.directory, self._directory
            )

    async def _get_allowed_hosts(
        self, commands: ProjectCommands, target_commit: str | None
    ) -> set[str]:
        """Return the hosts for untrusted setup: the operator's, and those of `target_commit`."""
        settings = self._sandbox.settings
        configured_urls = [f"https://{host}" for host in settings.allowed_hosts]
        hosts = egress_proxy.extract_hosts([*settings.setup_env.values(), *configured_urls])
        if not target_commit:
            return hosts | self._inherited_hosts
        try:
            installation = await self.ensure_installation(target_commit, commands, target_commit)
        except SetupFailedError as error:  # The change may be the fix for this failure.
            return hosts | error.hosts
        return hosts.union(installation.manifest.hosts if installation else ())
