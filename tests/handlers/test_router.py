import json
from datetime import UTC, datetime

import pytest

from app.core.requests import (
    Actor,
    CommandLocation,
    InstallationChange,
    MalformedDeliveryError,
    Subject,
)
from handlers import WebhookRouter
from tests.support.sample_bots import SAMPLE_REGISTRY

NOW = datetime(2030, 1, 1, tzinfo=UTC)
ROUTER = WebhookRouter(SAMPLE_REGISTRY, clock=lambda: NOW)
SHA = "a" * 40
COMMON = {
    "installation": {"id": 7, "account": {"login": "acme"}},
    "repository": {
        "id": 1,
        "name": "widgets",
        "owner": {"login": "acme"},
        "default_branch": "main",
        "private": False,
    },
    "sender": {"login": "maintainer", "type": "User"},
}
ISSUE = {"id": 30, "number": 3, "title": "Title", "body": None, "user": None}
PULL = ISSUE | {"head": {"sha": SHA, "repo": None}, "labels": []}
LABEL = {"name": "Janitor:Review"}
LABELLED_PULL = PULL | {"labels": [LABEL]}
STOP_COMMENT = {"id": 9, "body": "/janitor stop"}
CHECK_RUN = {"name": "janitor/review", "head_sha": SHA, "external_id": "3:job", "pull_requests": []}
SUITE = {
    "head_sha": SHA,
    "pull_requests": [
        {"number": number, "base": {"repo": {"id": number // 5 + 1}}} for number in (3, 4, 5)
    ],
}
SETTINGS_REQUEST = "check-settings/service"


def route_delivery(name, **payload):
    event, _, action = name.partition(".")
    return ROUTER(
        event, json.dumps(COMMON | ({"action": action} if action else {}) | payload).encode()
    )


@pytest.mark.parametrize(
    ("name", "payload", "expected"),
    [
        ("issues.opened", {"issue": ISSUE | STOP_COMMENT}, "stop/command"),
        ("issues.opened", {"issue": ISSUE}, ""),
        ("issues.opened", {"issue": ISSUE | STOP_COMMENT, "changes": {"old_issue": {}}}, ""),
        ("issues.edited", {"issue": ISSUE | STOP_COMMENT}, ""),
        ("issues.labeled", {"issue": ISSUE, "label": LABEL}, ""),
        ("issue_comment.created", {"issue": ISSUE, "comment": STOP_COMMENT}, "stop/command"),
        (
            "issue_comment.created",
            {"issue": ISSUE, "comment": STOP_COMMENT, "installation": None},
            "",
        ),
        ("issue_comment.edited", {"issue": ISSUE, "comment": STOP_COMMENT}, ""),
        (
            "pull_request_review.submitted",
            {"pull_request": PULL, "review": STOP_COMMENT},
            "stop/command",
        ),
        (
            "pull_request_review.submitted",
            {"pull_request": PULL, "review": {"id": 9, "body": None}},
            "",
        ),
        ("pull_request.opened", {"pull_request": LABELLED_PULL}, f"{SETTINGS_REQUEST} review/auto"),
        (
            "pull_request.opened",
            {"pull_request": PULL | {"body": "/janitor review"}},
            f"review/command {SETTINGS_REQUEST}",
        ),
        (
            "pull_request.reopened",
            {"pull_request": PULL | STOP_COMMENT},
            f"{SETTINGS_REQUEST} review/auto",
        ),
        (
            "pull_request.synchronize",
            {"pull_request": LABELLED_PULL},
            f"{SETTINGS_REQUEST} review/push",
        ),
        ("pull_request.ready_for_review", {"pull_request": LABELLED_PULL}, "review/push"),
        (
            "pull_request.edited",
            {"pull_request": PULL, "changes": {"base": {}}},
            f"{SETTINGS_REQUEST} review/auto",
        ),
        (
            "pull_request.edited",
            {"pull_request": PULL | STOP_COMMENT, "changes": {"body": {}}},
            "review/auto",
        ),
        (
            "pull_request.edited",
            {"pull_request": LABELLED_PULL, "changes": {"title": {}}},
            "review/push",
        ),
        ("pull_request.edited", {"pull_request": LABELLED_PULL, "changes": {}}, ""),
        ("pull_request.labeled", {"pull_request": PULL, "label": LABEL}, "review/label"),
        (
            "pull_request.labeled",
            {"pull_request": LABELLED_PULL, "label": {"name": "bug"}},
            "review/auto",
        ),
        ("pull_request.unlabeled", {"pull_request": PULL, "label": LABEL}, "review/auto"),
        ("check_run.rerequested", {"check_run": CHECK_RUN}, "review/button"),
        ("check_run.rerequested", {"check_run": CHECK_RUN | {"name": "ci"}}, ""),
        ("check_run.rerequested", {"check_run": CHECK_RUN | {"external_id": ""}}, ""),
        (
            "check_run.requested_action",
            {"check_run": CHECK_RUN, "requested_action": {"identifier": "stop"}},
            "stop/button",
        ),
        (
            "check_run.requested_action",
            {"check_run": CHECK_RUN, "requested_action": {"identifier": "gone"}},
            "",
        ),
        ("check_suite.rerequested", {"check_suite": SUITE}, "review/button review/button"),
        ("push", {"ref": "refs/heads/main"}, "refresh/service"),
        ("push", {"ref": "refs/tags/main"}, ""),
        ("something_new.happened", {"installation": 5}, ""),
    ],
)
def test_router_returns_requests_for_delivery(name, payload, expected):
    routing = route_delivery(name, **payload)
    assert [
        f"{request.command}/{request.origin}" for request in routing.requests
    ] == expected.split()
    assert bool(routing.reason) != bool(expected)


def test_router_includes_command_location_and_subject():
    comment = {"id": 9, "node_id": "n", "in_reply_to_id": 8, "created_at": "2029-01-01T00:00:00Z"}
    comment["body"] = "/janitor review --full locks"
    [request] = route_delivery(
        "pull_request_review_comment.created", pull_request=PULL, comment=comment
    ).requests
    assert (request.text, request.options, request.at.year) == ("locks", {"full": True}, 2029)
    assert request.post == CommandLocation(kind="review_comment", id=9, node_id="n", thread=8)
    assert request.subject == Subject(
        kind="pull", number=3, title="Title", author=Actor(login="ghost"), head_sha=SHA
    )
    assert (request.installation_id, request.repository.full_name) == (7, "acme/widgets")


def test_router_finds_fork_pull_for_button():
    [request] = route_delivery("check_run.rerequested", check_run=CHECK_RUN).requests
    assert (request.subject, request.at) == (Subject(kind="pull", number=3, head_sha=SHA), NOW)


@pytest.mark.parametrize(
    ("sender", "author", "expected"),
    [
        (None, None, Actor(login="ghost")),
        ({"login": "maintainer"}, {"login": "outsider"}, Actor(login="outsider")),
        (
            {"login": "mirror[bot]", "type": "Bot"},
            {"login": "maintainer"},
            Actor(login="mirror[bot]", is_bot=True),
        ),
    ],
)
def test_router_attributes_command_to_sender(sender, author, expected):
    issue = ISSUE | {"pull_request": {}}
    [request] = route_delivery(
        "issue_comment.created", issue=issue, comment=STOP_COMMENT | {"user": author}, sender=sender
    ).requests
    assert (request.sender, request.subject.kind, request.subject.head_sha) == (
        expected,
        "pull",
        None,
    )


@pytest.mark.parametrize(
    "name", ["installation.suspend", "installation_repositories.removed", "repository.renamed"]
)
def test_router_reloads_installation_on_change(name):
    assert route_delivery(name).requests == (InstallationChange(installation_id=7, owner="acme"),)


@pytest.mark.parametrize("event", ["issues", "ping"])
@pytest.mark.parametrize(
    "body", [b"", b"[]", b"null", b"{", b"\xff", pytest.param(b'{"a":' * 100_000, id="deep")]
)
def test_router_rejects_non_object_body(event, body):
    with pytest.raises(MalformedDeliveryError):
        ROUTER(event, body)


@pytest.mark.parametrize(
    "payload",
    [
        {},
        {"pull_request": ISSUE},
        {"pull_request": PULL | {"number": "3"}},
        {"pull_request": PULL | {"head": {"sha": "--x"}}},
    ],
)
def test_router_rejects_payload_with_invalid_fields(payload):
    with pytest.raises(MalformedDeliveryError):
        route_delivery("pull_request.opened", **payload)
