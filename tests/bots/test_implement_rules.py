"""Bug labels, closing references, and the conditions that stop automatic repair."""

import pytest

from app.core.outcome import Outcome, Verdict
from app.text.issue_references import parse_closing_references
from bots.implement.issue.run import has_bug_label
from bots.implement.repair.auto_repair import find_repair_blocker


@pytest.mark.parametrize(
    "label", ["bug", "type: bug", "kind/regression", "c-bug", "🐛 bugs", "defect"]
)
def test_has_bug_label_matches_bug_labels(label):
    assert has_bug_label(["docs", label])


def test_has_bug_label_ignores_similar_words():
    assert not has_bug_label(["debug", "debugger", "enhancement", "crashlytics"])


@pytest.mark.parametrize(
    ("description", "closed"),
    [
        ("Closes #1", [1]),
        ("It is quicker.\r\n\r\nThis FIXES: #12, and resolved #3.", [12, 3]),
        ("Fixes Acme/Widgets#4 and fixes other/widgets#5", [4]),
        ("Fixes https://github.example/acme/widgets/issues/6", [6]),
        ("See #1. It prefixes #2.", []),
        ("<!-- Write: Fixes #1 -->\nAs in `Fixes #2`.", []),
    ],
)
def test_parse_closing_references_finds_issues_of_same_repository(description, closed):
    assert parse_closing_references(description, "acme/widgets") == closed


def create_outcome(verdict, **more):
    return Outcome(verdict=verdict, headline="It ended.", **more)


@pytest.mark.parametrize(
    ("earlier", "out_of_rounds", "by_person"),
    [
        ([], None, None),
        ([create_outcome(Verdict.FAILED)], None, None),
        ([create_outcome(Verdict.DONE)], None, None),
        ([create_outcome(Verdict.FAILED)] * 2, None, True),
        ([create_outcome(Verdict.FAILED, costs_attempt=False)], None, True),
        ([create_outcome(Verdict.STOPPED)], None, True),
        ([create_outcome(Verdict.HELD)], None, True),
        ([create_outcome(Verdict.ATTENTION)], None, False),
        ([], "Repair stops after 2 rounds.", False),
    ],
)
def test_repair_blocker_counts_only_finished_attempts_against_pull(
    earlier, out_of_rounds, by_person
):
    blocker = find_repair_blocker(earlier, out_of_rounds)
    assert (blocker and blocker.needs_person) is by_person
