"""Installs commits in a working tree that no agent can edit, and runs the service's commands."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from app.domain.evidence import Probe
from app.domain.test_results import TestRun
from app.git.command import SizeLimitError
from app.git.repository import GitRepository
from app.sandbox.sandbox import Sandbox
from app.settings.sections.repository import RepositorySettings
from app.system.untrusted_directory import remove_tree
from app.text.terminal import strip_control_characters
from app.workspace.cache import DirectoryCache
from app.workspace.commit_index import CommitIndex, compute_digest
from app.workspace.coverage.probe_runner import run_probe_command
from app.workspace.coverage.recording import CoverageRecording
from app.workspace.dependency_installer import DependencyInstaller, SetupFailedError
from app.workspace.detection.commands import (
    ProjectCommands,
    TestSelection,
    build_test_command,
    resolve_commands,
)
from app.workspace.detection.model import Project
from app.workspace.installation import DependencyInstallation
from app.workspace.lock_files.updater import LockFileUpdater
from app.workspace.setup_failures import add_setup_failures
from app.workspace.test_runner.result_cache import ObservedTestRun, load_cached_run, save_cached_run
from app.workspace.test_runner.run import RESULT_FORMAT, run_test_command
from app.workspace.toolchains.provider import ToolchainProvider
from app.workspace.trees.provider import TreeProvider


class CleanWorkspace:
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
        self.toolchains = toolchains
        self.git = git
        self.commit_index = CommitIndex(git, settings.project_directories)
        self.commands = ProjectCommands()
        self.settings = settings
        self._directory = directory
        self._repository_key = repository_key
        self._sandbox = sandbox
        self._cache = cache
        self._host_scope = compute_digest(repository_key, settings.env, sandbox.fingerprint)

        self._trees = trees
        self._clean_tree = trees.create_tree(directory / "clean")
        self._setup_tree = trees.get_copied_tree(self._clean_tree, directory / "setup")
        self._clean_tree_lock = asyncio.Lock()
        self._installer = DependencyInstaller(
            cache,
            self._get_cache_scope,
            sandbox,
            self.commit_index,
            self._setup_tree,
            directory / "installed",
        )
        self.lock_files = LockFileUpdater(
            git,
            self.commit_index,
            self._installer,
            self._setup_tree,
            sandbox.settings,
            settings.is_protected,
        )

        self._target_commit = ""
        self.target_commands = ProjectCommands()
        self._test_results: dict[str, ObservedTestRun] = {}
        self.target_runs: dict[str, TestRun] = {}  # Whole suites on the target branch, by command.
        self._recordings: dict[str, CoverageRecording] = {}  # By commit.
        self._check_runs: dict[tuple[str, str], TestRun] = {}

    async def prepare(self, commit: str, *, target_commit: str) -> None:
        """Resolve the commands and tools. Call it before anything is run."""
        self._target_commit = target_commit
        self.target_commands = await self._resolve_commands(target_commit)
        self.commands = self.target_commands
        await self.toolchains.link_required_tools(
            self.commit_index, target_commit, self.target_commands, self.settings.tools
        )
        await self._update_commands(commit)

    @asynccontextmanager
    async def open_parallel(self) -> AsyncIterator[CleanWorkspace]:
        """Yield a workspace with the same commands and tools, whose runs never block this one's."""
        directory = self._directory / "parallel"
        parallel = CleanWorkspace(
            directory,
            self.git,
            self._repository_key,
            self.settings,
            self._sandbox,
            self._cache,
            self.toolchains,
            self._trees,
        )
        parallel.commit_index = self.commit_index
        parallel.commands = self.commands
        parallel._target_commit = self._target_commit
        parallel.target_commands = self.target_commands
        parallel.lock_files.failures = self.lock_files.failures
        parallel.target_runs = self.target_runs
        parallel._test_results = self._test_results
        try:
            yield parallel
        finally:
            await parallel._remove_clean_trees()
            await asyncio.to_thread(remove_tree, directory)

    async def use_commands_from(self, commit: str) -> None:
        """Derive the commands from `commit`. Setup reaches only the target branch's hosts."""
        await self._installer.inherit_hosts(self.target_commands, self._target_commit)
        self.commands = await self._resolve_commands(commit)

    async def run_formatter(self, base: str, head: str) -> str:
        """Return `head` with the formatter's edits to the files that differ from `base`.

        The formatter's exit code is ignored.
        """
        if not self.commands.format:
            return head
        tree = self._clean_tree
        async with self._clean_tree_lock:
            try:
                await tree.reset_to(head, await self._ensure_installation(head))
            except SetupFailedError:
                return head
            completed = await self._sandbox.run(
                self.commands.format, tree.sandbox_spec, timeout=self.settings.test_timeout
            )
            if completed.limit:  # It may have left a file partly written.
                return head
            untracked_paths = await tree.worktree.list_untracked_paths()
            formatted_commit = await tree.worktree.create_snapshot(untracked_paths)
        base_files = await self.commit_index.list_files(base)
        head_files = await self.commit_index.list_files(head)
        changed_paths = [path for path in head_files if head_files[path] != base_files.get(path)]
        return await self.git.overlay_paths(head, formatted_commit, changed_paths)

    async def run_tests(
        self,
        commit: str,
        files: Sequence[str] = (),
        *,
        rerun: bool = False,
        projects: Sequence[Project] = (),
    ) -> TestRun | None:
        """Run the test `files`, or the tests of `projects`, or all, on a checkout of `commit`.

        Returns None if there is no test command. A cached result is used unless `rerun` is set.
        """
        result = await self._get_test_result(commit, files, rerun=rerun, projects=projects)
        return result.run if result else None

    async def start_coverage_recording(
        self, commit: str, paths: Collection[str]
    ) -> CoverageRecording:
        """From now on, measure `paths` in the first run of each test command on `commit`."""
        recording = self._recordings.get(commit)
        if recording is None or not recording.paths.issuperset(paths):
            recording = CoverageRecording(paths, await self.commit_index.list_files(commit))
            if paths:
                self._recordings[commit] = recording
        return recording

    async def run_probe(
        self, commit: str, probe: Probe, recording: CoverageRecording
    ) -> tuple[TestRun, bytes]:
        """Run `probe` on a clean checkout of `commit`. Return the run and all of its output."""
        tree = self._clean_tree
        project = await self.commit_index.load_project(commit)
        timeout = self.settings.test_timeout
        async with self._clean_tree_lock:
            try:
                await tree.reset_to(commit, await self._ensure_installation(commit))
            except SetupFailedError as error:
                return error.run, b""
            return await run_probe_command(
                self._sandbox, tree.sandbox_spec, probe, project, timeout, recording
            )

    async def run_check(self, commit: str, project: Project, check: str) -> TestRun:
        """Run `check` of `project` on a clean checkout of `commit`, once for each job."""
        command = project.wrap_in_directory(check)
        async with self._clean_tree_lock:
            if (commit, command) in self._check_runs:
                return self._check_runs[commit, command]
            if setup_failures := await self._reset_clean_tree(commit, [project]):
                return setup_failures[0]
            output = bytearray()
            run = await run_test_command(
                self._sandbox,
                self._clean_tree.sandbox_spec,
                command,
                await self.commit_index.load_project(commit),
                self.settings.test_timeout,
                full_output=output,
            )
            text = await asyncio.to_thread(
                strip_control_characters, output.decode(errors="replace")
            )
            return self._check_runs.setdefault((commit, command), run.replace(output=text))

    async def _remove_clean_trees(self) -> None:
        await asyncio.gather(*(tree.remove() for tree in {self._clean_tree, self._setup_tree}))
        await self._installer.close()

    def _get_cache_scope(self) -> str:
        return compute_digest(self._host_scope, self.toolchains.tools)

    async def _resolve_commands(self, commit: str) -> ProjectCommands:
        project = await self.commit_index.load_project(commit)
        return await asyncio.to_thread(
            resolve_commands, self.settings, project, self._sandbox.has_tool
        )

    async def _update_commands(self, commit: str) -> None:
        """Derive the commands from `commit`, but only if the target branch has no test command."""
        if not self.target_commands.test and commit != self._target_commit:
            self.commands = await self._resolve_commands(commit)

    async def _ensure_installation(
        self, commit: str, needed_steps: Collection[str] = ()
    ) -> DependencyInstallation | None:
        self.toolchains.raise_if_unavailable()
        await self.lock_files.require_current_lock_files(commit)
        is_setup_trusted = self.commands.setup == self.target_commands.setup
        target_commit = self._target_commit if is_setup_trusted else None
        try:
            return await self._installer.ensure_installation(
                commit, self.commands, target_commit, needed_steps
            )
        except SetupFailedError:
            # Only the target branch chooses tools, so its own setup must lack the compiler.
            target_error = self._installer.get_setup_error(self._target_commit)
            if not (target_error and self.toolchains.can_fix_setup(target_error)):
                raise
        await self.toolchains.provide_compiler()
        return await self._installer.ensure_installation(
            commit, self.commands, target_commit, needed_steps
        )

    async def _reset_clean_tree(self, commit: str, projects: Sequence[Project]) -> list[TestRun]:
        """Check out and install `commit`. Return the failed setup runs that concern `projects`."""
        needed_steps = self.commands.get_setup_steps(projects)
        try:
            installation = await self._ensure_installation(commit, needed_steps)
        except SetupFailedError as error:
            return [error.run]
        await self._clean_tree.reset_to(commit, installation)
        failures = installation.manifest.failed_steps if installation else ()
        return [run for run in failures if run.command in needed_steps]

    async def _select_tests(
        self, commit: str, files: Sequence[str], projects: Sequence[Project]
    ) -> TestSelection:
        """Omit a suite whose directory `commit` lacks."""
        repository = await self.commit_index.load_project(commit)
        return {
            suite: paths
            for suite, paths in self.commands.select_tests(files, projects).items()
            if not suite.directory or repository.get_subproject(suite.directory).paths
        }

    async def _get_test_result(
        self,
        commit: str,
        files: Sequence[str] = (),
        *,
        rerun: bool = False,
        projects: Sequence[Project] = (),
    ) -> ObservedTestRun | None:
        if not self.commands.test:
            await self._update_commands(commit)
        selection = await self._select_tests(commit, files, projects)
        command = build_test_command(selection)
        if not command:
            return None
        # The content differs if a submodule or an LFS file was unavailable.
        content = (await self.git.checkouts.create_plan(commit)).content_commit
        key = compute_digest(
            RESULT_FORMAT, self._get_cache_scope(), content, self.commands.setup, command
        )
        # Jobs share only the result of whole suites on the target branch.
        is_shared = (
            commit == self._target_commit
            and self.commands == self.target_commands
            and command == build_test_command(dict.fromkeys(selection, ()))
        )
        async with self._clean_tree_lock:
            cached_result = self._test_results.get(key)
            if cached_result is None and is_shared:
                cached_result = await asyncio.to_thread(load_cached_run, self._cache, key)
            recording = self._recordings.get(commit)
            if rerun or (recording and command in recording.runs):
                recording = None
            if cached_result and not rerun and not recording:
                if is_shared:
                    self.target_runs[command] = cached_result.run
                return self._test_results.setdefault(key, cached_result)
            result = await self._run_test_command(commit, command, list(selection), recording)
            self._test_results[key] = result
            if is_shared:
                self.target_runs[command] = result.run
        # If nothing passed, the host may be at fault, so other jobs must not reuse the result.
        has_passing_tests = result.run.passed or result.run.get_test_names("passed")
        if is_shared and not cached_result and not result.run.limit and has_passing_tests:
            await save_cached_run(self._cache, key, result)
        return result

    async def _run_test_command(
        self,
        commit: str,
        command: str,
        suites: Sequence[Project],
        recording: CoverageRecording | None,
    ) -> ObservedTestRun:
        tree = self._clean_tree
        setup_failures = await self._reset_clean_tree(commit, suites)
        if not self.commands.can_run_any(suites, [run.command for run in setup_failures]):
            if recording:
                recording.runs[command] = setup_failures[0]
            return ObservedTestRun(run=setup_failures[0])
        project = await self.commit_index.load_project(commit)
        started_ns = time.time_ns()
        run = await run_test_command(
            self._sandbox,
            tree.sandbox_spec,
            command,
            project,
            self.settings.test_timeout,
            recording=recording,
        )
        if setup_failures:
            run = add_setup_failures(run, setup_failures)
        if command == self.commands.test:
            with suppress(SizeLimitError):
                written_files = await tree.worktree.list_written_files(started_ns)
                return ObservedTestRun(run=run, written=written_files)
        return ObservedTestRun(run=run)
