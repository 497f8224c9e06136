import json

import pytest

from bots import REGISTRY
from handlers import WebhookRouter

REPOSITORY = {"id": 1, "name": "widgets", "owner": {"login": "acme"}, "default_branch": "main"}
RUN = {"head_sha": "abc", "name": "test"}


@pytest.mark.parametrize(
    ("event", "payload", "branches"),
    [
        (
            "check_run",
            {"check_run": RUN | {"check_suite": {"head_branch": "janitor/x"}}},
            ["janitor/x"],
        ),
        ("check_run", {"check_run": RUN | {"check_suite": {"head_branch": "main"}}}, []),
        (
            "check_suite",
            {"check_suite": {"head_sha": "abc", "head_branch": "janitor/x"}},
            ["janitor/x"],
        ),
        ("check_suite", {"check_suite": {"head_sha": "abc", "head_branch": None}}, []),
        (
            "status",
            {"state": "error", "branches": [{"name": "main"}, {"name": "janitor/x"}]},
            ["janitor/x"],
        ),
        ("status", {"state": "pending", "branches": [{"name": "janitor/x"}]}, []),
        ("status", {"state": "success", "branches": []}, []),
    ],
)
def test_check_results_are_followed_only_on_own_branches(event, payload, branches):
    action = {} if event == "status" else {"action": "completed"}
    body = json.dumps({"installation": {"id": 1}, "repository": REPOSITORY, **action, **payload})
    requests = WebhookRouter(REGISTRY)(event, body.encode()).requests
    assert [request.text for request in requests if request.command == "follow-checks"] == branches
