from datetime import UTC, datetime, timedelta

import pytest

from app.domain.ci.status import CiCheck
from app.domain.records.patrol import CiFailureStreak, CiRepairAttempt, RepositoryInventory
from app.domain.test_results import SuiteReport, TestRun
from bots.patrol import rules
from bots.patrol.evaluation import FailureBaseline, ModifiedTests, judge_repair
from bots.shared import branch_health

NOW = datetime(2030, 1, 1, tzinfo=UTC)
LONG_AGO = NOW - timedelta(hours=2)


def parse_checks(text):
    """`name:conclusion`, with `:job` for a job of Actions. `janitor` is our own."""
    parts = [(*word.split(":"), None)[:3] for word in text.split()]
    return [
        CiCheck(
            name=name,
            conclusion=actual or None,
            job=job,
            is_rerunnable=bool(job),
            is_own=name == "janitor",
        )
        for name, actual, job in parts
    ]


@pytest.mark.parametrize(
    ("text", "health", "ends"),
    [
        ("", "unchecked", False),
        ("janitor:failure", "unchecked", False),
        ("test:cancelled", "unchecked", False),
        ("test:skipped lint:neutral", "unchecked", False),
        ("test:timed_out lint:", "red", False),
        ("test:success lint:", "pending", False),
        ("lint:success", "green", False),
        ("test:skipped lint:success", "green", False),
        ("test:success janitor:failure", "green", True),
    ],
)
def test_health_and_streak_end_follow_check_conclusions(text, health, ends):
    assert (
        branch_health.get_health(parse_checks(text)),
        rules.has_streak_ended(CiFailureStreak(failing=("test",)), parse_checks(text)),
    ) == (
        health,
        ends,
    )


def create_attempts(head="b", **fields):
    return (CiRepairAttempt(work="w", head=head, **fields),)


@pytest.mark.parametrize(
    ("streak", "text", "arguments", "expected_kind"),
    [
        ({}, "test:failure:1", {}, "rerun"),
        ({}, "test:failure", {}, "repair"),
        ({}, "test:failure:1 lint:", {}, "wait"),
        ({"waiting_since": LONG_AGO}, "test:failure:1 deploy:", {}, "rerun"),
        ({"rerun": (1,)}, "test:failure:1", {}, "wait"),
        ({"rerun": (1,), "waiting_since": LONG_AGO}, "test:failure:1", {}, "repair"),
        ({"rerun": (1,)}, "test:failure:2", {}, "repair"),
        ({"attempts": create_attempts() * 2}, "test:failure", {}, "repair"),
        ({"attempts": create_attempts() * 3}, "test:failure:1", {}, "call"),
        ({"attempts": create_attempts(pull=4) * 3}, "test:failure", {"pull_open": True}, "wait"),
        ({"attempts": create_attempts(pull=4)}, "test:failure", {}, "call"),
        ({"attempts": create_attempts("a", pull=4)}, "test:failure", {}, "repair"),
        ({"attempts": create_attempts(final=True)}, "test:failure", {}, "call"),
        ({}, "test:failure", {"failed_at": NOW}, "wait"),
        ({}, "test:failure", {"failed_at": LONG_AGO}, "repair"),
    ],
)
def test_choose_next_action_follows_streak_and_checks(streak, text, arguments, expected_kind):
    streak = CiFailureStreak(**{"head": "b", "waiting_since": NOW} | streak)
    assert (
        rules.choose_next_action(
            streak, parse_checks(text), NOW, **{"pull_open": False, "failed_at": None} | arguments
        ).kind
        == expected_kind
    )


@pytest.mark.parametrize(
    ("text", "expected_first_commit", "attempts"),
    [
        ("test:failure", "a", 1),
        ("test:success lint:failure", "a", 1),
        ("lint:failure x:", "a", 1),
        ("new:failure", "b", 0),
    ],
)
def test_record_failure_continues_streak_unless_its_checks_are_gone(
    text, expected_first_commit, attempts
):
    before = CiFailureStreak(
        first_failing_commit="a",
        head="a",
        failing=("test",),
        rerun=(1,),
        attempts=create_attempts("a"),
    )
    after = rules.record_failure(before, "b", parse_checks(text), NOW)
    assert (after.first_failing_commit, len(after.attempts), after.rerun) == (
        expected_first_commit,
        attempts,
        None,
    )


def create_test_run(**cases):
    return TestRun(
        command="check",
        exit_code=int(any(status != "passed" for status in cases.values())),
        cases=cases,
    )


RED = create_test_run(a="failed")
GREEN = create_test_run(a="passed")
UNLOADED = create_test_run(a="error")
EDITED = ("tests/test_a.py",)


@pytest.mark.parametrize(
    ("before", "after", "modifications", "ci", "expected_rejection", "expected_draft_reason"),
    [
        ((RED, RED), GREEN, {}, False, "", ""),
        ((RED, RED), GREEN, {"edited": EDITED, "old_tests": GREEN}, False, "", ""),
        ((RED, RED), GREEN, {"edited": EDITED, "old_tests": RED}, False, "only because", ""),
        (
            (UNLOADED, UNLOADED),
            GREEN,
            {"edited": EDITED, "old_tests": UNLOADED},
            False,
            "",
            "could not run before",
        ),
        ((RED, RED), GREEN, {"weakened": ("It removes a test.",)}, False, "weakens", ""),
        ((RED, RED), RED, {}, False, "still fail", ""),
        (
            (create_test_run(a="failed", b="failed"),) * 2,
            create_test_run(a="passed", b="failed"),
            {},
            False,
            "",
            "Some tests still fail",
        ),
        ((GREEN,), GREEN, {}, False, "", "passes here"),
        ((RED, GREEN), GREEN, {}, False, "", "intermittently"),
        ((), None, {}, False, "", "no tests can run"),
        ((), None, {}, True, "", ""),
        ((), None, {"edited": EDITED}, True, "", "would not show enough"),
        ((), None, {"weakened": ("It removes a test.",)}, True, "weakens", ""),
    ],
)
def test_judge_repair_rejects_or_drafts_by_test_results(
    before, after, modifications, ci, expected_rejection, expected_draft_reason
):
    suite = SuiteReport(verdict="holds" if after else "untested", summary="", after=after)
    decision = judge_repair(
        FailureBaseline(runs=before), suite, ModifiedTests(**modifications), uses_ci=ci
    )
    for actual, expected in (
        (decision.rejection_reason, expected_rejection),
        (decision.draft_reason, expected_draft_reason),
    ):
        assert expected in actual
        assert bool(actual) == bool(expected)


def test_inventory_summary_is_one_line():
    inventory = RepositoryInventory(
        at=NOW,
        branch="main",
        head="a" * 40,
        health="green",
        issues=2,
        pulls=0,
        release="v1",
        unreleased=1,
    )
    assert inventory.format_summary() == (
        "`main` at aaaaaaa is green · 2 open issues · 0 open pull requests · released "
        "`v1`, 1 commit since"
    )


@pytest.mark.parametrize(("head", "expected"), [("red", True), ("later", False)])
def test_has_ended_when_failing_check_no_longer_counts_on_same_head(head, expected):
    streak = CiFailureStreak(head="red", failing=("Dependabot",))

    assert rules.has_streak_ended(streak, parse_checks("test:success"), head) == expected
