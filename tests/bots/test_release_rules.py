from datetime import UTC, datetime, timedelta

import pytest

from app.domain.ci.release_triggers import ReleaseCadence, UnreleasedChange, find_earliest_trigger
from app.domain.ci.status import CiCheck
from app.domain.records.release import ExpectedWorkflows, ReleaseInspection, UnreleasedCommits
from app.release.commits import ReleaseChange
from bots.release.rules import ReleaseSnapshot, decide_next_action, reset_triggers, track_changes
from bots.shared.release_settings import ReleaseSettings

GREEN, RED, RUNNING = (
    [CiCheck(name="test", conclusion=expected_text)]
    for expected_text in ("success", "failure", None)
)
TAGGED = {"tagged_commit": "c1", "checks": GREEN}
PUBLISHED = {**TAGGED, "release_state": "published", "has_verify_delay_elapsed": True}
DRAFTED = {**PUBLISHED, "release_state": "draft"}
INSPECTION = ReleaseInspection(tag="v1.0.0", commit="c1")
STALE_VERSION = {"inspection": INSPECTION.replace(version_error="`setup.cfg` says 0.9.0.")}
SKIPPED = {"inspection": INSPECTION.replace(skip_marker="[skip ci]")}
UPLOADS_LATER = {
    "inspection": INSPECTION.replace(workflows=ExpectedWorkflows(uploads_after_publication=True))
}
UNSTARTED = {"unstarted_workflows": ["build.yml"]}


@pytest.mark.parametrize(
    ("snapshot", "settings", "action"),
    [
        ({"checks": GREEN}, {}, "tag"),
        ({"checks": GREEN, "branch_state": "ahead"}, {}, "tag"),
        ({"checks": GREEN, "branch_state": "rewritten"}, {}, "replan"),
        ({"checks": RED, "branch_state": "ahead"}, {}, "replan"),
        ({"checks": RUNNING, "branch_state": "ahead"}, {}, "wait"),
        ({"checks": GREEN + RED}, {}, "wait"),
        (
            {"checks": [CiCheck(name="janitor/review", conclusion="success", is_own=True)]},
            {},
            "wait",
        ),
        ({"checks": [CiCheck(name="test", conclusion="skipped")]}, {}, "wait"),
        ({}, {}, "wait"),
        ({}, {"require_checks": False}, "tag"),
        ({"checks": RED}, {"require_checks": False}, "wait"),
        ({"checks": RUNNING}, {"require_checks": False}, "wait"),
        ({**TAGGED, "tagged_commit": "c2"}, {}, "abandon"),
        (TAGGED, {}, "draft"),
        (TAGGED, {"publisher": "ci"}, "wait"),
        ({**TAGGED, "release_state": "draft"}, {"publisher": "ci"}, "wait"),
        ({**TAGGED, "release_state": "draft", "checks": RED}, {}, "wait"),
        ({**DRAFTED, "assets": ["a-0.9.0.zip"]}, {"assets": ["a-{version}.*"]}, "wait"),
        ({**DRAFTED, "assets": ["a-1.0.0.zip"]}, {"assets": ["a-{version}.*"]}, "publish"),
        ({**PUBLISHED, "has_verify_delay_elapsed": False}, {}, "wait"),
        ({**PUBLISHED, "checks": GREEN + RUNNING}, {}, "wait"),
        (PUBLISHED, {"assets": ["{tag}.zip"], "publisher": "ci"}, "wait"),
        (PUBLISHED, {}, "ship"),
        ({"checks": GREEN, "inspection": None}, {}, "inspect"),
        ({**PUBLISHED, "inspection": None}, {}, "inspect"),
        ({"checks": GREEN, **STALE_VERSION}, {}, "reject"),
        ({"checks": GREEN, **STALE_VERSION, "was_rejected": True}, {}, "block"),
        ({**TAGGED, **STALE_VERSION}, {}, "block"),
        ({**PUBLISHED, **STALE_VERSION}, {}, "block"),
        (SKIPPED, {"require_checks": False}, "reject"),
        (DRAFTED, {}, "publish"),
        ({**DRAFTED, "has_verify_delay_elapsed": False}, {}, "wait"),
        ({**DRAFTED, "checks": GREEN + RUNNING}, {}, "wait"),
        ({**DRAFTED, "checks": RUNNING}, {"require_checks": False}, "wait"),
        ({**DRAFTED, **UNSTARTED}, {}, "wait"),
        ({**DRAFTED, **UNSTARTED, "has_start_timed_out": True}, {}, "publish"),
        ({**PUBLISHED, **UNSTARTED}, {}, "wait"),
        ({**DRAFTED, **UPLOADS_LATER}, {"assets": ["*.zip"]}, "publish"),
        ({**DRAFTED, **UPLOADS_LATER, "checks": GREEN + RUNNING}, {"assets": ["*.zip"]}, "wait"),
        ({**PUBLISHED, **UPLOADS_LATER}, {"assets": ["*.zip"]}, "wait"),
    ],
)
def test_decide_next_action_by_snapshot_selects_action(snapshot, settings, action):
    snapshot = {"inspection": INSPECTION, **snapshot}
    assert (
        decide_next_action(
            ReleaseSnapshot(tag="v1.0.0", commit="c1", **snapshot), ReleaseSettings(**settings)
        ).kind
        == action
    )


def get_time(minutes):
    return datetime(2027, 1, 2, tzinfo=UTC) + timedelta(minutes=minutes)


@pytest.mark.parametrize(
    ("unreleased_changes", "last_release", "expected"),
    [
        ([0], None, 1440),
        ([0, 1, 2, 3], None, 1440),
        ([0, 1, 2, 3, 120], None, 135),
        ([0, 1, 2, 3, 121], None, 1440),
        ([0, 1, 2, 3, 4, 18], -500, 33),
        ([0, 1, 2, 3, 4], -10, 110),
        ([0, 1, 2, 3, 4, 1439], None, 1440),
    ],
)
def test_find_earliest_trigger_by_changes_returns_due_time(
    unreleased_changes, last_release, expected
):
    tracked_watch = [UnreleasedChange(at=get_time(minutes)) for minutes in unreleased_changes]
    assert find_earliest_trigger(
        ReleaseCadence(), get_time(0), tracked_watch, last_release and get_time(last_release)
    ).at == get_time(expected)


def get_due_time(watch):
    trigger = find_earliest_trigger(
        ReleaseCadence(),
        watch.waiting_since,
        list(filter(None, watch.changes.values())),
        watch.last_release,
    )
    return trigger and trigger.at


def test_track_changes_with_only_chores_triggers_nothing():
    assert (
        get_due_time(
            track_changes(
                UnreleasedCommits(), "h0", "v1", [ReleaseChange("d", 0, "chore", "a")], get_time(0)
            )
        )
        is None
    )


def test_track_changes_backlog_or_cancelled_release_triggers_only_by_age():
    backlog = [ReleaseChange(f"c{n}", 0, "fix", "a", is_urgent=True) for n in range(9)]
    watch = track_changes(UnreleasedCommits(), "h1", "v1", backlog, get_time(0))
    assert get_due_time(watch) == get_time(1440)
    changes = [ReleaseChange("new", 0, "fix", "a", is_urgent=True), *backlog]
    watch = track_changes(watch, "h2", "v1", changes, get_time(5))
    assert get_due_time(watch) == get_time(5)
    assert get_due_time(
        track_changes(reset_triggers(watch, get_time(10)), "h3", "v1", changes, get_time(20))
    ) == get_time(1450)
