"""A custom ACP agent that the operator configures with `command`."""

import json
from pathlib import Path

import pytest
from pydantic import BaseModel

from app.agents.acp import AcpDriver
from app.agents.programs.launch import LaunchSpec
from app.agents.session import AgentError

AGENT = Path(__file__).with_name("plain_agent.py")
CUSTOM = {
    "command": ["/usr/bin/env", "python3", str(AGENT), "{url}", "{model}"],
    "api": "chat",
    "mounts": [AGENT],
}


class Verdict(BaseModel):
    done: bool


async def test_acp_agent_without_resume_receives_history(testbed, model):
    from acp import schema  # This import is slow.

    model.respond_once("# Plan", 'The plan is to wait.\n{"done": false}')
    model.respond_once("# Work", {"done": True})

    async with testbed.open_session(**CUSTOM) as session:
        assert not (await session.run_turn("# Plan", Verdict)).done
        assert (await session.run_turn("# Work", Verdict)).done

    assert "The plan is to wait." in json.dumps(model.turns[1].request)
    request_models = {
        "initialize": schema.InitializeRequest,
        "session/new": schema.NewSessionRequest,
        "session/prompt": schema.PromptRequest,
    }
    calls = [
        json.loads(line) for line in (testbed.tree / "requests.jsonl").read_text().splitlines()
    ]
    assert [call["method"] for call in calls] == [*request_models, *request_models]
    for call in calls:
        request_models[call["method"]].model_validate(call["params"])


@pytest.mark.parametrize(
    ("trigger", "expected_error"), [("exit", "process exited"), ("truncated", "max_tokens")]
)
async def test_acp_unfinished_turn_with_valid_answer_fails(testbed, model, trigger, expected_error):
    model.respond_once("# Work", trigger, {"done": True})

    async with testbed.open_session(**CUSTOM) as session:
        with pytest.raises(AgentError, match=expected_error):
            await session.run_turn("# Work", Verdict)


@pytest.mark.parametrize(
    ("kinds", "outcome"),
    [
        (
            ["reject_once", "allow_always", "allow_once"],
            {"outcome": "selected", "optionId": "allow_once"},
        ),
        (["reject_once"], {"outcome": "cancelled"}),
    ],
)
def test_acp_permission_request_gets_fixed_response(kinds, outcome):
    request = {"options": [{"kind": kind, "optionId": kind} for kind in kinds]}
    assert AcpDriver(print, LaunchSpec(())).handle_message(
        "session/request_permission", request
    ) == {"outcome": outcome}
