import json

import pytest
import typer
from typer.testing import CliRunner

from app.cli import explain
from app.core.app_definition import AppDefinition
from app.core.errors import JanitorError
from handlers import WebhookRouter
from tests.support.sample_bots import SAMPLE_REGISTRY


@pytest.fixture
def run_explain(tmp_path):
    cli = typer.Typer()
    explain.register(cli, AppDefinition(SAMPLE_REGISTRY, WebhookRouter(SAMPLE_REGISTRY)))

    def invoke(event, payload, *flags):
        (tmp_path / "payload").write_text(json.dumps(payload), encoding="utf-8-sig")
        return (
            CliRunner()
            .invoke(cli, [event, str(tmp_path / "payload"), *flags], catch_exceptions=False)
            .stdout
        )

    return invoke


def build_comment_payload(body, **extra_fields):
    return {"action": "created", "issue": {}, "comment": {"body": body}, **extra_fields}


def test_explain_job_shows_effective_options(run_explain):
    payload = build_comment_payload("/janitor refactor tidy --cycles 2")
    options = {"cycles": 2, "review": 5, "runner_mode": "paired", "guidance": "tidy"}
    jobs = [{"bot": "refactor", "command": "refactor", "options": options}]
    assert json.loads(run_explain("issue_comment", payload, "--json")) == {
        "jobs": jobs,
        "replies": [],
        "housekeeping": [],
    }
    assert "  cycles: 2\n" in run_explain("issue_comment", payload)


@pytest.mark.parametrize(
    ("event", "payload", "reason", "replies", "housekeeping"),
    [
        ("issue_comment", build_comment_payload("hello"), "no request for Janitor", 0, []),
        ("issue_comment", build_comment_payload("/janitor refactr"), "not understood", 1, []),
        (
            "issue_comment",
            build_comment_payload("/janitor stop", sender={"login": "x[bot]"}),
            "is a bot",
            0,
            [],
        ),
        (
            "pull_request",
            {"action": "opened", "pull_request": {}},
            "`review.auto` is off",
            0,
            ["check-settings"],
        ),
        ("installation", {"action": "created"}, "maintenance", 0, ["read-installation"]),
        ("star", {}, "does not act", 0, []),
    ],
)
def test_explain_without_job_gives_reason(
    run_explain, event, payload, reason, replies, housekeeping
):
    result = json.loads(run_explain(event, payload, "--json"))
    assert (result["jobs"], len(result["replies"]), result["housekeeping"]) == (
        [],
        replies,
        housekeeping,
    )
    assert reason in result["reason"]


@pytest.mark.parametrize("payload", [[], {"action": "created"}])
def test_explain_invalid_payload_raises_error(run_explain, payload):
    with pytest.raises(JanitorError, match="is not a payload of `issue_comment`"):
        run_explain("issue_comment", payload)
