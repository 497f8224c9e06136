"""Compares the test results before and after a change, to find regressions and weakened tests."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from app.domain.test_results import SuiteReport, TestRun
from app.text.formatting import format_code_list, format_list
from app.text.markdown import format_code
from app.verification.affected_projects import has_run
from app.verification.step_comparison import COMMAND_NOT_FOUND, compare_steps
from app.verification.test_changes import ChangeAnalysis, split_rust_tests
from app.workspace.clean_workspace import CleanWorkspace
from app.workspace.detection.ecosystems import ECOSYSTEMS
from app.workspace.path_patterns import is_test, is_test_configuration
from app.workspace.setup_failures import explain_setup_failure
from app.workspace.test_runner.identities import (
    align_duplicates,
    get_file,
    get_identity,
    get_title,
    group_by_identity,
    strip_test_parameters,
)

MAX_SHOWN_UNKNOWNS = 3
MIN_REPORTED_SKIP_COUNT = 3
MIN_REPORTED_SKIP_SHARE = 0.2

SuiteVerdict = tuple[Literal["holds", "broken", "untested"], str]  # With a one-line summary.


@dataclass(frozen=True)
class _HeadFailures:
    """The failures at the head commit, classified by their result at the base commit."""

    broken_tests: tuple[str, ...]
    broken_steps: tuple[str, ...]
    already_failing: tuple[str, ...]
    unknown: tuple[str, ...]


async def compare_suites(
    workspace: CleanWorkspace, change: ChangeAnalysis, files: Sequence[str] = ()
) -> SuiteReport:
    """Run the test `files`, or all tests, before and after `change`, and compare the results."""
    files = _select_test_files(workspace, change, files)
    after = await run_existing_tests(workspace, change, change.head, files)
    if after is None:
        return SuiteReport(verdict="untested", summary="Not tested: there are no tests to run.")
    base_run = await run_existing_tests(workspace, change, change.base, files)
    if base_run is None and after.failing and not after.get_test_names("passed"):
        # Only the other tests can show whether any test can pass in this environment.
        whole_suite = await compare_suites(workspace, change)
        if whole_suite.verdict == "untested":
            return whole_suite

    flaky: tuple[str, ...] = ()
    if _is_worse(base_run, after) and not after.limit and not after.setup_failed:
        first_run = after
        after = await run_existing_tests(workspace, change, change.head, files, rerun=True) or after
        flaky = _find_flaky(first_run, after)
    before = align_duplicates(base_run, after) if base_run else None
    failures = _classify_failures(change, before, after, flaky)
    already_failing = failures.already_failing

    disabled_tests: dict[str, str] = {}
    if before and after.cases and not after.limit:
        disabled_tests = dict(_find_disabled_tests(change, before, after))
    broken = failures.broken_tests
    # If the change does not touch a disabled test, the code stopped it, as with an early exit.
    broken += tuple(name for name in disabled_tests if not _touches_test(change, name))
    has_lost_all_tests = before and _has_run_tests(before) and not after.get_test_names("passed")
    if not has_lost_all_tests and not after.limit:  # Otherwise the verdict names the whole run.
        broken += failures.broken_steps
    unknown = (*failures.unknown, *_describe_suites_not_run(workspace, change, after, files))
    verdict, summary = _decide_verdict(before, after, broken, already_failing, flaky, unknown)
    if after.setup_failed:
        summary = " ".join(filter(None, (summary, *explain_setup_failure(after))))

    old_tests_run = None
    if verdict == "holds" and before:
        old_tests_run = await _run_old_tests(workspace, change, files)
    outdated_tests = []
    if old_tests_run and base_run:
        newly_failing = set(old_tests_run.get_test_names("failed")) & set(
            base_run.get_test_names("passed")
        )
        outdated_tests = sorted(newly_failing.difference(flaky))
        broken = _find_broken_duplicates(change, base_run, after, outdated_tests)
        if broken:
            verdict, summary = _decide_verdict(
                before, after, broken, already_failing, flaky, unknown
            )

    weakened = [f"The test {name} {description}." for name, description in disabled_tests.items()]
    weakened += [f"The test file {path} was removed." for path in change.removed_tests]
    weakened += [str(assertion) for assertion in change.changed_assertions]
    weakened += [
        f"The test configuration in {path} changed." for path in change.configuration_paths
    ]
    weakened += [f"As it was before, the test {name} now fails." for name in outdated_tests]
    lost_tests = [*disabled_tests, *outdated_tests]
    if after.cases is None:
        lost_tests += change.removed_tests
    if old_tests_run and not outdated_tests and _is_worse(base_run, old_tests_run):
        weakened.append(f"As they were before, the tests no longer pass: {old_tests_run.summary}.")
        if old_tests_run.cases is None:
            lost_tests.append(old_tests_run.command)
    return SuiteReport(
        verdict=verdict,
        summary=summary,
        before=before,
        after=after,
        broken=broken,
        already_failing=already_failing,
        flaky=flaky,
        weakened=tuple(weakened),
        lost=tuple(dict.fromkeys(lost_tests)),
        unknown=unknown,
    )


async def run_existing_tests(
    workspace: CleanWorkspace,
    change: ChangeAnalysis,
    commit: str,
    files: Sequence[str],
    *,
    rerun: bool = False,
) -> TestRun | None:
    """Run the `files` that `commit` has, or with no `files`, every suite that `change` needs."""
    tracked_files = await workspace.commit_index.list_files(commit)
    existing_files = [path for path in files if path in tracked_files]
    if files and not existing_files:
        return None
    return await workspace.run_tests(commit, existing_files, rerun=rerun, projects=change.projects)


async def combine_code_and_tests(
    workspace: CleanWorkspace, change: ChangeAnalysis, code_commit: str, tests_commit: str
) -> str:
    """Return a scratch commit with the code of `code_commit` and the tests of `tests_commit`."""
    test_paths = set(filter(is_test_configuration, change.configuration_paths))
    for file in (*change.changed_test_and_support_files, *change.test_data):
        test_paths.update((file.old_path, file.path))
    commit = await workspace.git.overlay_paths(code_commit, tests_commit, test_paths)
    rust_files = {}
    for path in change.inline_tests:
        code, _ = split_rust_tests(await workspace.commit_index.read_text(code_commit, path))
        _, tests = split_rust_tests(await workspace.commit_index.read_text(tests_commit, path))
        rust_files[path] = (code + tests).encode()
    return await workspace.git.commit_files(commit, rust_files) if rust_files else commit


def _select_test_files(
    workspace: CleanWorkspace, change: ChangeAnalysis, files: Sequence[str]
) -> Sequence[str]:
    """Return `files` plus the test files that `change` removes, or nothing to run all tests."""
    selection = workspace.commands.select_tests(files)
    if not files or any(project.test and project not in selection for project in change.projects):
        return ()  # `files` say nothing about another affected suite.
    removed_paths = (
        file.old_path
        for file in change.changed_test_and_support_files
        if file.status in ("deleted", "renamed")
    )
    return list(dict.fromkeys([*files, *filter(is_test, removed_paths)]))


def _classify_failures(
    change: ChangeAnalysis, before: TestRun | None, after: TestRun, flaky: Collection[str]
) -> _HeadFailures:
    steps = compare_steps(before, after)
    failing = sorted(set(after.failing).difference(flaky))
    already_failing = [name for name in failing if before and _has_failed_in(before, name)]
    new_failures = sorted(set(failing).difference(already_failing, steps.unblamed_tests))
    unknown = steps.unknown
    if before and _is_unfinished(before):
        not_run_before = [
            name
            for name in new_failures
            if name not in (before.cases or {}) and not _touches_test(change, name)
        ]
        if not_run_before:
            names = format_code_list(not_run_before)
            unknown.append(f"{names} fails, and did not run before the change")
            new_failures = sorted(set(new_failures).difference(not_run_before))
    return _HeadFailures(
        tuple(new_failures), tuple(steps.broken), tuple(already_failing), tuple(unknown)
    )


def _is_unfinished(run: TestRun) -> bool:
    has_unfinished_step = any(step.state in ("incomplete", "not_run") for step in run.steps)
    return bool(run.limit or run.setup_failed or (run.cases and has_unfinished_step))


def _describe_suites_not_run(
    workspace: CleanWorkspace, change: ChangeAnalysis, run: TestRun, files: Sequence[str]
) -> list[str]:
    if run.limit or run.setup_failed:
        return []
    clauses = []
    for suite in change.omitted_suites:
        assert suite.test
        command = suite.wrap_in_directory(suite.test.text)
        if has_run(suite, run):
            continue
        # A run of selected files omits even the suites that the whole command includes.
        if files and ECOSYSTEMS[suite.language].tool_pattern.search(workspace.commands.test or ""):
            continue
        clauses.append(
            f"the change may affect the tests of {format_code(command)}, which `test` does not run"
        )
    return clauses


def _find_broken_duplicates(
    change: ChangeAnalysis, before: TestRun, after: TestRun, outdated_tests: list[str]
) -> tuple[str, ...]:
    """Return the `outdated_tests` that share a name with another test and that the change broke.

    Comparing counts misses such a regression if a duplicate was fixed and a third was added.
    """
    if change.changed_assertions:
        return ()
    old_groups = group_by_identity(before)
    new_groups = group_by_identity(after)
    return tuple(
        name
        for name in outdated_tests
        if len(old_groups[get_identity(name)]) > 1
        and "failed" in new_groups.get(get_identity(name), ())
    )


def _decide_verdict(
    before: TestRun | None,
    after: TestRun,
    broken: Sequence[str],
    already_failing: Sequence[str],
    flaky: Sequence[str],
    unknown: Sequence[str],
) -> SuiteVerdict:
    if broken:
        return "broken", f"The change breaks {format_code_list(broken)} ({after.summary})."
    is_unreadable = any(step.state == "unreadable" for step in after.steps)
    if before and _has_run_tests(before) and not _has_run_tests(after) and not is_unreadable:
        return (
            "broken",
            f"The tests ran before the change, and do not pass after it: {after.summary}.",
        )
    if unknown and not after.limit:
        label = "Not fully tested" if after.get_test_names("passed") else "Not tested"
        return "untested", f"{label}: {'; '.join(unknown[:MAX_SHOWN_UNKNOWNS])} ({after.summary})."
    if _has_run_tests(after):
        clauses = [after.summary]
        if already_failing:
            clauses.append(f"{len(already_failing):,} failed before too")
        if flaky:
            clauses.append(f"{len(flaky):,} flaky")
        if skip_clause := describe_skipped_share(after):
            clauses.append(skip_clause)
        if after.cases is None:
            clauses.append("the command gives no results test by test")
        outcome = "pass" if after.passed else "are no worse"
        return "holds", f"The tests {outcome}: {'; '.join(clauses)}."
    summary = f"Not tested: {after.summary}"
    if messages := dict.fromkeys(after.messages.values()):
        summary += f" ({format_list([format_code(message) for message in messages], 2)})"
    if before:
        summary += f"; before the change, {before.summary}"
    return "untested", f"{summary}."


def describe_skipped_share(run: TestRun) -> str | None:
    """A large share of skipped tests usually means a missing dependency or service."""
    skipped = run.get_test_names("skipped")
    share = len(skipped) / len(run.cases) if run.cases else 0
    if len(skipped) < MIN_REPORTED_SKIP_COUNT or share < MIN_REPORTED_SKIP_SHARE:
        return None
    clause = f"{share:.0%} of the tests were skipped"
    for reason, count in Counter(filter(None, map(run.messages.get, skipped))).most_common(1):
        clause += f", {count:,} of them with the reason {format_code(reason)}"
    return clause


def _has_run_tests(run: TestRun) -> bool:
    return run.passed or (bool(run.get_test_names("passed")) and not run.limit)


def _is_worse(before: TestRun | None, after: TestRun) -> bool:
    if compare_steps(before, after).broken:
        return True
    if before is None:
        return bool(after.failing)
    if after.failing:
        aligned_before = align_duplicates(before, after)
        return not all(_has_failed_in(aligned_before, name) for name in after.failing)
    return before.passed and not after.passed


def _has_failed_in(run: TestRun, name: str) -> bool:
    """Return whether the test `name`, or its whole file, failed in `run`."""
    cases = run.cases or {}
    key = name if name in cases or "::" not in name else get_file(name)
    return cases.get(key) in ("failed", "error")


def _find_flaky(first_run: TestRun, second_run: TestRun) -> tuple[str, ...]:
    """Return the tests and steps that fail in one of two runs of a commit and pass in the other."""
    flaky = set(first_run.failing).intersection(second_run.get_test_names("passed"))
    flaky |= set(second_run.failing).intersection(first_run.get_test_names("passed"))
    passing_steps = {step.name for step in second_run.steps if step.state == "passed"}
    for step in first_run.steps:
        has_failed = step.state == "failed" and step.exit_code != COMMAND_NOT_FOUND
        if has_failed and (second_run.passed or step.name in passing_steps):
            flaky.add(step.name)
    return tuple(sorted(flaky))


def _find_disabled_tests(
    change: ChangeAnalysis, before: TestRun, after: TestRun
) -> Iterator[tuple[str, str]]:
    """Yield the name and a description of each test that ran in `before` but not in `after`.

    A test still counts as running if it moved, was renamed, or has other parameters.
    """
    old_tests = before.get_test_names("passed", "failed")
    old_functions = set(map(strip_test_parameters, old_tests))
    new_functions = set(
        map(strip_test_parameters, after.get_test_names("passed", "failed", "error"))
    )
    added_titles = set(map(get_title, new_functions - old_functions))
    # With as many tests as before and every assertion intact, a missing test may be renamed.
    may_be_renamed = (
        len(new_functions) >= len(old_functions)
        and not change.changed_assertions
        and not change.removed_tests
    )
    skipped_tests = set(after.get_test_names("skipped"))
    old_failures = set(before.failing)
    for name in old_tests:
        has_moved = get_title(name) in added_titles and _touches_test(change, name, by_title=False)
        is_repeated_failure = name in old_failures and get_identity(name) != name
        if name in skipped_tests:
            yield name, "is now skipped"
        elif (
            strip_test_parameters(name) in new_functions
            or has_moved
            or is_repeated_failure
            or _has_failed_in(after, name)
        ):
            continue
        elif not (may_be_renamed and change.renames_test(get_title(name))):
            yield name, "no longer runs"


def _touches_test(change: ChangeAnalysis, name: str, *, by_title: bool = True) -> bool:
    """Return whether `change` touches the test `name`, its file or the test configuration."""
    if change.configuration_paths or get_file(name) in change.paths:
        return True
    if not by_title and is_test(get_file(name)):
        return False
    return set(re.findall(r"\w+", get_title(name))) <= change.diff_words


async def _run_old_tests(
    workspace: CleanWorkspace, change: ChangeAnalysis, files: Collection[str]
) -> TestRun | None:
    """Run the base commit's tests on the head commit's code, if `change` edits any of them."""
    edited_paths = [
        file.old_path
        for file in (*change.changed_test_and_support_files, *change.test_data)
        if file.status != "added"
    ]
    edits_configuration = any(map(is_test_configuration, change.configuration_paths))
    if not (edited_paths or change.inline_tests or edits_configuration):
        return None
    edits_only_test_files = (
        all(map(is_test, edited_paths))
        and not change.inline_tests
        and not change.configuration_paths
    )
    commit = await combine_code_and_tests(workspace, change, change.head, change.base)
    return await run_existing_tests(
        workspace, change, commit, edited_paths if edits_only_test_files else list(files)
    )
