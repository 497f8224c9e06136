"""Runs one test on the commits of a bisection, within its limits, and keeps the results."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from app.core.errors import JanitorError, OutageError
from app.domain.bisection import DEFAULT_MAX_MINUTES, DEFAULT_MAX_RUNS, CommitResult, CommitState
from app.domain.test_results import TestRun
from app.git.command import GitCommandError
from app.text.formatting import format_count, format_duration
from app.text.markdown import format_code
from app.verification.bisection.classification import (
    Classification,
    ExpectedFailure,
    describe_unfinished_run,
    find_build_error,
    quote_message,
    select_tests,
)
from app.workspace.clean_workspace import CleanWorkspace

CONFIRMATION_RUNS = 3  # Runs before and after the reported commit.
FLAKY_CONFIRMATION_RUNS = 6  # Once the test has been flaky on any commit.
# A commit on which the test hangs must not exhaust the bisection's `max_seconds`.
MIN_TIMEOUT_SECONDS = 60
TIMEOUT_FACTOR = 10  # Times the duration of the first run.
FLAKY_CAUSE = "the test is flaky"
LOAD_ERROR_CAUSE = "the test ends in an import, name or compile error"


@dataclass(frozen=True)
class BisectionTest:
    files: tuple[str, ...] = ()  # The test files to run. If empty, the whole suite runs.
    selectors: tuple[str, ...] = ()  # The files, suites or tests that count. If empty, all do.
    # These paths are copied from the commit `source` onto every commit. If there are none, each
    # commit runs its own version of the tests.
    overlay_paths: tuple[str, ...] = ()
    source: str = ""
    accepts_errors: bool = True  # If False, an import, name or compile error is not a failure.


@dataclass(frozen=True)
class BisectionLimits:
    max_runs: int = DEFAULT_MAX_RUNS
    max_seconds: float = DEFAULT_MAX_MINUTES * 60


class BisectionLimitError(Exception):
    """The bisection has reached `max_runs` or `max_seconds`. The message is a sentence."""


class BisectionTestRunner:
    """`workspace` must be its own, since it changes the commands and the timeout."""

    def __init__(
        self,
        workspace: CleanWorkspace,
        test: BisectionTest,
        limits: BisectionLimits,
        report_run: Callable[[str, str], None] | None,
    ) -> None:
        self.failure: ExpectedFailure | None = None
        self.has_flaky_commit = False
        self.run_count = 0
        self._workspace = workspace
        self._test = test
        self._limits = limits
        self._report_run = report_run
        self._started_at = time.monotonic()
        self._runs: dict[str, list[TestRun]] = defaultdict(list)
        self._commits_with_own_commands: set[str] = set()

    @property
    def elapsed_seconds(self) -> float:
        return time.monotonic() - self._started_at

    async def run_and_record_reference_failure(self, commit: str) -> bool:
        """Record the failure on `commit` as the expected one. Return whether the test fails."""
        await self.test_commit(commit)
        run = self._runs[commit][0]
        if self._classify_alone(run)[0] != "failed":
            return False
        self.failure = ExpectedFailure(
            run, self._list_failures(run), allows_missing_tests=not self._test.overlay_paths
        )
        return True

    def narrow_to_passing(self, commit: str) -> None:
        """Keep only the failing tests that pass on `commit`, if there are any."""
        assert self.failure
        self.failure = self.failure.narrow_to_passing(self._runs[commit][0])

    async def test_commit(self, commit: str, run_count: int = 1) -> CommitState:
        """Run the test until `commit` has `run_count` runs, or is known to give no result."""
        while len(self._runs[commit]) < run_count and self.get_state(commit) != "unknown":
            run = await self._run_within_limits(commit)
            self._runs[commit].append(run)
            if self._report_run:
                self._report_run(commit, run.summary)
        result = self.get_result(commit)
        self.has_flaky_commit |= result.cause == FLAKY_CAUSE
        return result.state

    async def retest_commit(self, commit: str) -> CommitState:
        run_count = FLAKY_CONFIRMATION_RUNS if self.has_flaky_commit else CONFIRMATION_RUNS
        return await self.test_commit(commit, run_count)

    def get_state(self, commit: str) -> CommitState | None:
        """Return None if `commit` has not been tested."""
        return self.get_result(commit).state if self._runs.get(commit) else None

    def get_result(self, commit: str) -> CommitResult:
        classify_run = self.failure.classify_run if self.failure else self._classify_alone
        classifications = [classify_run(run) for run in self._runs.get(commit, ())]
        if not classifications:
            return CommitResult(commit=commit, state="unknown", cause="it was not tested")
        if len({state for state, _ in classifications}) > 1:
            return CommitResult(commit=commit, state="unknown", cause=FLAKY_CAUSE)
        state, cause = classifications[0]
        run = self._runs[commit][0]
        has_not_started = state == "unknown" and not (run.limit or self._select(run.failing))
        return CommitResult(
            commit=commit, state=state, cause=cause, has_not_started=has_not_started
        )

    def list_results(self) -> tuple[CommitResult, ...]:
        return tuple(self.get_result(commit) for commit, runs in self._runs.items() if runs)

    def _select(self, names: tuple[str, ...]) -> tuple[str, ...]:
        selectors = self._test.selectors
        return select_tests(names, selectors) if selectors else names

    def _list_failures(self, run: TestRun) -> tuple[str, ...]:
        names = run.failing if self._test.accepts_errors else run.get_test_names("failed")
        return self._select(names)

    def _classify_alone(self, run: TestRun) -> Classification:
        """Classify `run` while there is no reference failure to compare it with."""
        if cause := describe_unfinished_run(run):
            return "unknown", cause
        if self._list_failures(run):
            return "failed", ""
        if errors := self._select(run.failing):
            return "unknown", f"{LOAD_ERROR_CAUSE}: {quote_message(run, errors[0])}"
        if run.cases is None and run.exit_code:
            if not self._test.accepts_errors and (build_error := find_build_error(run)):
                return "unknown", f"{LOAD_ERROR_CAUSE}: {format_code(build_error)}"
            return "failed", ""
        if self._select(run.get_test_names("passed")) or (run.cases is None and run.passed):
            return "passed", ""
        return "unknown", f"no selected test ran ({run.summary})"

    async def _run_within_limits(self, commit: str) -> TestRun:
        limits = self._limits
        if self.run_count >= limits.max_runs:
            raise BisectionLimitError(
                f"The search stopped at its limit of {format_count(limits.max_runs, 'run')}."
            )
        self.run_count += 1
        try:
            async with asyncio.timeout(limits.max_seconds - self.elapsed_seconds) as timeout:
                return await self._run_with_fallback(commit)
        except TimeoutError:
            if not timeout.expired():
                raise
            raise BisectionLimitError(
                f"The search stopped at its limit of {format_duration(limits.max_seconds)}."
            ) from None

    async def _run_with_fallback(self, commit: str) -> TestRun:
        """Use the target branch's commands, whose installation most commits can share.

        If no test starts with them, as before a change of package manager, use the commit's own.
        """
        workspace = self._workspace
        commands = workspace.commands
        settings = workspace.settings
        try:
            if self.failure:
                timeout = max(MIN_TIMEOUT_SECONDS, TIMEOUT_FACTOR * self.failure.run.seconds)
                timeout = min(timeout, settings.test_timeout)
                workspace.settings = settings.replace(test_timeout=timeout)
            if commit in self._commits_with_own_commands:
                await workspace.use_commands_from(commit)
            run = await self._run_test(commit)
            if run.limit or not (describe_unfinished_run(run) or run.cases == {}):
                return run
            await workspace.use_commands_from(commit)
            own_commands = workspace.commands
            is_same = (own_commands.setup, own_commands.test) == (commands.setup, commands.test)
            if is_same or not own_commands.test or commit in self._commits_with_own_commands:
                return run
            self._commits_with_own_commands.add(commit)
            return await self._run_test(commit)
        finally:
            workspace.commands = commands
            workspace.settings = settings

    async def _run_test(self, commit: str) -> TestRun:
        workspace = self._workspace
        test = self._test
        content = await workspace.git.overlay_paths(
            commit, test.source or commit, test.overlay_paths
        )
        tracked_files = await workspace.commit_index.list_files(content)
        # If none of the files exists yet, the whole suite shows whether the commit works at all.
        files = [path for path in test.files if path in tracked_files]
        try:
            run = await workspace.run_tests(content, files, rerun=bool(self._runs[commit]))
        except OutageError, GitCommandError:  # These say nothing about the commit.
            raise
        except JanitorError as error:
            return TestRun(command="checkout", exit_code=1, output=error.cause, setup_failed=True)
        return run or TestRun(command="", exit_code=0, cases={})
