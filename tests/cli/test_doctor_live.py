import json
import os
import pty
import re
import signal

import pytest

from app.demo.github import SimulatedGitHub
from app.demo.model import Hang, ReportUsage, ReturnHttpStatus
from app.domain.usage import TokenUsage
from tests.support.openapi import find_openapi_violations
from tests.support.scripts.doctor import (
    PROBE_HEADING,
    READ_PROBE_FILE,
    answer_with_tool_output,
    build_app_variables,
    script_probe_turn,
)

pytest_plugins = ["tests.support.terminal"]

FILES = {"README.md": "Scratch\n"}


async def run_live_doctor(shell, *arguments, **variables):
    result = await shell.run("doctor", "--live", "--json", *arguments, **variables)
    return {check["name"]: check for check in json.loads(result.out)["checks"]}


async def test_live_doctor_passes_against_simulator_and_leaves_default_branch(shell):
    script_probe_turn(shell.model)
    async with SimulatedGitHub(observer=find_openapi_violations) as github:
        repo = await github.create_repository("acme/scratch", FILES)
        branches = dict(repo.branches)

        result = await shell.run(
            *("doctor", "--live", "--repository", "Acme/Scratch", "--yes"),
            **build_app_variables(github) | {"JANITOR_WEBHOOK_SECRET": None},
        )

        assert (repo.branches, repo.releases, repo.tags) == (branches, [], {})
    assert result.code == 0, result
    assert re.search(r"\n\d+ passed, 0 failed, 1 unknown\.\n$", result.out)
    assert re.search(r"(?m)^unknown +write limits +Not tested", result.out)
    [pull] = repo.pulls
    assert pull.merged
    assert pull.base.startswith("janitor/doctor-")
    assert {write.operation for write in github.writes} >= {
        "git/create-ref",
        "pulls/create",
        "checks/create",
        "pulls/create-review",
        "graphql",
        "pulls/merge",
        "repos/create-release",
    }
    assert any(write.is_git for write in github.writes)


async def test_live_doctor_reports_each_profile(shell):
    def answer_by_model(turn):
        if turn.model == "guesser":
            return {"content": "probe"}
        if turn.model == "broke":
            message = f"No credit for {shell.model.key}"
            return ReturnHttpStatus(429, {"code": "insufficient_quota", "message": message})
        usage = ReportUsage(TokenUsage(input=1000, cached=500, output=100))
        return [usage, READ_PROBE_FILE, usage, answer_with_tool_output]

    shell.model.respond_always(PROBE_HEADING, answer_by_model)
    config = shell.write_config(
        agents={
            "default": {"effort": "high", "prices": {"input": 10, "cached": 2, "output": 40}},
            "guesser": {"model": "guesser"},
            "broke": {"model": "broke"},
        }
    )

    checks = await run_live_doctor(shell, *config)

    assert checks["model turn"]["status"] == "passed"
    assert checks["model turn"]["detail"].endswith(
        "Model `scripted`, effort `high`: 2,000 input, 1,000 cached and 200 output tokens; "
        "cost 0.03."
    )
    assert checks["model turn (guesser)"]["status"] == "failed"
    assert "had to read with a tool" in checks["model turn (guesser)"]["detail"]
    assert "out of credit" in checks["model turn (broke)"]["detail"]
    assert "No tokens were counted" in checks["model turn (broke)"]["detail"]
    assert shell.model.key not in json.dumps(checks)


async def test_live_doctor_with_unresponsive_model_times_out(shell):
    shell.model.respond_always(PROBE_HEADING, Hang())

    checks = await run_live_doctor(shell, "--timeout", "1")

    assert "did not finish within 1 seconds" in checks["model turn"]["detail"]


@pytest.mark.parametrize(
    ("stop_signal", "expected_code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)]
)
async def test_live_doctor_confirmed_then_interrupted_cleans_up(shell, stop_signal, expected_code):
    async def interrupt_doctor():
        running.process.send_signal(stop_signal)
        await running.process.stderr.readuntil(b"Cleaning up")
        running.process.send_signal(signal.SIGTERM)  # As `timeout` sends to the process group.

    script_probe_turn(shell.model)
    pty_master, pty_slave = pty.openpty()
    async with SimulatedGitHub() as github:
        repo = await github.create_repository("acme/scratch", FILES)
        # GitHub creates the pull request only after the command has begun to clean up.
        github.faults.intercept("pulls/create", interrupt_doctor)
        os.write(pty_master, b"acme/scratch\n")
        running = await shell.start(
            *("doctor", "--live", "--repository", "acme/scratch"),
            stdin=pty_slave,
            **build_app_variables(github),
        )
        await running.process.wait()
        result = await running.wait_for_exit()

        assert list(repo.branches) == ["main"]
    os.close(pty_master)
    os.close(pty_slave)
    assert result.code == expected_code, result
    assert [pull.state for pull in repo.pulls] == ["closed"]
    assert re.search(r"(?m)^passed +cleanup", result.out)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("--live --repository acme/scratch", "Add `--yes`"),
        ("--live --repository scratch --yes", "`scratch`, which is not a repository's name"),
        ("--repository acme/scratch --yes", "need `--live`"),
    ],
)
async def test_live_doctor_with_invalid_flags_checks_nothing(shell, arguments, expected_message):
    result = await shell.run("doctor", *arguments.split())

    assert (result.code, result.out) == (2, "")
    assert expected_message in result.err
