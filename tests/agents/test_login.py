"""Real Codex refreshes a dummy login against a token server on loopback."""

import asyncio
import importlib.metadata
import os
import sys

import pytest
import typer
from pydantic import BaseModel
from typer.testing import CliRunner

from app.agents.login import create_service_login, create_user_login
from app.agents.programs import codex as codex_setup
from app.agents.session import ModelAuthError
from app.cli import auth
from app.demo.server import serve_on_loopback
from tests.support.chatgpt import FakeChatGptServer


class Verdict(BaseModel):
    done: bool


@pytest.fixture
async def chatgpt(testbed, model):
    server = FakeChatGptServer(model)
    async with serve_on_loopback(server) as server.url:
        testbed.variables = {
            "CODEX_REFRESH_TOKEN_URL_OVERRIDE": f"{server.url}/oauth/token",
            "CODEX_REVOKE_TOKEN_URL_OVERRIDE": f"{server.url}/oauth/revoke",
            # Any other request from Codex also goes to this server.
            "HTTPS_PROXY": server.url,
        }
        model.respond_always("# Work", {"done": True})
        yield server


@pytest.fixture
def login(testbed, chatgpt):
    return create_service_login(testbed.state, testbed.variables)


async def run_session(testbed, **options):
    async with testbed.open_session(**options) as session:
        return (await session.run_turn("# Work", Verdict)).done


async def test_expired_login_is_refreshed_once_across_processes(testbed, chatgpt, login):
    chatgpt.log_in(login.home, lifetime=-10)
    program = (
        "import asyncio, os, pathlib, sys; from app.agents.login import create_service_login;"
        "login = create_service_login(pathlib.Path(sys.argv[1]), os.environ); print('ready', "
        "flush=True); input();"
        "print(asyncio.run(login.get_auth()).secret)"
    )
    other_process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", program, testbed.state, env=testbed.variables, stdin=-1, stdout=-1
    )
    await other_process.stdout.readline()

    first, second, (printed, _) = await asyncio.gather(
        run_session(testbed), run_session(testbed), other_process.communicate(b"\n")
    )

    assert first
    assert second
    assert printed.decode().strip() == chatgpt.model.key
    assert chatgpt.paths.count("/oauth/token") == chatgpt.generation - 1 == 1
    assert {headers["chatgpt-account-id"] for headers in chatgpt.inference_headers} == {"acme"}
    assert {headers["version"] for headers in chatgpt.inference_headers} == {
        importlib.metadata.version("openai-codex-cli-bin")
    }
    assert {chatgpt.model.key, "refresh-2"} <= set(testbed.create_launcher().list_secrets())


async def test_login_rejected_before_expiry_is_refreshed(testbed, chatgpt, login):
    chatgpt.log_in(login.home)
    chatgpt.model.key = "revoked"

    assert await run_session(testbed)
    assert chatgpt.paths.count("/oauth/token") == 1


async def test_login_with_failed_refresh_names_remedy(testbed, chatgpt, login):
    chatgpt.log_in(login.home, lifetime=-10)
    chatgpt.issue_tokens()

    with pytest.raises(ModelAuthError, match="janitor auth login"):
        await run_session(testbed)


async def test_user_login_is_used_only_in_local_runs(testbed, chatgpt, tmp_path):
    testbed.variables["HOME"] = str(tmp_path)
    chatgpt.log_in(create_user_login(testbed.variables).home)

    assert await run_session(testbed, local=True)
    with pytest.raises(ModelAuthError, match="no API key"):
        await run_session(testbed)


async def test_auth_commands_complete_login_lifecycle(
    testbed, chatgpt, login, tmp_path, monkeypatch
):
    codex = tmp_path / "codex"  # Wraps the real binary, to select the fake login server.
    issuer = f'case "$*" in *" login"*) set -- "$@" --experimental_issuer {chatgpt.url};; esac'
    codex.write_text(f'#!/bin/sh\n{issuer}\nexec {codex_setup.find_binary()} "$@"\n')
    codex.chmod(0o755)
    monkeypatch.setattr(codex_setup, "find_binary", lambda: codex)
    cli = typer.Typer()
    auth.register(cli, app_definition=None)
    variables = dict.fromkeys(os.environ) | testbed.variables | {"HOME": str(tmp_path)}

    async def run_auth_command(*subcommand):
        arguments = ["auth", *subcommand, "--state-dir", str(testbed.state)]
        result = await asyncio.to_thread(CliRunner().invoke, cli, arguments, env=variables)
        return result.exit_code, result.output

    logged_in = (0, "Logged in to ChatGPT as maintainer@example.com (plus plan).\n")
    assert (
        await run_auth_command("login", "--device-auth")
        == await run_auth_command("status")
        == logged_in
    )
    assert (login.home / "auth.json").stat().st_mode & 0o077 == 0
    assert await run_auth_command("logout") == (0, "Logged out.\n")
    assert "/oauth/revoke" in chatgpt.paths
    assert await run_auth_command("status") == (
        1,
        "Not logged in. Run `janitor auth login`, or set JANITOR_MODEL_KEY.\n",
    )
