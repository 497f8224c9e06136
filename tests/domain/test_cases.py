from datetime import UTC, datetime, timedelta

import pytest

from app.core.outcome import Outcome, Verdict
from app.core.requests import Subject
from app.domain.cases import (
    AdmissionDecision,
    Case,
    CaseStage,
    needs_writer_approval,
    select_effective_decision,
)
from app.domain.states.attempts import AttemptCounter
from app.domain.states.case_rules import CaseFacts, determine_case_state

NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)


def make_decision(admitted, decided_by="judge", minute=0, **fields):
    return AdmissionDecision(
        admitted=admitted,
        decided_by=decided_by,
        by_person=decided_by == "maintainer",
        reason="A reason.",
        subject=Subject(kind="issue", number=1),
        at=NOON + timedelta(minutes=minute),
        **fields,
    )


def build_disabled_bot_reasons(*bots):
    return {bot: f"{bot} is off." for bot in bots}


ADMITTED = make_decision(True)
DECLINED = make_decision(False)
FAILURE = Outcome(verdict=Verdict.FAILED, headline="It failed.")
EXHAUSTED = AttemptCounter(used_count=2, last_outcome_text="It failed.")
LINKED_PULL = Case(
    number=2,
    kind="pull",
    is_own=True,
    stage=CaseStage.MERGE,
    owner="merge",
    reason="No result yet.",
)


@pytest.mark.parametrize(
    ("kind", "facts", "expected"),
    [
        ("issue", {}, "triage triage start"),
        ("issue", {"intake_rejection": "An outsider."}, "intake people None"),
        (
            "issue",
            {"intake_rejection": "An outsider.", "decision": ADMITTED},
            "implement implement start",
        ),
        ("issue", {"triaged": True}, "ruling judge start"),
        ("issue", {"disabled_bots": build_disabled_bot_reasons("triage")}, "ruling judge start"),
        (
            "issue",
            {"disabled_bots": build_disabled_bot_reasons("triage", "judge")},
            "ruling people call",
        ),
        ("issue", {"active_bot": "triage"}, "triage triage None"),
        ("issue", {"attempts": {"triage": EXHAUSTED}}, "triage people call"),
        (
            "issue",
            {"attempts": {"triage": EXHAUSTED}, "active_bot": "triage"},
            "triage triage None",
        ),
        ("issue", {"snoozed_until": NOON}, "triage people None"),
        (
            "issue",
            {"decision": ADMITTED, "disabled_bots": build_disabled_bot_reasons("implement")},
            "implement people None",
        ),
        (
            "issue",
            {"decision": ADMITTED, "queued_reason": "Repairs come first."},
            "implement implement None",
        ),
        (
            "issue",
            {"decision": ADMITTED, "no_pull_reason": "It needs a key."},
            "implement people call",
        ),
        ("issue", {"decision": ADMITTED, "restart_count": 1}, "implement implement start"),
        ("issue", {"decision": ADMITTED, "restart_count": 2}, "implement people call"),
        ("issue", {"decision": ADMITTED, "pull": LINKED_PULL}, "merge merge None"),
        ("issue", {"decision": ADMITTED, "pull": LINKED_PULL, "state": "closed"}, "closed  None"),
        ("issue", {"decision": DECLINED, "pull": LINKED_PULL}, "declined  None"),
        (
            "issue",
            {"decision": make_decision(True, command="refactor"), "active_bot": "refactor"},
            "implement refactor None",
        ),
        (
            "issue",
            {"decision": make_decision(True, command="refactor"), "no_pull_reason": "Opened #2."},
            "implement people None",
        ),
        ("pull", {}, "triage triage start"),
        ("pull", {"is_own": True}, "review review start"),
        ("pull", {"decision": ADMITTED, "active_bot": "judge"}, "review review start"),
        (
            "pull",
            {"decision": ADMITTED, "disabled_bots": build_disabled_bot_reasons("review")},
            "review people None",
        ),
        ("pull", {"decision": DECLINED, "review": "passed"}, "declined  None"),
        ("pull", {"decision": ADMITTED, "review": "blocked"}, "repair people None"),
        ("pull", {"is_own": True, "review": "blocked"}, "repair implement None"),
        ("pull", {"is_own": True, "handover_reason": "Repair failed."}, "repair implement abandon"),
        (
            "pull",
            {"is_own": True, "handover_reason": "Repair failed.", "has_human_activity": True},
            "repair people call",
        ),
        ("pull", {"decision": ADMITTED, "handover_reason": "Repair failed."}, "repair people call"),
        (
            "pull",
            {
                "is_own": True,
                "review": "passed",
                "disabled_bots": build_disabled_bot_reasons("merge"),
            },
            "merge people None",
        ),
        (
            "pull",
            {"is_own": True, "review": "passed", "blockers": "Held.", "blocked_on_person": True},
            "merge people call",
        ),
        ("pull", {"state": "merged", "decision": DECLINED}, "release release None"),
        ("pull", {"state": "merged", "is_released": True}, "done  None"),
        (
            "pull",
            {"state": "merged", "disabled_bots": build_disabled_bot_reasons("release")},
            "done  None",
        ),
    ],
)
def test_case_state_follows_rules(kind, facts, expected):
    state = determine_case_state(CaseFacts(kind=kind, **facts))

    assert f"{state.stage} {state.owner} {state.action}" == expected
    assert state.reason


def test_case_state_reason_with_braces_is_literal():
    facts = CaseFacts(kind="issue", decision=ADMITTED, no_pull_reason="{facts.kind} {")

    assert determine_case_state(facts).reason == "{facts.kind} {"


def test_case_state_with_deferred_job_shows_deferral_reason():
    facts = CaseFacts(kind="issue", active_bot="triage", deferral_reason="It is paused.")

    assert determine_case_state(facts).reason == "It is paused."


def test_effective_decision_among_bots_is_first():
    assert select_effective_decision(DECLINED, make_decision(True, minute=9)) is DECLINED


def test_effective_decision_by_person_overrides_later_bot():
    human_decision = make_decision(False, "maintainer", 1)
    bot_decision = make_decision(True, minute=9)

    assert select_effective_decision(human_decision, bot_decision) is human_decision


def test_effective_decision_among_people_is_newest():
    older = make_decision(False, "maintainer", 1)
    newer = make_decision(True, "maintainer", 2)

    assert select_effective_decision(newer, older) is newer
    assert select_effective_decision(older, newer) is newer


@pytest.mark.parametrize(
    ("case", "issue", "expected"),
    [
        ({"kind": "issue", "decision": ADMITTED}, None, True),
        ({"kind": "issue", "decision": make_decision(True, "maintainer")}, None, False),
        ({"kind": "pull", "decision": make_decision(True, "maintainer")}, None, True),
        ({"kind": "pull", "by_writer": True}, True, False),
        ({"kind": "pull", "is_own": True}, True, True),
        ({"kind": "pull", "is_own": True}, False, False),
        ({"kind": "pull", "is_own": True}, None, False),
    ],
)
def test_needs_writer_approval_for_outsider_work(case, issue, expected):
    linked_issue = (
        None if issue is None else Case(number=1, kind="issue", needs_writer_approval=issue)
    )
    assert needs_writer_approval(Case(number=2, **case), linked_issue) is expected


@pytest.fixture
def failed_once():
    return AttemptCounter().with_revision("a").with_outcome(1, FAILURE)


@pytest.fixture
def failed_twice(failed_once):
    return failed_once.with_outcome(2, FAILURE)


def test_attempts_are_exhausted_after_two_failures(failed_once, failed_twice):
    assert not failed_once.is_exhausted
    assert failed_twice.is_exhausted


def test_attempts_count_each_job_once(failed_once):
    assert failed_once.with_outcome(1, FAILURE) == failed_once


def test_attempts_ignore_stale_job(failed_once):
    assert not failed_once.with_outcome(2, FAILURE, stale=True).is_exhausted


def test_attempts_reset_after_manual_restart(failed_twice):
    assert not failed_twice.with_outcome(3, FAILURE).is_exhausted


def test_attempts_reset_on_new_revision(failed_twice):
    assert failed_twice.with_revision("b").with_outcome(2, FAILURE).used_count == 0


def test_attempts_serial_is_never_reused(failed_once, failed_twice):
    new_revision = failed_twice.with_revision("b")
    counters = (failed_once, failed_twice, new_revision, new_revision.with_revision("a"))

    assert len({counter.serial for counter in counters}) == 4


def test_environment_failure_ends_attempts_without_counting_one(failed_once):
    counter = failed_once.with_outcome(2, FAILURE.replace(costs_attempt=False))

    assert counter.is_exhausted
    assert counter.used_count == 1
