from datetime import UTC, datetime, timedelta

import pytest

from app.core.requests import JobRequest
from app.domain.records.pulls.merge import MergeCommand
from app.github.reads.issues import LabelEvent
from bots.merge.labels import LabelHistory
from bots.merge.settings import MergeSettings

START = datetime(2026, 1, 1, tzinfo=UTC)
SETTINGS = MergeSettings(labels=("Ship", "go"), exclude_labels=("wip",))


def find_edits(edits, labels, command_minute=None):
    """`edits` are like "writer +ship", a minute apart. Return the untrusted ones in that form."""
    events = []
    for index, edit in enumerate(edits):
        login, change = edit.split()
        event = {
            "id": index,
            "event": "labeled" if change[0] == "+" else "unlabeled",
            "actor": {"login": login},
            "created_at": START + timedelta(minutes=index),
            "label": {"name": change[1:]},
        }
        events.append(LabelEvent.model_validate(event))
    command = None
    if command_minute is not None:
        command = MergeCommand(
            key="", request=JobRequest.model_construct(at=START + timedelta(minutes=command_minute))
        )
    untrusted_edits = LabelHistory(events, {"writer"}).find_untrusted_edits(
        labels, SETTINGS, command
    )
    return [
        f"{edit.login} {'+' if edit.was_added else '-'}{edit.label}" for edit in untrusted_edits
    ]


@pytest.mark.parametrize(
    ("edits", "labels", "expected"),
    [
        (["writer +SHIP"], ["ship"], []),
        (["triager +ship"], ["ship"], ["triager +ship"]),
        (["triager +ship", "writer +go"], ["ship", "go"], []),
        (["writer +ship", "writer -ship", "triager +ship"], ["ship"], ["triager +ship"]),
        ([], ["ship"], ["None +ship"]),
        (["writer +janitor:hold", "writer -janitor:hold"], [], []),
        (["writer +janitor:hold", "triager -janitor:hold"], [], ["triager -janitor:hold"]),
        (["writer +wip", "triager -wip", "triager +wip", "triager -wip"], [], ["triager -wip"]),
        (["triager +wip", "triager -wip"], [], []),
        (["writer +wip"], [], ["None -wip"]),
    ],
)
def test_find_untrusted_edits_automatic_merge_relies_only_on_writers(edits, labels, expected):
    assert find_edits(edits, labels) == expected


@pytest.mark.parametrize(
    ("command_minute", "expected"), [(0.5, ["triager -janitor:hold"]), (1.5, [])]
)
def test_find_untrusted_edits_command_overrides_only_an_earlier_removal(command_minute, expected):
    edits = ["writer +janitor:hold", "triager -janitor:hold", "triager +ship"]

    assert find_edits(edits, ["ship"], command_minute) == expected
