"""Proves fixes and reproduces findings, using only test runs that the service starts itself."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial

from app.core.errors import JanitorError, OutageError
from app.domain.test_results import (
    CommandStep,
    FixProof,
    ReproductionResult,
    SuiteReport,
    TestRun,
    TestStatus,
)
from app.git.command import GitCommandError
from app.text.formatting import format_code_list
from app.verification.change_sides import classify_changed_files, is_comment_only_change
from app.verification.checks.comparison import run_and_compare_checks
from app.verification.corrected_rows import find_corrected_test_cases
from app.verification.step_comparison import COMMAND_NOT_FOUND, describe_step
from app.verification.suite_comparison import (
    combine_code_and_tests,
    compare_suites,
    run_existing_tests,
)
from app.verification.test_changes import ChangeAnalysis
from app.workspace.clean_workspace import CleanWorkspace
from app.workspace.path_patterns import is_prose, is_test, is_test_configuration, is_test_side
from app.workspace.test_runner.identities import get_file, get_title

FLAKY_REASON = "The test is flaky."
COSMETIC_REASON = "Apart from its tests, the change alters only comments and whitespace."


async def check_for_regressions(
    workspace: CleanWorkspace, base: str, head: str, files: Sequence[str] = ()
) -> SuiteReport:
    """Report whether the test `files`, or all tests and checks, are no worse at `head`."""
    change = await ChangeAnalysis.from_commits(workspace, base, head)
    suite = await compare_suites(workspace, change, files)
    if files:
        return suite
    return await run_and_compare_checks(workspace, base, head, suite, change.projects)


async def prove_fix(
    workspace: CleanWorkspace, base: str, head: str, *, whole_suite: bool = True
) -> FixProof:
    """Report whether a new or changed test fails twice on `base` and passes twice on `head`."""
    change = await ChangeAnalysis.from_commits(workspace, base, head)
    change = await classify_changed_files(workspace, change)
    # Empty `files` run every test. That is needed if only a helper, test data or inline tests
    # changed, since any test may then be the proof.
    files = () if change.inline_tests else change.tests
    suite = await compare_suites(workspace, change, () if whole_suite else files)
    create_proof = partial(FixProof, suite=suite, after=suite.after)
    if suite.verdict == "broken":
        return create_proof(verdict="refuted", reason=suite.summary, tests=suite.broken)
    if suite.verdict != "holds" or suite.after is None:
        skip_reason = _describe_skips(change, suite, suite.after) if suite.after else ""
        return create_proof(verdict="unproven", reason=f"{skip_reason} {suite.summary}".lstrip())
    if not (change.changed_test_and_support_files or change.inline_tests):
        return create_proof(verdict="unproven", reason="The change adds no test and changes none.")

    unfixed_commit = await combine_code_and_tests(workspace, change, base, head)
    before = await run_existing_tests(workspace, change, unfixed_commit, files)
    assert before
    create_proof = partial(create_proof, before=before)
    if before.limit or before.setup_failed:
        reason = f"The tests did not finish on the old code: {before.summary}."
        return create_proof(verdict="unproven", reason=reason)
    # A test that already failed is unrelated to the change, unless the change touches its file.
    base_failures = suite.before.failing if suite.before else ()
    unrelated_tests = {name for name in base_failures if not _is_in_changed_file(change, name)}
    skip_reason = _describe_skips(change, suite, before)
    old_failures = unrelated_tests.union(suite.already_failing)
    has_only_old_failures = bool(before.failing) and set(before.failing) <= old_failures
    if not _has_failure(before) or (has_only_old_failures and not _has_failed_step(before)):
        return create_proof(
            verdict="unproven", reason=skip_reason or _describe_pass(change, before)
        )

    second_before = await run_existing_tests(workspace, change, unfixed_commit, files, rerun=True)
    after = await run_existing_tests(workspace, change, head, files, rerun=True)
    other_after: TestRun | None = suite.after
    assert after
    if not set(after.cases or ()) <= set(suite.after.cases or ()):
        # The `test_files` command names tests differently, so the suite's run is not comparable.
        other_after = await run_existing_tests(workspace, change, head, files, rerun=True)
    assert second_before
    assert other_after
    comparison = _RunComparison([before, second_before], [other_after, after])
    proof = _judge_comparison(change, suite, comparison, unrelated_tests)
    proof = proof.replace(before=before, after=after)
    if proof.verdict == "proven" and await is_comment_only_change(workspace, change):
        return proof.replace(verdict="unproven", reason=COSMETIC_REASON)
    if proof.verdict == "unproven" and skip_reason:
        return proof.replace(reason=f"{skip_reason} {proof.reason}")
    return proof


def _judge_comparison(
    change: ChangeAnalysis,
    suite: SuiteReport,
    comparison: _RunComparison,
    unrelated_tests: set[str],
) -> FixProof:
    """`unrelated_tests` failed before `change`, and are in files that it does not touch."""
    create_proof = partial(FixProof, suite=suite)
    tests = tuple(
        name
        for name in comparison.fixed_tests
        if name not in unrelated_tests and name not in suite.flaky
    )
    if tests:
        corrected_rows = find_corrected_test_cases(change, suite, tests)
        reason = f"{format_code_list(tests)} failed twice without the fix and passed twice with it"
        if caveat := _find_caveat(change, suite, tests, corrected_rows):
            return create_proof(verdict="weak", tests=tests, reason=f"{reason}, but {caveat}")
        reason += "."
        if suite.lost:
            reason += f" It changes what is expected by {format_code_list(suite.lost)}."
        # Callers count any lost test that is not in `tests` against the change.
        lost_tests = tuple(corrected_rows.get(name, name) for name in suite.lost)
        return create_proof(
            verdict="proven", tests=tests, reason=reason, suite=suite.replace(lost=lost_tests)
        )
    if weak_reason := comparison.describe_weak_evidence(unrelated_tests):
        return create_proof(verdict="weak", reason=weak_reason)
    failing_tests = tuple(name for name in comparison.always_failing if name not in unrelated_tests)
    if failing_tests:
        reason = f"{format_code_list(failing_tests)} fails with the fix too."
        return create_proof(verdict="refuted", tests=failing_tests, reason=reason)
    if set(suite.flaky).intersection(comparison.fixed_tests):
        return create_proof(verdict="unproven", reason=FLAKY_REASON)
    return create_proof(
        verdict="unproven", reason=comparison.describe_missing_evidence(unrelated_tests)
    )


def _describe_skips(change: ChangeAnalysis, suite: SuiteReport, run: TestRun) -> str:
    """Return a sentence on the new or edited tests that `run` skipped, or "" if there are none."""
    old_cases = suite.before.cases if suite.before else None

    def is_new_or_edited(name: str) -> bool:
        return name not in (old_cases or {}) or change.edits_test(get_file(name), get_title(name))

    return _format_skips(run, list(filter(is_new_or_edited, run.get_test_names("skipped"))))


def _format_skips(run: TestRun, names: Sequence[str]) -> str:
    if not names:
        return ""
    reasons = dict.fromkeys(filter(None, map(run.messages.get, names)))
    explanation = format_code_list(reasons, 3) or "the runner gives no reason"
    return f"{format_code_list(names)} was skipped: {explanation}."


def _describe_pass(change: ChangeAnalysis, run: TestRun) -> str:
    """Return why `run`, on the old code, shows no failure."""
    for step in run.steps:
        if not step.is_conclusive:
            return f"On the old code, {describe_step(step)}."
    if not run.passed and not run.get_test_names("passed"):
        return "None of the change's tests ran."
    data_paths = [file.path for file in change.test_data if not is_prose(file.path)]
    condition = f", once they have {format_code_list(data_paths)}" if data_paths else ""
    description = f"The tests pass without the fix too{condition}."
    if run.failing:
        description += f" {format_code_list(run.failing)} failed before the change too."
    # A diff does not always name the method that it edits, so any of these may be the new test.
    skipped_tests = [
        name for name in run.get_test_names("skipped") if _is_in_changed_file(change, name)
    ]
    return f"{description} {_format_skips(run, skipped_tests)}".rstrip()


async def reproduce_finding(
    workspace: CleanWorkspace,
    *,
    faulty_commit: str,
    good_commits: Sequence[str],
    test_files: Mapping[str, str],
) -> ReproductionResult:
    """Report whether `test_files` fail on `faulty_commit` and pass on one of `good_commits`."""
    invalid_paths = [
        path for path in test_files if not is_test_side(path) or is_test_configuration(path)
    ]
    if invalid_paths:
        reason = (
            f"A reproduction may hold only tests, and {format_code_list(invalid_paths)} is none."
        )
        return ReproductionResult(reproduced=False, reason=reason)
    files = [path for path in test_files if is_test(path)]
    if not files:
        return ReproductionResult(reproduced=False, reason="It has no test.")

    async def run_reproduction(commit: str, *, rerun: bool = False) -> TestRun | None:
        contents = {path: text.encode(errors="replace") for path, text in test_files.items()}
        commit_with_tests = await workspace.git.commit_files(commit, contents)
        return await workspace.run_tests(commit_with_tests, files, rerun=rerun)

    try:
        faulty_run = await run_reproduction(faulty_commit)
    except OutageError, GitCommandError:  # These are not evidence about the finding.
        raise
    except JanitorError as error:
        return ReproductionResult(reproduced=False, reason=error.cause)
    if faulty_run is None:
        return ReproductionResult(reproduced=False, reason="There is no command that runs tests.")
    create_result = partial(ReproductionResult, reproduced=False, failing=faulty_run)
    skipped_tests = [
        name for name in faulty_run.get_test_names("skipped") if get_file(name) in files
    ]
    if skipped_tests and not faulty_run.failing:
        return create_result(reason=_format_skips(faulty_run, skipped_tests))
    if not _has_failure(faulty_run):
        return create_result(
            reason=f"The test does not fail on the code in question: {faulty_run.summary}."
        )

    faulty_runs = [faulty_run, await run_reproduction(faulty_commit, rerun=True) or faulty_run]
    # Tests that also fail without the reproduction are not evidence for it.
    unrelated_tests = await _find_existing_failures(workspace, faulty_commit, files)
    new_failures = tuple(sorted(_find_consistent_tests(faulty_runs, "failed") - unrelated_tests))
    if new_failures:
        reason = "There is no correct version to compare with."
    else:
        reason = "No new test ran and failed twice."
    good_run = None
    for commit in good_commits:
        good_run = await run_reproduction(commit) or faulty_run
        good_runs = [good_run]
        if good_run.exit_code == 0 or good_run.cases:
            good_runs.append(await run_reproduction(commit, rerun=True) or faulty_run)
        comparison = _RunComparison(faulty_runs, good_runs)
        tests = tuple(name for name in comparison.fixed_tests if name not in unrelated_tests)
        if tests:
            reason = (
                f"{format_code_list(tests)} failed twice on the code in question, "
                "and passed twice on the correct version."
            )
            return create_result(reproduced=True, reason=reason, tests=tests, passing=good_run)
        weak_reason = comparison.describe_weak_evidence(unrelated_tests)
        reason = weak_reason or comparison.describe_missing_evidence(unrelated_tests)
    return create_result(reason=reason, tests=new_failures, passing=good_run)


class _RunComparison:
    """Compares repeated runs of the same tests on faulty code and on good code."""

    def __init__(self, faulty_runs: Sequence[TestRun], good_runs: Sequence[TestRun]) -> None:
        self._faulty_runs = faulty_runs
        self._good_runs = good_runs
        self._all_runs = [*faulty_runs, *good_runs]
        self._passing_tests = _find_consistent_tests(good_runs, "passed")
        self.fixed_tests = sorted(
            _find_consistent_tests(faulty_runs, "failed") & self._passing_tests
        )
        self.always_failing = sorted(_find_consistent_tests(self._all_runs, "failed", "error"))

    def describe_weak_evidence(self, ignored_tests: set[str]) -> str | None:
        """Return why runs that fail only on the faulty code are still no proof, if they do."""
        if not all(map(_has_failure, self._faulty_runs)):
            return None
        if any(_get_unusable_step(run) for run in self._all_runs):
            return None
        has_no_report = all(run.cases is None for run in self._good_runs)
        has_no_failing_test = all(run.cases and not run.failing for run in self._faulty_runs)
        if (has_no_report or has_no_failing_test) and all(run.passed for run in self._good_runs):
            return (
                "The command fails on the faulty code and passes otherwise, but gives only an exit "
                "code. Put `{junit}` in it where the runner takes the path of a JUnit report."
            )
        # A file that fails to load is reported under the file's name.
        passing_names = self._passing_tests | set(map(get_file, self._passing_tests))
        load_errors = sorted(
            _find_consistent_tests(self._faulty_runs, "error") & (passing_names - ignored_tests)
        )
        if load_errors or (self._passing_tests and not any(run.cases for run in self._faulty_runs)):
            subject = format_code_list(load_errors) or "the run"
            return (
                f"On the faulty code, {subject} ends in an import, name or compile error, "
                "or another error outside its tests. No test observed wrong behaviour."
            )
        return None

    def describe_missing_evidence(self, ignored_tests: set[str]) -> str:
        """Return why no test distinguishes the faulty code from the good code."""
        for run in self._all_runs:
            if run.limit or run.setup_failed:
                return f"A run did not finish: {run.summary}."
        for run in self._all_runs:
            if step := _get_unusable_step(run):
                return f"The tests gave no result: {describe_step(step)}."
        if set(self.always_failing) - ignored_tests:
            return "The test fails on both sides."
        if _has_same_outcome(self._faulty_runs) and _has_same_outcome(self._good_runs):
            return "No new test fails on one side and passes on the other."
        return FLAKY_REASON


def _has_same_outcome(runs: Sequence[TestRun]) -> bool:
    return len({(run.exit_code, run.failing) for run in runs}) == 1


def _has_failure(run: TestRun) -> bool:
    if run.limit or run.setup_failed:
        return False
    return bool(run.failing or _has_failed_step(run) or (run.exit_code and not run.cases))


def _has_failed_step(run: TestRun) -> bool:
    return any(step.state == "failed" and not step.passed_count for step in run.steps)


def _get_unusable_step(run: TestRun) -> CommandStep | None:
    """Return a step whose failure is not evidence about the code."""
    for step in run.steps:
        if step.state == "unreadable" or step.exit_code == COMMAND_NOT_FOUND:
            return step
    return None


def _find_consistent_tests(runs: Sequence[TestRun], *statuses: TestStatus) -> set[str]:
    """Return the tests with one of `statuses` in all `runs`, or none if a run hit a limit."""
    if any(run.limit for run in runs):
        return set()
    return set.intersection(*(set(run.get_test_names(*statuses)) for run in runs))


def _is_in_changed_file(change: ChangeAnalysis, name: str) -> bool:
    return get_file(name) in (*change.tests, *change.inline_tests)


def _find_caveat(
    change: ChangeAnalysis,
    suite: SuiteReport,
    tests: Sequence[str],
    corrected_rows: Collection[str],
) -> str | None:
    """Return a clause on why `tests`, which the fix makes pass, are only weak evidence."""
    if change.configuration_paths:
        paths = format_code_list(change.configuration_paths)
        return f"the change also alters the test configuration, in {paths}."
    # A test that expected the bug has to change, and is then the proof itself.
    lost_tests = [name for name in suite.lost if name not in tests and name not in corrected_rows]
    # A deleted file counts even if another test reuses its test's name, which looks like a move.
    lost_tests = lost_tests or list(change.removed_tests)
    if lost_tests:
        return f"the change removes, skips or weakens {format_code_list(lost_tests)}."
    for assertion in change.changed_assertions:
        if assertion.is_removed:
            return f"the change removes an assertion from {assertion.path}."
    introspecting_files = sorted(set(change.find_introspecting_tests()))
    behavioral_files = set(change.tests).difference(introspecting_files)
    if introspecting_files and not any(get_file(name) in behavioral_files for name in tests):
        return (
            f"{introspecting_files[0]} looks at the code itself, "
            "and so may fail only because the change is not there."
        )
    return None


async def _find_existing_failures(
    workspace: CleanWorkspace, commit: str, files: Sequence[str]
) -> set[str]:
    """Return the tests that already fail in `commit` and that a run of `files` would include."""
    tracked_files = await workspace.commit_index.list_files(commit)
    existing_files = [path for path in files if path in tracked_files]
    # Go's runner takes whole packages, and some commands can only run every test.
    can_select_files = "{files}" in (workspace.commands.test_files or "")
    if can_select_files and not existing_files:
        return set()
    run = await workspace.run_tests(commit, existing_files)
    return set(run.failing) if run else set()
