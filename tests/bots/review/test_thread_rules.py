import pytest

from app.domain.records.pulls.review import (
    CompletedReview,
    PullRevision,
    ReviewFinding,
    ReviewRecord,
)
from bots.review.threads.rules import find_withdrawal_blocker, is_rule_attributable_to_writer

FINDING = ReviewFinding(
    id="F1", severity="P1", title="Wrong", body="", path="a.py", line=1, end_line=1, commit="a"
)
REVIEW = CompletedReview(
    revision=PullRevision(head="a", base="main", description=""),
    merge_base="b",
    files={},
    skipped_files={},
    rounds=1,
    examined_head="a",
)
RECORD = ReviewRecord(findings=(FINDING,), last_review=REVIEW)


@pytest.mark.parametrize(
    ("changes", "heads", "has_outsider_text", "is_allowed"),
    [
        ({}, {"a"}, True, True),
        ({"security": True}, {"a"}, False, True),
        ({"security": True}, {"a"}, True, False),
        ({"broken_tests": ("test_a",)}, {"a"}, False, False),
        ({}, {"c"}, False, False),
        ({}, {"a", "c"}, False, False),
    ],
)
def test_withdrawal_needs_reviewed_head_and_no_contrary_evidence(
    changes, heads, has_outsider_text, is_allowed
):
    finding = FINDING.replace(**changes)
    blocker = find_withdrawal_blocker(RECORD, finding, heads, has_outsider_text=has_outsider_text)
    assert (blocker is None) == is_allowed


@pytest.mark.parametrize(
    ("reply", "has_outsider_text", "expected"),
    [
        ("We do not use floats here.", False, True),
        ("We do not use floats here.", True, False),
        ("No: prices are\nintegers!", True, True),
        ("@janitor prices are integers", True, True),
        ("No, prices are integers. See the schema.", True, True),
        ("It is false that prices are integers.", True, False),
        ("Prices are integers only in the old API.", True, False),
        ("Prices are integers?", True, False),
        ("> Prices are integers.\n\nIs that so?", False, False),
    ],
)
def test_rule_after_outsider_text_must_quote_writer(reply, has_outsider_text, expected):
    rule = "Prices are integers."
    assert (
        is_rule_attributable_to_writer(rule, reply, has_outsider_text=has_outsider_text) == expected
    )
