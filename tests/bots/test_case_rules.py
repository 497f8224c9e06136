"""Unit tests of the rules for cases, triage and the digest."""

from datetime import timedelta

import pytest

from app.core.errors import JanitorError
from app.domain.records.cases import ImplementationQueue
from app.domain.records.digest import DigestEntry
from bots.cases.decisions import parse_snooze_duration
from bots.judge.digest import filter_entries_by_pulls
from bots.shared.assessment import (
    AssessmentReason,
    list_tree_paths,
    select_valid_reasons,
    validate_duplicate,
)


@pytest.mark.parametrize(
    ("text", "hours"),
    [
        ("90m", 1.5),
        ("1h30m", 1.5),
        ("3D", 72),
        (" for 2  Weeks.\r\n", 336),
        ("1 month", 720),
        ("1.5 days", 36),
        ("Off", 0),
    ],
)
def test_parse_snooze_duration_accepts_valid_text(text, hours):
    assert parse_snooze_duration(text) == timedelta(hours=hours)


@pytest.mark.parametrize(
    "text", ["", "3", "soon", "-1d", "3 dogs", "999999 months", "9" * 60_000 + "d"], ids=len
)
def test_parse_snooze_duration_rejects_invalid_text(text):
    with pytest.raises(JanitorError):
        parse_snooze_duration(text)


def test_implementation_queue_starts_oldest_first_up_to_limit():
    queue = ImplementationQueue().with_waiting([7, 3, 5])

    assert queue.with_started(5, 1) == queue
    assert queue.with_started(3, 1).with_started(5, 1).active == {3}
    assert queue.with_started(5, 2).with_started(7, 2).list_startable(2) == [3]
    assert queue.with_started(3, 1).without_issue(3).list_startable(1) == [5]


@pytest.mark.parametrize(
    ("number", "cited", "expected"), [(1, 2, None), (2, 1, 1), (3, 3, None), (9, 8, None)]
)
def test_triage_accepts_only_older_listed_issue_as_original(number, cited, expected):
    assert validate_duplicate(number, cited, dict.fromkeys([1, 2, 3])) == expected


@pytest.mark.parametrize(
    ("path", "is_kept"),
    [
        ("src/a.py", True),
        ("/repo/src/a.py:3-9", True),
        ("src/", True),
        ("a.py", False),
        ("", False),
        ("../src", False),
    ],
)
def test_triage_keeps_reason_only_if_paths_exist(path, is_kept):
    reason = AssessmentReason(text="So.", paths=["src", path])

    valid_reasons = select_valid_reasons([reason], list_tree_paths(["src/a.py"]))

    assert bool(valid_reasons) is is_kept


@pytest.mark.parametrize(
    ("text", "pulls", "is_kept"),
    [
        ("Faster.", [1, 2], True),
        ("Faster.", [1, 3], False),
        ("Faster.", [], False),
        ("As in PR 3.", [1], False),
    ],
)
def test_digest_cites_only_pulls_of_its_period(text, pulls, is_kept):
    assert bool(filter_entries_by_pulls([DigestEntry(text=text, pulls=pulls)], [1, 2])) is is_kept
