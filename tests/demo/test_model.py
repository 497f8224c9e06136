import asyncio
from contextlib import asynccontextmanager

import httpx
import pytest

from app.demo.model import Hang, ReturnHttpStatus, ScriptedModel
from app.demo.model.script import UnscriptedRequestError


@asynccontextmanager
async def start_model():
    async with (
        ScriptedModel() as model,
        httpx.AsyncClient(base_url=model.url, verify=False) as client,
    ):

        async def send_prompt(prompt, *, key=model.key, session="one", **fields):
            body = {"model": "m", "stream": True, "input": [{"role": "user", "content": prompt}]}
            headers = {"authorization": f"Bearer {key}", "x-janitor-session": session}
            return await client.post(
                "/v1/responses", json=body | {"tools": [{"name": "t"}]} | fields, headers=headers
            )

        yield model, send_prompt


async def test_script_uses_one_time_steps_first_and_in_order():
    async with start_model() as (model, send_prompt):
        model.respond_always("# Plan", "outranked")
        model.respond_always("# Plan", "usual")
        model.respond_once("# Plan", "first")
        model.respond_once("details", "second")
        model.respond_once("# Review", "a heading counts only at the start")

        for expected in ("first", "second", "usual", "usual"):
            assert expected in (await send_prompt("# Plan it\n\n# Review the details")).text
        assert model.unused_patterns == ["# Review"]
        model.reset()
        assert model.turns == model.unused_patterns == []


async def test_retry_after_http_error_continues_same_step():
    async with start_model() as (model, send_prompt):
        model.respond_once("# Plan", ReturnHttpStatus(503), "recovered")

        assert [(await send_prompt("# Plan")).status_code for _ in range(2)] == [503, 200]
        assert [turn.requests for turn in model.turns] == [2]


async def test_blocked_session_does_not_block_others():
    async with start_model() as (model, send_prompt):
        model.respond_once("# Plan", hang := Hang(), "slow")
        model.respond_once("# Plan", "quick")

        blocked_request = asyncio.create_task(send_prompt("# Plan"))
        assert (await model.wait_for_turn("# Plan")).session == "one"
        assert "quick" in (await send_prompt("# Plan", session="two")).text
        assert not blocked_request.done()
        hang.release()
        assert "slow" in (await blocked_request).text


async def test_invalid_request_starts_no_turn():
    invalid_format = {
        "format": {
            "strict": True,
            "schema": {"type": "object", "properties": {"a": {"type": "string"}}},
        }
    }
    async with start_model() as (model, send_prompt):
        assert (await send_prompt("# Plan", key="wrong")).status_code == 401
        assert "invalid_json_schema" in (await send_prompt("# Plan", text=invalid_format)).text
        assert model.turns == []


async def test_request_without_tools_is_recorded_as_auxiliary():
    async with start_model() as (model, send_prompt):
        assert (await send_prompt("# Plan", tools=[])).status_code == 200
        assert (len(model.turns), len(model.auxiliary_requests)) == (0, 1)


@pytest.mark.parametrize(
    ("prompt", "expected_error"),
    [
        ("# Other", UnscriptedRequestError),
        ("# Empty", UnscriptedRequestError),
        ("# Broken", ZeroDivisionError),
    ],
)
async def test_script_failure_is_raised_on_exit(prompt, expected_error):
    async def run_turn():
        async with start_model() as (model, send_prompt):
            model.respond_once("# Empty")
            model.respond_once("# Broken", lambda turn: 1 / 0)
            assert (await send_prompt(prompt)).status_code == 400

    with pytest.raises(expected_error):
        await run_turn()
