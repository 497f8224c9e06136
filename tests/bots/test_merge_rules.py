"""The merge rules: which blockers each snapshot has."""

from datetime import UTC, datetime

import pytest

from app.core.requests import Subject
from app.domain.cases import AdmissionDecision, Case
from app.domain.ci.status import CiCheck
from app.domain.records.pulls.ci_hold import CiHold
from app.domain.records.pulls.merge import MergeBlocker, MergeState
from app.github.reads.branch_rules import BranchRules
from bots.merge import report
from bots.merge.labels import LabelEdit
from bots.merge.rules import find_blockers
from bots.merge.settings import MergeSettings
from bots.merge.snapshot import MergeSnapshot

NOW = datetime(2030, 1, 1, tzinfo=UTC)
REVIEW = CiCheck(name="janitor/review", conclusion="success", is_own=True)
RED_REVIEW = REVIEW.model_copy(update={"conclusion": "failure"})


def create_checks(**conclusions):
    return [
        REVIEW,
        *(CiCheck(name=name, conclusion=conclusion) for name, conclusion in conclusions.items()),
    ]


def create_case(admitted=True, **fields):
    admission = AdmissionDecision(
        admitted=bool(admitted), decided_by="judge", subject=Subject(kind="pull", number=1), at=NOW
    )
    return Case(number=1, kind="pull", decision=None if admitted is None else admission, **fields)


def summarize_blockers(changes):
    """Return the rule of each blocker, with "!" if it needs a person."""
    merge_blockers = find_blockers(
        MergeSnapshot(**{"checks": create_checks(test="success"), **changes})
    )
    assert all(
        blocker.cause.endswith(".") and blocker.next_step.endswith(".")
        for blocker in merge_blockers
    )
    return " ".join(blocker.rule + "!" * blocker.needs_person for blocker in merge_blockers)


@pytest.mark.parametrize("automatic", [False, True])
@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, ""),
        ({"archived": True}, "repository!"),
        ({"settings_error": ".github/janitor.yml"}, "settings!"),
        ({"base": "next"}, "branch!"),
        ({"draft": True}, "draft!"),
        ({"draft": True, "ready_when_green": True}, "draft"),
        ({"labels": ("bug", "janitor:hold")}, "hold!"),
        ({"case": create_case()}, ""),
        ({"case": create_case(admitted=False)}, "case!"),
        ({"case": create_case(snoozed_until=NOW)}, "case"),
        # The review
        ({"review": "none"}, "review!"),
        ({"review": "none", "is_review_expected": True}, "review"),
        (
            {
                "review": "none",
                "is_review_expected": True,
                "checks": [RED_REVIEW, *create_checks(test="success")[1:]],
            },
            "review!",
        ),
        ({"review": "none", "rules": BranchRules(checks={"janitor/review"})}, "review!"),
        ({"review": "none", "active_commands": ("review",)}, "working review"),
        ({"review": "blocked"}, "review!"),
        ({"review": "blocked", "is_repair_expected": True}, "review"),
        ({"active_commands": ("fix",)}, "working"),
        # People
        ({"changes_requested_by": ("maintainer",)}, "changes!"),
        ({"review_decision": "CHANGES_REQUESTED"}, "changes!"),
        ({"rules": BranchRules(approvals=2), "approval_count": 1}, "approvals!"),
        ({"rules": BranchRules(approvals=2), "approval_count": 2}, ""),
        (
            {
                "rules": BranchRules(approvals=1),
                "approval_count": 1,
                "review_decision": "REVIEW_REQUIRED",
            },
            "approvals!",
        ),
        ({"rules": BranchRules(resolved_threads=True), "open_thread_count": 1}, "threads!"),
        ({"open_thread_count": 1}, ""),
        # Checks
        (
            {
                "checks": create_checks(build="failure", test="skipped"),
                "rules": BranchRules(checks={"test"}),
            },
            "checks!",
        ),
        ({"checks": create_checks(test="success", docs="skipped", style="neutral")}, ""),
        ({"checks": create_checks(test="success", lint="cancelled")}, "checks!"),
        ({"checks": create_checks(test="success", lint="a new word")}, "checks!"),
        ({"checks": create_checks(test="failure"), "is_repair_expected": True}, "checks"),
        (
            {"checks": [*create_checks(test="success"), CiCheck(name="test", conclusion="error")]},
            "checks!",
        ),
        ({"checks": [RED_REVIEW, *create_checks(test="success")[1:]]}, "checks!"),
        ({"checks": create_checks(test="success", lint=None)}, "pending"),
        ({"rules": BranchRules(checks={"deploy"})}, "pending"),
        ({"expected_checks": {"lint"}}, "pending"),
        ({"checks": create_checks(), "is_in_grace_period": True}, "pending"),
        ({"is_in_grace_period": True}, ""),
        # The branch, and GitHub's own verdict
        ({"rules": BranchRules(locked=True)}, "rules!"),
        ({"rules": BranchRules(unknown=("new_rule",))}, "rules!"),
        ({"rules": BranchRules(unknown=("new_rule",)), "left_to_github": ("new_rule",)}, ""),
        (
            {
                "rules": BranchRules(unknown=("new_rule",)),
                "left_to_github": ("new_rule",),
                "mergeable_state": "blocked",
            },
            "github",
        ),
        (
            {"ci_hold": CiHold(is_active=True), "draft": True, "mergeable_state": "behind"},
            "ci-hold!",
        ),
        (
            {
                "untrusted_label_edits": (
                    LabelEdit("janitor:hold", was_added=False, login="triager"),
                )
            },
            "labels!",
        ),
        ({"untrusted_label_edits": (LabelEdit("ship", was_added=True, login=None),)}, "labels"),
        ({"methods": ()}, "rules!"),
        ({"methods": (), "has_queue": True}, ""),
        ({"mergeable": False, "mergeable_state": "dirty"}, "conflict!"),
        ({"mergeable": None, "mergeable_state": "unknown"}, "github"),
        ({"mergeable_state": "blocked"}, "github"),
        ({"mergeable_state": "a new word"}, "github"),
        ({"mergeable_state": "behind"}, ""),
        ({"has_queue": True, "is_queued": True, "was_enqueued": True}, "queue"),
        ({"has_queue": True, "was_enqueued": True}, "queue!"),
        (
            {"checks": create_checks(test=None), "labels": ("janitor:hold",), "mergeable": False},
            "hold! conflict! pending",
        ),
    ],
)
def test_find_blockers_any_merge_applies_common_rules(changes, expected, automatic):
    assert summarize_blockers(changes | {"is_automatic": automatic}) == expected


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"checks": []}, "evidence!"),
        ({"checks": create_checks()}, "evidence!"),
        ({"checks": create_checks(docs="skipped")}, "evidence!"),
        ({"protected_paths": ("AGENTS.md",), "is_approved_by_writer": True}, "protected!"),
        ({"unlisted_file_count": 1}, "protected!"),
        ({"has_unknown_symlinks": True}, "protected!"),
        ({"unread_paths": ("uv.lock",)}, "unread!"),
        ({"unread_paths": ("uv.lock",), "is_bot_authored": True, "approval_count": 1}, "unread!"),
        ({"unread_paths": ("uv.lock",), "is_approved_by_writer": True}, ""),
        ({"removed_commit": "a" * 40, "is_approved_by_writer": True}, "rewound!"),
        ({"is_from_outsider": True}, "outsider!"),
        ({"is_from_outsider": True, "case": create_case(), "approval_count": 1}, "outsider!"),
        ({"is_from_outsider": True, "is_approved_by_writer": True}, ""),
        (
            {
                "is_bot_authored": True,
                "case": create_case(None, is_own=True, needs_writer_approval=True),
            },
            "outsider!",
        ),
        (
            {
                "is_bot_authored": True,
                "case": create_case(None, is_own=True, needs_writer_approval=True),
                "is_approved_by_writer": True,
            },
            "",
        ),
        (
            {
                "is_bot_authored": True,
                "case": create_case(None, is_own=True, needs_writer_approval=False),
            },
            "",
        ),
        ({"is_bot_authored": True, "is_case_expected": True}, "case"),
        ({"case": create_case(None)}, "case"),
    ],
)
def test_find_blockers_automatic_merge_applies_extra_rules(changes, expected):
    assert summarize_blockers(changes | {"is_automatic": True}) == expected
    assert summarize_blockers(changes) == ""


@pytest.mark.parametrize(
    ("settings", "is_bot_authored", "labels", "expected_coverage"),
    [
        ({}, True, (), False),
        ({"auto": True}, True, (), True),
        ({"auto": True}, False, (), False),
        ({"auto": True, "policy": "manual"}, True, (), False),
        ({"policy": "bot"}, False, (), False),
        ({"policy": "all"}, False, (), True),
        ({"policy": "all", "labels": ["Ship"]}, True, (), False),
        ({"policy": "all", "labels": ["Ship"]}, True, ("ship",), True),
        ({"policy": "all", "exclude_labels": ["WIP"]}, True, ("wip",), False),
    ],
)
def test_should_merge_automatically_by_policy_selects_pulls(
    settings, is_bot_authored, labels, expected_coverage
):
    assert (
        MergeSettings(**settings).should_merge_automatically(
            is_bot_authored=is_bot_authored, labels=labels
        )
        == expected_coverage
    )


@pytest.mark.parametrize(
    ("rules", "is_bot_authored", "expects_comment"),
    [
        ("", True, False),
        ("approvals!", False, True),
        ("approvals! pending", False, False),
        ("approvals! hold!", True, False),
        ("checks!", False, False),
        ("checks!", True, True),
    ],
)
def test_should_comment_automatic_merge_only_when_a_person_must_act(
    rules, is_bot_authored, expects_comment
):
    merge_blockers = [
        MergeBlocker(
            rule=rule.rstrip("!"),
            cause="",
            next_step="",
            awaits="person" if "!" in rule else "event",
        )
        for rule in rules.split()
    ]
    merge_state = MergeState(number=1, head="", base="main", since=NOW, blockers=merge_blockers)
    assert report.should_comment(merge_state, is_bot_authored=is_bot_authored) == expects_comment
