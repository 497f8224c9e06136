"""Finds two commits with different results for a test, and then the commit between them."""

from collections.abc import Callable, Sequence

from app.domain.bisection import Bisection, BisectionVerdict
from app.git.repository import GitRepository
from app.text.output_excerpts import extract_failures
from app.verification.bisection import history
from app.verification.bisection.narrowing import RangeNarrower
from app.verification.bisection.runner import (
    BisectionLimitError,
    BisectionLimits,
    BisectionTest,
    BisectionTestRunner,
)
from app.workspace.clean_workspace import CleanWorkspace

MAX_SEARCHED_COMMITS = 4096  # First parents, in the search for a commit that passes.
DISTANCE_FACTOR = 4
MAX_CONSECUTIVE_UNKNOWN_COMMITS = 3
MAX_OUTPUT_CHARACTERS = 3000
DEFAULT_LIMITS = BisectionLimits()


async def bisect_test(
    workspace: CleanWorkspace,
    test: BisectionTest,
    head: str,
    base: str | None = None,
    *,
    may_pass_base: bool = False,
    limits: BisectionLimits = DEFAULT_LIMITS,
    report_run: Callable[[str, str], None] | None = None,
) -> Bisection:
    """Find the commit that made `test` fail on `head`, or that fixed its failure on `base`.

    Without `base`, or with `may_pass_base`, older commits are searched for one that passes.
    `report_run` receives the commit and the summary of each run.
    """
    async with workspace.open_parallel() as own_workspace:
        runner = BisectionTestRunner(own_workspace, test, limits, report_run)
        return await HistorySearch(workspace.git, runner, head, base, may_pass_base).run()


class HistorySearch:
    def __init__(
        self,
        git: GitRepository,
        runner: BisectionTestRunner,
        head: str,
        base: str | None,
        may_pass_base: bool,
    ) -> None:
        self._git = git
        self._runner = runner
        self._head = head
        self._base = base
        self._may_pass_base = may_pass_base

    async def run(self) -> Bisection:
        try:
            old_commit = await self._find_old_commit()
        except BisectionLimitError as error:
            return self._build_result("unknown", str(error))
        if old_commit is None:
            return self._build_result_without_range()
        return await self._narrow_range(old_commit)

    async def _find_old_commit(self) -> str | None:
        """Return an ancestor of the head on which the test has the opposite result."""
        runner = self._runner
        is_failing = await runner.run_and_record_reference_failure(self._head)
        if await runner.test_commit(self._head, 2) == "unknown":
            return None
        # A release may have been tagged on another branch.
        fork = await self._git.find_merge_base(self._base, self._head) if self._base else None
        if is_failing:
            return await self._find_passing_ancestor(fork)
        if not (self._base and await runner.run_and_record_reference_failure(self._base)):
            return None
        runner.narrow_to_passing(self._head)
        if runner.get_state(self._head) != "passed":
            return None
        if await runner.test_commit(self._base, 2) != "failed" or fork is None:
            return None
        return fork if await runner.test_commit(fork, 2) == "failed" else None

    async def _find_passing_ancestor(self, fork: str | None) -> str | None:
        runner = self._runner
        if fork and await self._is_passing(fork):
            return fork
        if self._base:
            await runner.test_commit(self._base)
        is_fork_failing = fork is not None and runner.get_state(fork) == "failed"
        if is_fork_failing and not self._may_pass_base:
            return None
        start = fork if fork and is_fork_failing else self._head
        end = None if self._may_pass_base else fork
        commits = await history.list_first_parents(self._git, start, end, MAX_SEARCHED_COMMITS + 1)
        return await self._search_backwards(commits)

    async def _search_backwards(self, commits: Sequence[str]) -> str | None:
        """Return one of `commits` that passes. They are newest first, and the first one fails."""
        failing_index = 0
        unknown_indexes: list[int] = []
        index = 0
        while index < len(commits) - 1 and len(unknown_indexes) < MAX_CONSECUTIVE_UNKNOWN_COMMITS:
            index = min(index * DISTANCE_FACTOR or 1, len(commits) - 1)
            if await self._is_passing(commits[index]):
                return commits[index]
            if self._runner.get_state(commits[index]) == "failed":
                failing_index = index
                unknown_indexes.clear()
            else:
                unknown_indexes.append(index)
        # The test may pass between the addition of the code that it calls and its first failure.
        unknown_index = unknown_indexes[0] if unknown_indexes else failing_index
        while unknown_index - failing_index > 1:
            index = (failing_index + unknown_index) // 2
            if await self._is_passing(commits[index]):
                return commits[index]
            if self._runner.get_state(commits[index]) == "failed":
                failing_index = index
            else:
                unknown_index = index
        return None

    async def _is_passing(self, commit: str) -> bool:
        runner = self._runner
        await runner.test_commit(commit)
        runner.narrow_to_passing(commit)
        if runner.get_state(commit) != "passed":
            return False
        return await runner.test_commit(commit, 2) == "passed"

    async def _narrow_range(self, old_commit: str) -> Bisection:
        git = self._git
        runner = self._runner
        searched = await history.read_range(git, old_commit, self._head)
        if runner.get_state(self._head) == "unknown":
            return self._build_result_without_range()
        narrower = RangeNarrower(git, runner, old_commit, self._head)
        reason = ""
        try:
            if commit := await narrower.find_commit():
                summary = await history.read_summary(git, commit)
                return self._build_result("found").replace(commit=summary, searched=searched)
        except BisectionLimitError as error:
            reason = str(error)
        if "unknown" in (runner.get_state(old_commit), runner.get_state(self._head)):
            return self._build_result("unknown", self._describe_unknown_commit())
        # A flaky test may have narrowed the range wrongly, so only confirmed bounds count.
        bound_states = map(runner.get_state, (narrower.old_commit, narrower.new_commit))
        remaining = searched
        if "unknown" not in bound_states and not (reason and runner.has_flaky_commit):
            remaining = await history.read_range(git, narrower.old_commit, narrower.new_commit)
        result = self._build_result("range", reason or self._describe_unknown_commit())
        return result.replace(searched=searched, remaining=remaining)

    def _build_result_without_range(self) -> Bisection:
        runner = self._runner
        head = runner.get_result(self._head)
        if head.state == "unknown":
            return self._build_result("unknown", f"On {head.commit[:10]}, {head.cause}.")
        older = [result for result in runner.list_results() if result.commit != self._head]
        same_results = [result for result in older if result.state == head.state]
        base_state = runner.get_state(self._base) if self._base else None
        if base_state not in (None, "unknown", head.state):
            reason = "The result differs only on a commit that is not an ancestor of the head."
            return self._build_result("unknown", reason)
        if older and not same_results:
            return self._build_result("unknown", self._describe_unknown_commit())
        verb = "passes" if head.state == "passed" else "fails"
        if not same_results:
            return self._build_result("same", f"The test {verb}, and no older commit was tested.")
        oldest = same_results[-1].commit[:10]
        return self._build_result("same", f"The test also {verb} on the older commit {oldest}.")

    def _describe_unknown_commit(self) -> str:
        """Describe the last commit that gave no result, which is the nearest to the change."""
        results = [result for result in self._runner.list_results() if result.state == "unknown"]
        return f"On {results[-1].commit[:10]}, {results[-1].cause}."

    def _build_result(self, verdict: BisectionVerdict, reason: str = "") -> Bisection:
        runner = self._runner
        failure = runner.failure
        output = extract_failures(failure.run.output, MAX_OUTPUT_CHARACTERS) if failure else ""
        return Bisection(
            verdict=verdict,
            head=runner.get_result(self._head),
            base=runner.get_result(self._base) if self._base else None,
            reason=reason,
            tests=failure.tests if failure else (),
            failure_output=output,
            results=runner.list_results(),
            run_count=runner.run_count,
            seconds=round(runner.elapsed_seconds, 1),
        )
