"""A scan's pure rules: command parsing, decisions, intervals and file selection."""

from datetime import UTC, datetime, timedelta

import pytest

from app.settings.layers import SettingsFile, SettingsResolver
from bots import REGISTRY
from bots.scan.candidates import CandidateDisposition, IssueCandidate
from bots.scan.decisions import CandidateDecision, apply_decisions
from bots.scan.history import ScanHistory
from bots.shared.scan_settings import get_effective_scan_settings
from handlers.commands import ParsedCommand, parse_commands

NOON = datetime(2025, 1, 1, 12, tzinfo=UTC)
DAY = timedelta(days=1)


def create_candidate(disposition=CandidateDisposition.PENDING, title="A title"):
    return IssueCandidate(title=title, files=("cart.py",), disposition=disposition)


def create_decision(number, verdict="new", *issues, same=None):
    return CandidateDecision(
        candidate=number, verdict=verdict, reason="So.", issues=list(issues), same_as_candidate=same
    )


@pytest.mark.parametrize(
    ("body", "comment_text"),
    [
        ("/janitor scan bugs", ParsedCommand("scan bugs")),
        (
            "/janitor Scan:\u00a0 FEATURES. the cart's\r\ntotal",
            ParsedCommand("scan features", "the cart's\ntotal"),
        ),
    ],
)
def test_scan_command_second_word_selects_kind(body, comment_text):
    assert parse_commands(body, REGISTRY, "issue") == [comment_text]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("/janitor scan", "Say which: "),
        ("/janitor scan bug", "Did you mean `/janitor scan bugs`?"),
        ("/janitor scan feature requests", "Did you mean `/janitor scan features`?"),
    ],
)
def test_scan_command_missing_or_unknown_kind_reports_error(body, words):
    [comment_text] = parse_commands(body, REGISTRY, "issue")
    assert words in comment_text.problem


@pytest.mark.parametrize(
    ("decisions", "dispositions"),
    [
        (
            [create_decision(1), create_decision(2, "duplicate", 7), create_decision(3, "unsound")],
            "pending duplicate unfounded",
        ),
        (
            [create_decision(1, same=2), create_decision(2, same=1), create_decision(3, same=3)],
            "pending duplicate pending",
        ),
        (
            [create_decision(1, same=3), create_decision(2, same=1), create_decision(3, same=2)],
            "pending duplicate duplicate",
        ),
        (
            [
                create_decision(1, same=2),
                create_decision(2, same=3),
                create_decision(3, "duplicate", 7),
            ],
            "duplicate duplicate duplicate",
        ),
        (
            [create_decision(1, "unsound"), create_decision(2, same=1), create_decision(3, same=9)],
            "unfounded pending pending",
        ),
        (
            [
                create_decision(0),
                create_decision(-1, same=2),
                create_decision(2),
                create_decision(4),
            ],
            "unruled pending unruled",
        ),
        (
            [
                create_decision(1),
                create_decision(1, "duplicate", 7),
                create_decision(2, "duplicate", 8),
                create_decision(3, "duplicate"),
            ],
            "unruled " * 3,
        ),
    ],
)
def test_apply_decisions_keeps_only_first_new_candidate_of_each_group(decisions, dispositions):
    assert [
        result.disposition
        for result in apply_decisions([create_candidate()] * 3, decisions, existing_issues={7})
    ] == dispositions.split()


def test_next_scan_time_before_first_scan_is_none():
    assert ScanHistory().get_next_scan_time(DAY) is None


def test_scan_interval_doubles_until_scan_has_result():
    history = ScanHistory()
    intervals = []
    for disposition in [
        CandidateDisposition.FILED,
        CandidateDisposition.DUPLICATE,
        CandidateDisposition.UNFOUNDED,
        CandidateDisposition.UNDECIDED,
        CandidateDisposition.DUPLICATE,
        CandidateDisposition.PRIVATE,
    ]:
        history = history.with_scanned_commit("c0ffee", NOON, [create_candidate(disposition)])
        intervals.append((history.get_next_scan_time(DAY) - NOON).days)
    assert intervals == [1, 2, 4, 8, 8, 1]


def test_group_unexplored_files_groups_own_source_by_directory():
    files = ["README.md", "a.py", "b/c.py", "b/d.py", "tests/test_a.py", "vendor/e.go"]
    assert list(ScanHistory().group_unexplored_files(files).values()) == [
        ["b/c.py", "b/d.py"],
        ["a.py"],
    ]


def test_with_examined_files_ignores_unknown_path():
    history = ScanHistory().with_examined_files(
        ["a.py", "invented.py"], NOON, files=["a.py"], changed=()
    )
    assert set(history.explored) == {"a.py"}


def test_group_unexplored_files_prefers_unread_then_least_recent():
    files = ["a.py", "b/c.py", "b/d.py"]
    history = ScanHistory().with_examined_files(["b/c.py", "b/d.py"], NOON, files=files, changed=())
    history = history.with_examined_files(["a.py"], NOON + DAY, files=files, changed=["b/c.py"])
    assert history.group_unexplored_files(files) == {"b": ["b/c.py"]}
    history = history.with_examined_files(["b/c.py"], NOON + 2 * DAY, files=files, changed=())
    assert history.group_unexplored_files(files)["b"] == ["b/d.py", "b/c.py"]


def test_with_candidates_stores_decided_ones_without_private_titles():
    history = ScanHistory().with_candidates(
        [
            create_candidate(disposition, f"Was {disposition}")
            for disposition in CandidateDisposition
            if disposition != CandidateDisposition.PENDING
        ]
    )
    titles = [past_candidate.title for past_candidate in history.past_candidates]
    assert titles == ["Was unfounded", "Was duplicate", "something in cart.py", "Was filed"]


@pytest.mark.parametrize(
    ("file", "running"),
    [
        ("", []),
        ("bugs: {auto: true}", ["bugs"]),
        ("triage: {auto: true}", []),
        ("triage: {scan_removals: true}", []),
        ("triage: {auto: true, scan_removals: true}", ["triage"]),
    ],
)
def test_get_scan_config_each_kind_has_its_own_auto_setting(file, running):
    settings = SettingsResolver(REGISTRY).resolve(
        "acme/widgets", SettingsFile("janitor.yml", file.encode())
    )
    assert [
        bot
        for bot in ("bugs", "features", "triage")
        if get_effective_scan_settings(settings, bot).auto
    ] == running
