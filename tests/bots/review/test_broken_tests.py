import pytest

from app.domain.test_results import CheckResult, SuiteReport, TestRun
from app.verification.unfinished_runs import discount_unfinished_runs
from bots.review.testing.broken_tests import merge_suite_into_findings

HEAD = "a" * 40
BROKEN_LINT = CheckResult(command="lint", state="broken", output="x.py:1: unused")


def create_suite(verdict, cases=None, *, limit=None, setup_failed=False, **fields):
    run = TestRun(
        command="pytest", exit_code=1, cases=cases, limit=limit, setup_failed=setup_failed
    )
    return SuiteReport(verdict=verdict, summary="", after=run, **fields)


def create_findings(*names, state="open"):
    [finding] = merge_suite_into_findings([], create_suite("broken", broken=names), HEAD)
    return [finding.replace(id="F1", state=state)]


def describe(findings):
    return [(finding.id, finding.state, finding.broken_tests) for finding in findings]


@pytest.mark.parametrize(
    ("suite", "expected_state"),
    [
        (create_suite("holds", {"a": "passed"}), "resolved"),
        (create_suite("untested", {"a": "passed"}), "resolved"),
        (create_suite("holds", {"a": "passed"}, flaky=("a",)), "open"),
        (create_suite("untested", {"a": "passed"}, limit="time"), "open"),
        (create_suite("untested", setup_failed=True), "open"),
        (SuiteReport(verdict="untested", summary=""), "open"),
        (create_suite("broken", {"a": "failed"}, broken=("a",)), "open"),
    ],
)
def test_update_test_findings_resolves_only_after_reliable_pass(suite, expected_state):
    findings = merge_suite_into_findings(create_findings("a"), suite, HEAD)

    assert describe(findings) == [("F1", expected_state, ("a",))]


def test_update_test_findings_partial_fix_keeps_rest_and_reports_new_failure():
    suite = create_suite("broken", {"a": "passed"}, broken=("b", "c"))

    findings = merge_suite_into_findings(create_findings("a", "b"), suite, HEAD)

    assert describe(findings) == [("F1", "open", ("b",)), ("", "open", ("c",))]


@pytest.mark.parametrize(("state", "expected_count"), [("dismissed", 1), ("resolved", 2)])
def test_update_test_findings_repeats_resolved_but_not_dismissed_failure(state, expected_count):
    suite = create_suite("broken", broken=("a",))

    findings = merge_suite_into_findings(create_findings("a", state=state), suite, HEAD)

    assert len(findings) == expected_count


def test_update_test_findings_crash_without_test_names_is_a_finding():
    findings = merge_suite_into_findings([], create_suite("broken"), HEAD)

    assert describe(findings) == [("", "open", ("pytest",))]


def test_update_test_findings_check_without_result_stays_open():
    suite = create_suite("holds", checks=(BROKEN_LINT.replace(state="unknown"),))

    findings = merge_suite_into_findings(create_findings("lint"), suite, HEAD)

    assert describe(findings) == [("F1", "open", ("lint",))]


@pytest.mark.parametrize(
    ("suite", "expected"),
    [
        (create_suite("broken", limit="time", broken=("a",)), ("untested", ())),
        (create_suite("broken", limit="output"), ("untested", ())),
        (create_suite("broken", setup_failed=True), ("untested", ())),
        (
            create_suite("broken", broken=("lint",), checks=(BROKEN_LINT.replace(limit="time"),)),
            ("untested", ()),
        ),
        (
            create_suite("broken", limit="time", broken=("a", "lint"), checks=(BROKEN_LINT,)),
            ("broken", ("lint",)),
        ),
        (create_suite("broken", broken=("a",)), ("broken", ("a",))),
    ],
)
def test_discount_unfinished_runs_blames_only_finished_runs(suite, expected):
    result = discount_unfinished_runs(suite)

    assert (result.verdict, result.broken) == expected
