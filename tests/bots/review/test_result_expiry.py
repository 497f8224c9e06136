"""Which stored results hold for the merge base that was last observed."""

from datetime import UTC, datetime

import pytest

from app.domain.records.pulls.divergence import Divergence
from app.domain.records.pulls.review import (
    CompletedReview,
    MergeBaseState,
    PullRevision,
    ReviewedContent,
    ReviewRecord,
    ReviewWaiver,
)
from app.domain.severity import Severity

REVISION = PullRevision(head="head", base="main", description="")
DIVERGENCE = Divergence(merge_base="first", commit_count=1)
CONTENT = ReviewedContent(
    merge_base_tree="", head_tree="", commit_count=1, unread={"uv.lock": "a lock file"}, paths=()
)
COMPLETED_REVIEW = CompletedReview(
    revision=REVISION,
    merge_base="first",
    files={},
    skipped_files={},
    rounds=1,
    examined_head="head",
    content=CONTENT,
)
WAIVER = ReviewWaiver(revision=REVISION, by="writer", reason="Read it.", divergence=DIVERGENCE)
UNCHANGED = MergeBaseState(head="head", base="main", divergence=DIVERGENCE)
CHANGED_AT = datetime(2026, 1, 1, tzinfo=UTC)
PASSING_RECORDS = {
    "certificate": ReviewRecord(last_review=COMPLETED_REVIEW),
    "waiver": ReviewRecord(waiver=WAIVER),
    "waiver without a merge base": ReviewRecord(waiver=WAIVER.replace(divergence=None)),
    "release plan": ReviewRecord(planned=REVISION),
}


@pytest.mark.parametrize("kind", PASSING_RECORDS)
def test_result_unchanged_merge_base_passes(kind):
    assert (
        PASSING_RECORDS[kind].replace(base_state=UNCHANGED).get_result(REVISION, Severity.P2)
        == "passed"
    )


@pytest.mark.parametrize("kind", PASSING_RECORDS)
@pytest.mark.parametrize(
    "change", [{"merge_base": "second"}, {"commit_count": 2}, {"merge_base": ""}]
)
def test_result_changed_merge_base_lapses(kind, change):
    base_state = UNCHANGED.replace(divergence=DIVERGENCE.replace(**change), changed_at=CHANGED_AT)

    assert (
        PASSING_RECORDS[kind].replace(base_state=base_state).get_result(REVISION, Severity.P2)
        == "none"
    )


def test_has_lapsed_certificate_without_content_is_true():
    assert ReviewRecord(
        last_review=COMPLETED_REVIEW.replace(content=None), base_state=UNCHANGED
    ).has_stale_result(REVISION)


@pytest.mark.parametrize(
    ("fields", "expected_paths"),
    [
        ({}, ("uv.lock",)),
        ({"waiver": WAIVER}, ()),
        ({"waiver": WAIVER.replace(divergence=Divergence(merge_base="other"))}, ("uv.lock",)),
        ({"planned": REVISION}, ()),
    ],
)
def test_get_unread_paths_only_a_current_waiver_or_plan_covers_them(fields, expected_paths):
    record = ReviewRecord(last_review=COMPLETED_REVIEW, base_state=UNCHANGED, **fields)

    assert record.get_unread_paths(REVISION) == expected_paths
