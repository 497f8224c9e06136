from datetime import date

import pytest

from app.core.requests import Actor, Subject
from app.domain.changes.diff import Diff
from app.domain.records.pulls.review import (
    CompletedReview,
    FindingDismissal,
    PullRevision,
    ReviewFinding,
    ReviewRecord,
    hash_description,
)
from app.domain.severity import Severity
from app.github.models import GitHubAccount, Pull
from app.jobs.execution.intake_policy import OutsiderDailyQuota
from app.settings.layers import SettingsFile, SettingsResolver
from app.text.description_notice import set_notice
from bots import REGISTRY
from bots.review.analysis.tracking import FindingFilter, relocate_findings
from bots.review.discussion import ReviewDiscussion
from bots.review.history import ReviewHistory
from bots.shared.review_settings import ReviewSettings
from bots.shared.review_state import get_auto_review_skip_reason
from tests.support.repositories.git import LocalRepo
from tests.support.scripts.reviews import render_numbered_lines

TODAY = date(2030, 1, 1)
TOMORROW = date(2030, 1, 2)
KNOWN_FINDING = ReviewFinding(
    id="F1",
    severity="P2",
    title="The total skips the first price",
    body="",
    path="a.py",
    line=10,
    end_line=11,
    commit="head",
    source="value_10 = 10",
    suggestion="fixed",
)


@pytest.mark.parametrize(
    ("pushed", "expected"),
    [
        ({"a.py": "\n" + render_numbered_lines(30)}, ("a.py", 11, 12, "fixed")),
        ({"a.py": None, "b.py": render_numbered_lines(30)}, ("b.py", 10, 11, "fixed")),
        ({"a.py": render_numbered_lines(30, line_11="other")}, ("a.py", 10, 10, None)),
        (
            {"a.py": render_numbered_lines(9), "b.py": "class B:\n    value_10 = 10\n"},
            ("b.py", 2, 2, None),
        ),
        ({"a.py": render_numbered_lines(30, line_10="other")}, None),
    ],
)
async def test_relocate_finding_after_edit_maps_its_lines(tmp_path, pushed, expected):
    repo = LocalRepo.create(tmp_path / "origin", {"a.py": render_numbered_lines(30)})
    finding = KNOWN_FINDING.replace(commit=repo.head)
    head = repo.commit(pushed)
    git = await repo.open_or_create_job_repository(tmp_path)

    [relocated] = await relocate_findings(git, [finding], head)

    location = (relocated.path, relocated.line, relocated.end_line, relocated.suggestion)
    assert (location if relocated.commit == head else None) == expected


@pytest.mark.parametrize(
    ("known", "new", "is_duplicate"),
    [
        ({}, {}, True),
        ({}, {"title": "Off by one", "line": 11}, True),
        ({}, {"title": "Off by one", "severity": "P0"}, False),
        ({}, {"severity": "P0"}, True),
        ({"severity": Severity.P3}, {}, False),
        ({"severity": Severity.P3, "state": "dismissed"}, {}, True),
        ({}, {"line": 40, "end_line": 40}, False),
        ({}, {"path": "b.py"}, False),
        (
            {"commit": "old"},
            {"line": 40, "end_line": 40, "title": "Total skips the first price."},
            True,
        ),
        ({"commit": "old"}, {"title": "Off by one"}, False),
    ],
)
def test_find_duplicate_by_location_and_title_matches_known_finding(known, new, is_duplicate):
    finding = ReviewFinding(**dict(KNOWN_FINDING) | new)
    finding_filter = FindingFilter(
        Diff(), block_at=Severity.P2, known_findings=[KNOWN_FINDING.replace(**known)]
    )
    assert bool(finding_filter.find_duplicate(finding)) == is_duplicate


@pytest.mark.parametrize(
    ("new", "dismissed"),
    [
        ({"line": 90}, True),
        ({"source": "other"}, False),
        ({"path": "b.py"}, False),
        ({"title": "Leaks"}, False),
    ],
)
def test_was_dismissed_on_other_pull_requires_same_title_and_line(new, dismissed):
    dismissal = FindingDismissal(
        title=KNOWN_FINDING.title, path=KNOWN_FINDING.path, source=KNOWN_FINDING.source, reason=""
    )
    finding_filter = FindingFilter(Diff(), dismissals=[dismissal])
    assert finding_filter.was_dismissed(KNOWN_FINDING.replace(**new)) == dismissed


@pytest.mark.parametrize(
    ("round_number", "block_at", "thresholds"),
    [
        (1, "P2", "P3 P3"),
        (2, "P2", "P2 P2"),
        (3, "P2", "P1 P2"),
        (9, "P3", "P1 P3"),
        (3, "P0", "P1 P1"),
    ],
)
def test_finding_filter_by_round_sets_severity_thresholds(round_number, block_at, thresholds):
    finding_filter = FindingFilter(Diff(), round_number, ReviewSettings(block_at=block_at).block_at)
    assert (
        f"{finding_filter.unchanged_line_threshold} {finding_filter.changed_line_threshold}"
        == thresholds
    )


@pytest.mark.parametrize(
    ("settings", "pull", "reason"),
    [
        ({}, {}, None),
        ({}, {"draft": True}, "draft"),
        ({"drafts": True}, {"draft": True}, None),
        ({"exclude_authors": ["@Maintainer"]}, {}, "review.exclude_authors"),
        ({"labels": ["Ready"]}, {}, "review.labels"),
        ({"labels": ["Ready"]}, {"labels": ("ready",)}, None),
        (
            {"labels": ["ready"], "exclude_labels": ["wip"]},
            {"labels": ("ready", "wip")},
            "review.exclude_labels",
        ),
    ],
)
def test_auto_review_skip_reason_names_the_setting(settings, pull, reason):
    filter_reason = get_auto_review_skip_reason(
        ReviewSettings(**settings),
        Pull.model_construct(user=GitHubAccount(login="maintainer"), **pull),
    )
    if reason:
        assert reason in filter_reason
    else:
        assert filter_reason is None


def test_daily_quota_repeated_job_counts_once():
    quota = (
        OutsiderDailyQuota().with_job("a", TODAY, 2).with_job("a", TODAY, 2).with_job("b", TODAY, 2)
    )
    assert quota.jobs == ("a", "b")


def test_daily_quota_at_limit_rejects_job():
    quota = OutsiderDailyQuota().with_job("a", TODAY, 2).with_job("b", TODAY, 2)
    assert quota.with_job("c", TODAY, 2).jobs == ("a", "b")


def test_daily_quota_on_next_day_resets():
    quota = OutsiderDailyQuota().with_job("a", TODAY, 2).with_job("b", TODAY, 2)
    assert quota.with_job("c", TOMORROW, 2).jobs == ("c",)


@pytest.mark.parametrize("is_bot", [True, False])
def test_hash_description_ignores_notice_only_on_own_pull(is_bot):
    plain = Subject(kind="pull", number=1, body="Text", author=Actor(login="x", is_bot=is_bot))
    with_notice = plain.model_copy(update={"body": set_notice("Text", "Waiting for checks.")})
    assert (hash_description(plain) == hash_description(with_notice)) == is_bot


def test_review_settings_documented_example_is_valid():
    file = (
        b'review: {auto: true, ignore_paths: ["*.lock"], block_at: P2, '
        b"max_findings: 10, focus: x, labels: [a]}"
    )
    assert (
        SettingsResolver(REGISTRY)
        .resolve("acme/widgets", SettingsFile("janitor.yml", file))
        .get_section("review")
        .auto
    )


def test_merge_result_concurrent_review_keeps_findings_and_is_idempotent():
    revision = PullRevision(head="head", base="main", description="")
    completed_review = CompletedReview(
        revision=revision,
        merge_base="base",
        files={},
        skipped_files={},
        rounds=1,
        examined_head="head",
    )
    stale_history = ReviewHistory(
        record=ReviewRecord(), discussion=ReviewDiscussion(concerns=(), topics={}, threads={})
    )
    minor_finding = KNOWN_FINDING.replace(id="", severity=Severity.P3, title="A name is unclear")

    record = stale_history.merge_result(
        ReviewRecord(findings=(KNOWN_FINDING,)), completed_review, [minor_finding], []
    )

    assert record.findings == (KNOWN_FINDING, minor_finding.replace(id="F2"))
    assert record.get_result(revision, Severity.P2) == "blocked"
    assert stale_history.merge_result(record, completed_review, [minor_finding], []) == record
