import json

import pytest

from app.core.bot import Bot, BotRegistry, Command
from handlers import WebhookRouter
from tests.handlers.test_router import COMMON, ISSUE, PULL, SHA, SUITE

EVENT_TYPES = ("issue", "pull", "checks", "push", "release")
SUBSCRIBERS = tuple(
    Command(name=event_type, summary="", hidden=True, subscribes_to=frozenset({event_type}))
    for event_type in EVENT_TYPES
)
ROUTER = WebhookRouter(BotRegistry([Bot(key="subscriber", title="", commands=SUBSCRIBERS)]))
RUN = {"name": "ci", "head_sha": SHA, "check_suite": {"head_branch": "main"}}
BRANCHES = [
    {"name": "main", "commit": {"sha": SHA}},
    {"name": "ahead", "commit": {"sha": "b" * 40}},
]


@pytest.mark.parametrize(
    ("name", "payload", "expected"),
    [
        ("issues.closed", {"issue": ISSUE}, [("issue", 3, None, None)]),
        ("issues.labeled", {"issue": ISSUE, "label": {"name": "bug"}}, [("issue", 3, None, None)]),
        ("issues.labeled", {"issue": ISSUE, "label": {"name": "case:triage"}}, []),
        ("pull_request.unlabeled", {"pull_request": PULL, "label": {"name": "case:review"}}, []),
        ("issues.assigned", {"issue": ISSUE}, []),
        ("issue_comment.created", {"issue": ISSUE, "comment": {"id": 9, "body": "Thanks."}}, []),
        ("pull_request.closed", {"pull_request": PULL}, [("pull", 3, None, None)]),
        ("pull_request_review.dismissed", {"pull_request": PULL}, [("pull", 3, None, None)]),
        ("pull_request_review_thread.resolved", {"pull_request": PULL}, [("pull", 3, None, None)]),
        ("check_run.created", {"check_run": RUN}, []),
        ("check_run.completed", {"check_run": RUN}, [("checks", None, SHA, "main")]),
        (
            "check_suite.completed",
            {"check_suite": SUITE},
            [("checks", 3, SHA, None), ("checks", 4, SHA, None)],
        ),
        ("status", {"state": "pending", "sha": SHA}, []),
        (
            "status",
            {"state": "failure", "sha": SHA, "branches": BRANCHES},
            [("checks", None, SHA, "main")],
        ),
        ("status", {"state": "success", "sha": SHA, "branches": []}, [("checks", None, SHA, None)]),
        ("push", {"ref": "refs/heads/next", "after": SHA}, [("push", None, SHA, "next")]),
        ("push", {"ref": "refs/heads/next", "after": "0" * 40, "deleted": True}, []),
        ("push", {"ref": "refs/heads/janitor/refactor-1", "after": SHA}, []),
        ("push", {"ref": "refs/tags/v1", "after": SHA}, []),
        ("release.published", {}, [("release", None, None, None)]),
    ],
)
def test_router_notifies_subscribers_of_delivery(name, payload, expected):
    event, _, action = name.partition(".")
    requests = ROUTER(event, json.dumps(COMMON | {"action": action} | payload).encode()).requests
    assert [
        (request.command, request.number, request.sha, request.branch) for request in requests
    ] == expected
    assert all((request.origin, request.event_type) == ("service", name) for request in requests)
