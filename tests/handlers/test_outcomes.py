import json

import pytest

from app.domain.records.pulls.outcome import RECORD_REVERT_COMMAND
from bots import REGISTRY
from handlers import WebhookRouter

SHA = "a" * 40
COMMON = {
    "installation": {"id": 7},
    "repository": {"id": 1, "name": "shop", "owner": {"login": "acme"}, "default_branch": "main"},
}


def list_reverts(event, **payload):
    routing = WebhookRouter(REGISTRY)(event, json.dumps(COMMON | payload).encode())
    return [
        (request.branch, request.text)
        for request in routing.requests
        if request.command == RECORD_REVERT_COMMAND
    ]


@pytest.mark.parametrize(
    ("message", "expected_reverts"),
    [
        (f'Revert "Fix"\n\nThis reverts commit {SHA}.', [("main", SHA)]),
        (f"Revert\r\n\r\nThis reverts commit {SHA}, reversing\r\nchanges.", [("main", SHA)]),
        ("Undo (#9)\n\nReverts Acme/Shop#5", [("main", "#5")]),
        ("Undo\n\nReverts acme/other#5", []),
        ("Explain that nothing Reverts #5", []),
    ],
)
def test_push_with_revert_message_routes_reverted_references(message, expected_reverts):
    reverts = list_reverts("push", ref="refs/heads/main", commits=[{"message": message}])
    assert reverts == expected_reverts


@pytest.mark.parametrize(("merged", "expected_reverts"), [(True, [("main", "#5")]), (False, [])])
def test_closed_revert_pull_counts_only_if_merged(merged, expected_reverts):
    pull = {
        "number": 9,
        "body": "Reverts acme/shop#5",
        "head": {"sha": SHA},
        "base": {"ref": "main"},
        "merged": merged,
    }
    assert list_reverts("pull_request", action="closed", pull_request=pull) == expected_reverts
