"""Decides from the service's own test runs whether a repair may become a pull request."""

from dataclasses import dataclass

from app.core.model import Model
from app.domain.test_results import SuiteReport, TestRun
from app.text.formatting import format_code_list
from app.text.markdown import format_code


class FailureBaseline(Model):
    """The test runs on the failing commit: two if the first failed, none if no test can run."""

    runs: tuple[TestRun, ...] = ()

    @property
    def is_reproduced(self) -> bool:
        have_all_failed = all(not run.passed and run.exit_code != 0 for run in self.runs)
        return len(self.runs) > 1 and have_all_failed

    @property
    def failing_tests(self) -> set[str]:
        """The tests that failed in every run."""
        return set.intersection(*(set(run.failing) for run in self.runs)) if self.runs else set()


class ModifiedTests(Model):
    """How a change modifies the existing tests."""

    weakened: tuple[str, ...] = ()  # One sentence for each weakening.
    edited: tuple[str, ...] = ()  # The paths of edited tests, test helpers and test data.
    old_tests: TestRun | None = None  # The unmodified tests, run on the new code.


@dataclass(frozen=True)
class RepairDecision:
    rejection_reason: str = ""  # If set, no pull request is opened.
    draft_reason: str = ""  # If set, the pull request is a draft.


def judge_repair(
    baseline: FailureBaseline, suite: SuiteReport, modified: ModifiedTests, *, uses_ci: bool
) -> RepairDecision:
    if weakenings := [*suite.weakened, *modified.weakened]:
        return RepairDecision(rejection_reason=f"The change weakens the tests. {weakenings[0]}")
    if suite.verdict == "broken":
        return RepairDecision(rejection_reason=suite.summary)
    edited_paths = format_code_list(modified.edited)
    if uses_ci:
        if not edited_paths:
            return RepairDecision()
        reason = f"It edits {edited_paths}, so passing checks would not show enough."
        return RepairDecision(draft_reason=reason)
    if not baseline.is_reproduced or suite.after is None:
        explanation = explain_not_reproduced(baseline)
        reason = f"The failure was not reproduced: {explanation}. This repair is unproven."
        return RepairDecision(draft_reason=reason)

    passing_tests = set(suite.after.get_test_names("passed"))
    if not (suite.after.passed or baseline.failing_tests & passing_tests):
        reason = f"The tests still fail with the change: {suite.after.summary}."
        return RepairDecision(rejection_reason=reason)
    old_run = modified.old_tests
    if old_run and not old_run.passed:
        # A test that could not be loaded may be edited. One that failed an assertion may not.
        if not old_run.failing or passing_tests.intersection(old_run.get_test_names("failed")):
            reason = f"The tests pass only because the change edits {edited_paths}."
            return RepairDecision(rejection_reason=reason)
        reason = (
            f"It edits {edited_paths}, which could not run before. "
            "Check that they test what they did."
        )
        return RepairDecision(draft_reason=reason)
    return RepairDecision(draft_reason="" if suite.after.passed else "Some tests still fail.")


def explain_not_reproduced(baseline: FailureBaseline) -> str:
    if not baseline.runs:
        return "no tests can run here"
    command = format_code(baseline.runs[0].command)
    if baseline.runs[0].passed:
        return f"{command} passes here"
    if baseline.runs[-1].passed:
        return f"{command} fails here only intermittently"
    return f"{command} runs no test here"
