"""Starts PR-Agent and Probot, each in an environment of its own that names nothing but loopback."""

import asyncio
import os
import socket
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from starlette.responses import Response

from app.demo.server import serve_on_loopback

TOOLS = Path(__file__).parents[2] / ".tools"
PR_AGENT = TOOLS / "peers/pr-agent"
TIMEOUT_SECONDS = 120  # seconds, to start


@dataclass
class ServerProcess:
    name: str
    webhook: str
    process: psutil.Process

    @classmethod
    def from_service(cls, service):
        return cls("Janitor", f"{service.url}/webhook", psutil.Process(service.process.pid))

    def get_memory_megabytes(self):
        return (
            sum(
                process.memory_info().rss
                for process in (self.process, *self.process.children(recursive=True))
            )
            / 1e6
        )

    def get_cpu_seconds(self):
        """Those of the children that have ended are among them."""
        return sum(self.process.cpu_times()[:4])

    def pin_to_core(self, core):
        for thread in self.process.threads():
            os.sched_setaffinity(thread.id, {core})


def start_pr_agent(github, model, directory):
    """Start PR-Agent's GitHub App server as one process, with its defaults and a quiet log."""
    [encodings] = PR_AGENT.glob("lib/*/site-packages/litellm/litellm_core_utils/tokenizers")
    variables = {
        "GITHUB__APP_ID": str(github.app.id),
        "GITHUB__PRIVATE_KEY": github.private_key,
        "GITHUB__WEBHOOK_SECRET": github.webhooks.secret,
        "GITHUB__BASE_URL": github.api_url,
        "OPENAI__API_BASE": f"{model.url}/v1",
        "OPENAI__KEY": model.key,
        "CONFIG__LOG_LEVEL": "WARNING",
        # It would otherwise download these two.
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "TIKTOKEN_CACHE_DIR": str(encodings),
    }
    port = _find_free_port()
    server = (
        "-m",
        "uvicorn",
        "pr_agent.servers.github_app:app",
        "--no-access-log",
        "--host=127.0.0.1",
    )
    command = (PR_AGENT / "bin/python", *server, f"--port={port}")
    return _run_server("PR-Agent", command, variables, directory, port, "/api/v1/github_webhooks")


def start_probot(github, directory):
    port = _find_free_port()
    variables = {
        "APP_ID": str(github.app.id),
        "PRIVATE_KEY": github.private_key,
        "WEBHOOK_SECRET": github.webhooks.secret,
        "GITHUB_URL": github.api_url,
        "PORT": str(port),
        "NODE_ENV": "production",
        "NODE_PATH": str(TOOLS / "peers/probot/node_modules"),
    }
    command = (TOOLS / "node/bin/node", Path(__file__).with_name("probot.cjs"))
    return _run_server("Probot", command, variables, directory, port, "/api/github/webhooks")


@asynccontextmanager
async def _run_server(name, command, variables, directory, port, path):
    home = directory / name
    unexpected_paths = []
    home.mkdir()

    async def refuse(scope, receive, send):
        unexpected_paths.append(scope["path"])
        await Response(status_code=403)(scope, receive, send)

    async with serve_on_loopback(refuse) as proxy:
        proxy_variables = {
            "HTTP_PROXY": proxy,
            "HTTPS_PROXY": proxy,
            "NO_PROXY": "127.0.0.1",
            "NODE_USE_ENV_PROXY": "1",
        }
        with (home / "log").open("wb") as log:
            process = await asyncio.create_subprocess_exec(
                *command,
                cwd=home,
                env={"PATH": os.defpath, "HOME": str(home), **proxy_variables, **variables},
                stdin=asyncio.subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            await _wait_until_listening(process, port)
            yield ServerProcess(name, f"http://127.0.0.1:{port}{path}", psutil.Process(process.pid))
            assert not unexpected_paths, (
                f"{name} asked for more than the simulators: {unexpected_paths}"
            )
        except Exception as error:
            error.add_note(f"The end of {name}'s log:\n{(home / 'log').read_text()[-3000:]}")
            raise
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()


def _find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


async def _wait_until_listening(process, port):
    async with asyncio.timeout(TIMEOUT_SECONDS):
        while True:
            assert process.returncode is None, "it did not start"
            with suppress(ConnectionRefusedError):
                _, writer = await asyncio.open_connection("127.0.0.1", port)
                return writer.close()
            await asyncio.sleep(0.1)
