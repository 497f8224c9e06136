import asyncio
import json
import re
import shlex
import time
from pathlib import Path

import psutil
import pytest
from pydantic import BaseModel

from app.agents.codex import UNATTENDED_ANSWER, CodexDriver
from app.agents.programs import codex
from app.agents.programs.launch import GATEWAY_URL
from app.agents.prompt_files import PROMPTS_MOUNT
from app.agents.session import (
    AgentError,
    AgentInterruptedError,
    ModelAuthError,
    ModelConfigurationError,
)
from app.core.errors import BudgetExceededError, JanitorError
from app.demo.model import (
    CallTool,
    DropStream,
    Hang,
    RefusePrompt,
    ReportUsage,
    ReturnHttpStatus,
    RunShell,
    SendCommentary,
    SendMessage,
    SendStreamError,
)
from app.demo.model.request_parsers import parse_responses_request
from app.domain.usage import TokenUsage


class Verdict(BaseModel):
    done: bool


DONE = {"done": True}
KILL_CODEX = (
    "kill -9 $(grep -lx codex /proc/*/comm | cut -d/ -f3)"  # Runs in the sandbox's PID namespace.
)


def find_processes(marker):
    return [
        process
        for process in psutil.process_iter(["cmdline"])
        if marker in (process.info["cmdline"] or ())
    ]


def create_detached_command():
    """Return a command that outlives its shell, and the unique argument that identifies it."""
    seconds = f"600.{time.monotonic_ns()}"
    return RunShell(f"setsid nohup sleep {seconds} >/dev/null 2>&1 & sleep 0.2"), seconds


@pytest.mark.parametrize(
    ("name", "call"), [("scripted", "function_call"), (None, "custom_tool_call")]
)
async def test_codex_runs_commands_with_either_tool_type(testbed, model, name, call):
    del testbed.variables["JANITOR_MODEL"]
    model.respond_once("# Work", RunShell("echo one"), RunShell("pwd"), DONE)

    async with testbed.open_session(model=name, effort="high", strict_schema=True) as session:
        await session.run_turn("# Work", Verdict)

    [turn] = model.turns
    assert turn.outputs == ["one\n", "/repo\n"]
    assert call in [item["type"] for item in turn.request["input"]]
    assert turn.request["reasoning"]["effort"] == "high"
    assert turn.request["text"]["format"]["strict"]


async def test_concurrent_sessions_share_no_state(testbed, model):
    model.respond_always(
        "# Work",
        lambda turn: RunShell(f"echo {turn.prompt[-1]}"),
        lambda turn: {"done": "0" in turn.outputs[0]},
    )

    async def run_session(number):
        async with testbed.open_session() as session:
            return (await session.run_turn(f"# Work on task-{number}", Verdict)).done

    assert await asyncio.gather(*map(run_session, range(3))) == [True, False, False]
    assert await run_session(3) is False  # This session starts from the database templates.
    assert [set(re.findall(r"task-\d", json.dumps(turn.request))) for turn in model.turns] == [
        {turn.prompt[-6:]} for turn in model.turns
    ]
    templates = list((testbed.state / "agents" / "blanks").glob("*/*"))
    assert templates
    assert not any(b"task-" in database.read_bytes() for database in templates)


@pytest.mark.parametrize("answer", ["I fixed everything.", '{"done": "perhaps"}'])
async def test_turn_with_invalid_answer_gets_one_correction(testbed, model, answer):
    model.respond_always("#", SendMessage(answer))

    async with testbed.open_session() as session:
        with pytest.raises(AgentError, match="not valid, even after a correction"):
            await session.run_turn("# Work", Verdict)

    assert model.headings == ["# Work", "# Correct your answer"]


async def test_turn_with_non_strict_result_puts_schema_in_prompt(testbed, model):
    class Files(BaseModel):
        files: dict[str, str]

    model.respond_once("# Work", {"files": {"a.py": "x"}})

    async with testbed.open_session(strict_schema=True) as session:
        assert await session.run_turn("# Work", Files) == Files(files={"a.py": "x"})

    assert "JSON Schema" in json.dumps(model.turns[0].request["input"][-1])


async def test_codex_request_to_third_party_server_has_expected_tools_schema_and_effort(
    testbed, model
):
    del testbed.variables["JANITOR_MODEL"]
    model.respond_once("# Work", DONE)

    async with testbed.open_session(default_effort="high") as session:
        await session.run_turn("# Work", Verdict)

    request = model.turns[0].request
    assert "format" not in request["text"]
    assert "JSON Schema" in json.dumps(request["input"][-1])
    assert "Network access is enabled" not in json.dumps(request)
    assert parse_responses_request(request).tools == {"exec", "wait"}
    assert (request["reasoning"]["effort"], request["reasoning"]["summary"]) == ("high", "auto")
    assert (testbed.meter.cost.model, testbed.meter.cost.effort) == (request["model"], "high")
    assert testbed.meter.cost.money > 0


async def test_turn_without_model_on_rejecting_server_says_to_set_one(testbed, model):
    del testbed.variables["JANITOR_MODEL"]
    model.respond_once("# Work", ReturnHttpStatus(400, {"message": "Cannot determine item type."}))

    async with testbed.open_session() as session:
        with pytest.raises(ModelConfigurationError, match=r"item type.*Set `model`"):
            await session.run_turn("# Work", Verdict)


async def test_turn_with_denied_reasoning_summary_continues_without_it(testbed, model):
    denial = {"message": "Your organization must be verified to generate reasoning summaries."}
    model.respond_once("# Work", ReturnHttpStatus(400, denial), DONE)

    async with testbed.open_session(retries=1) as session:
        await session.run_turn("# Work", Verdict)

    assert "summary" not in model.turns[0].request["reasoning"]


async def test_turn_that_fills_context_window_is_compacted_and_can_reread_task(testbed, model):
    prompt = "# Work\n\n" + "Some long context.\n" * 5000 + "The last requirement."
    model.respond_always(
        "",
        ReportUsage(TokenUsage(input=31_000)),
        RunShell("true"),
        RunShell(f"tail -n 1 {PROMPTS_MOUNT}/1.md"),
        DONE,
    )

    async with testbed.open_session(context_window=32_000) as session:
        await session.run_turn(prompt, Verdict)

    [turn] = model.turns
    assert len(turn.prompt) < 65_000
    assert f"read the rest of it in {PROMPTS_MOUNT}/1.md" in turn.prompt
    assert len(model.auxiliary_requests) == 1  # The request for a summary.
    assert "read that file again" in json.dumps(turn.request)
    assert turn.outputs[-1] == "The last requirement."


async def test_turn_end_kills_detached_processes(testbed, model):
    command, marker = create_detached_command()
    model.respond_once("# Work", command, lambda turn: {"done": bool(find_processes(marker))})

    async with testbed.open_session() as session:
        assert (await session.run_turn("# Work", Verdict)).done
        assert not find_processes(marker)


async def test_cancelled_turn_kills_agent_and_keeps_session_usable(testbed, model):
    command, marker = create_detached_command()
    model.respond_once("# Work", command, hang := Hang())
    model.respond_once("# Again", DONE)

    async with testbed.open_session() as session:
        turn = asyncio.create_task(session.run_turn("# Work", Verdict))
        await hang.reached.wait()
        assert find_processes(marker)
        turn.cancel()
        await asyncio.wait([turn])
        assert turn.cancelled()
        assert not find_processes(marker)
        assert testbed.meter.spent.estimated > 0
        assert (await session.run_turn("# Again", Verdict)).done


@pytest.mark.parametrize(
    ("fault", "notice"),
    [
        ([ReturnHttpStatus(503)] * 2, "HTTP 503"),
        ([ReturnHttpStatus(429)] * 2, "HTTP 429"),
        ([DropStream()] * 2, "stream disconnected"),
        (Hang(), "no output for 5 seconds"),
        (RunShell(KILL_CODEX), "process exited"),
    ],
    ids=["overload", "rate limit", "dropped stream", "silence", "crash"],
)
async def test_turn_with_transient_error_is_retried_in_same_thread(testbed, model, fault, notice):
    model.respond_once("# Plan", SendMessage("The plan is to wait."), DONE)
    model.respond_once("# Work", fault, DONE)

    async with testbed.open_session(
        retries=2, silence=5 if isinstance(fault, Hang) else 900
    ) as session:
        await session.run_turn("# Plan", Verdict)
        assert (await session.run_turn("# Work", Verdict)).done

    assert notice in testbed.get_activity_text("notice")
    assert "The plan is to wait." in json.dumps(model.turns[-1].request)
    assert json.dumps(model.turns[-1].request).count('"# Work"') == 1
    if not isinstance(fault, list) or fault[0] != DropStream():
        assert testbed.meter.spent.estimated == 0


async def test_turn_that_progresses_between_failures_keeps_its_retries(testbed, model):
    failure = [SendStreamError()] * 2  # Codex retries a stream once itself.
    model.respond_once("# Work", failure, RunShell("true"), failure, DONE)

    async with testbed.open_session(retries=1) as session:
        assert (await session.run_turn("# Work", Verdict)).done

    assert testbed.get_activity_text("notice").count("rate limit") == 2
    assert testbed.meter.spent.tokens == 160


async def test_turn_fails_after_last_retry(testbed, model):
    model.respond_once("# Work", [ReturnHttpStatus(503, {"message": "Overloaded."})] * 9)

    async with testbed.open_session(retries=1) as session:
        with pytest.raises(AgentInterruptedError, match="HTTP 503: Overloaded"):
            await session.run_turn("# Work", Verdict)

    assert testbed.get_activity_text("notice").count("Trying again") == 1


async def test_rejected_key_is_not_retried_or_quoted(testbed, model):
    testbed.variables["JANITOR_MODEL_KEY"] = "a-wrong-dummy-key"

    async with testbed.open_session(retries=5) as session:
        with pytest.raises(ModelAuthError, match="Set JANITOR_MODEL_KEY") as raised:
            await session.run_turn("# Work", Verdict)

    assert "dummy" not in str(raised.value)
    assert testbed.activities == []


async def test_turn_stops_when_budget_is_exhausted(testbed, model):
    testbed.meter.limit = 1000
    model.respond_once(
        "# Work",
        RunShell("true"),
        ReportUsage(TokenUsage(input=5000)),
        RunShell("true"),
        RunShell("touch too-far"),
        DONE,
    )

    async with testbed.open_session() as session:
        for _ in range(2):
            with pytest.raises(BudgetExceededError):
                await session.run_turn("# Work", Verdict)

    assert [turn.requests for turn in model.turns] == [2]


async def test_agent_command_has_no_key_or_web_search(testbed, model):
    request = json.dumps({"model": "scripted", "input": "news", "tools": [{"type": "web_search"}]})
    script = (
        f"import sys, urllib.request as r; r.urlopen('{GATEWAY_URL}/v1/responses', "
        "sys.argv[1].encode())"
    )
    model.respond_once(
        "# Work",
        RunShell(
            "cat /proc/*/environ /proc/*/cmdline $CODEX_HOME/*.toml $CODEX_HOME/*.json | "
            "tr '\\0' ' '"
        ),
        RunShell(shlex.join(["python3", "-c", script, request])),
        DONE,
    )

    async with testbed.open_session() as session:
        await session.run_turn("# Work", Verdict)

    process_data, search = model.turns[0].outputs
    assert "CODEX_HOME=" in process_data
    assert model.key not in process_data
    assert "HTTP Error 400" in search


@pytest.mark.parametrize(
    ("method", "params", "answer"),
    [
        ("item/fileChange/requestApproval", {}, {"decision": "accept"}),
        (
            "item/tool/requestUserInput",
            {"questions": [{"id": "q"}]},
            {"answers": {"q": {"answers": [UNATTENDED_ANSWER]}}},
        ),
        ("mcpServer/elicitation/request", {}, {"action": "decline"}),
        ("something/new", {}, None),
    ],
)
def test_codex_request_gets_fixed_response(method, params, answer):
    assert CodexDriver(print, on_home_initialized=None).handle_message(method, params) == answer


async def test_local_run_uses_model_and_effort_from_user_config(testbed, model, tmp_path):
    del testbed.variables["JANITOR_MODEL"]
    testbed.variables["CODEX_HOME"] = str(tmp_path)
    settings = (
        'model = "usual"\nmodel_reasoning_effort = "low"\nprofile = "deep"\nprofiles.deep.model = '
        '"own"\n'
    )
    (tmp_path / "config.toml").write_text("\ufeff" + settings, newline="\r\n")
    model.respond_always("# Work", DONE)

    for options in ({"local": True}, {"local": True, "model": "flag"}, {"local": False}):
        async with testbed.open_session(**options) as session:
            await session.run_turn("# Work", Verdict)

    user_turn, flag_turn, service_turn = model.turns
    assert (user_turn.model, user_turn.request["reasoning"]["effort"], flag_turn.model) == (
        "own",
        "low",
        "flag",
    )
    assert service_turn.model not in ("own", "usual")


async def test_session_with_failing_codex_binary_reports_its_stderr(testbed, tmp_path):
    other = tmp_path / "other-codex"
    other.write_text("#!/bin/sh\necho 'This Codex is too old' >&2\n")
    other.chmod(0o755)

    with pytest.raises(AgentError, match="This Codex is too old"):
        async with testbed.open_session(codex_bin=other):
            pass


def test_find_binary_with_missing_path_names_it():
    with pytest.raises(JanitorError, match="no Codex program at /no/such/codex"):
        codex.find_binary(Path("/no/such/codex"))


@pytest.mark.parametrize(
    "actions",
    [
        [SendCommentary(json.dumps(DONE)), RunShell("true"), RefusePrompt()],
        [SendCommentary(json.dumps(DONE))],
        [DONE, CallTool("unknown_tool", {}), RefusePrompt()],
    ],
    ids=["empty reply", "commentary only", "unreported tool call"],
)
async def test_turn_without_final_answer_fails(testbed, model, actions):
    model.respond_once("# Work", *actions)

    async with testbed.open_session() as session:
        with pytest.raises(AgentError, match="did not finish"):
            await session.run_turn("# Work", Verdict)


async def test_turn_with_commentary_returns_final_answer(testbed, model):
    model.respond_once(
        "# Work",
        SendCommentary(json.dumps(DONE)),
        RunShell("true"),
        {"done": False},
        SendCommentary(json.dumps(DONE)),
    )

    async with testbed.open_session() as session:
        assert await session.run_turn("# Work", Verdict) == Verdict(done=False)
