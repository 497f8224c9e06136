"""Runs a real `janitor serve` process against the simulated GitHub and the scripted model."""

import asyncio
import ctypes
import json
import os
import signal
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from app.core.errors import JanitorError
from app.demo.github import SimulatedGitHub
from app.demo.model import ScriptedModel

MODEL_NAME = "scripted"
PR_SET_PDEATHSIG = 1  # The `prctl` option that stops the service if its parent is killed.
PROCESS_TIMEOUT_SECONDS = 60  # For startup and for shutdown.


async def _spawn_process(
    arguments: Sequence[str], variables: Mapping[str, str], log: IO[bytes]
) -> asyncio.subprocess.Process:
    return await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "app.main", *arguments),
        env=variables,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=log,
        # Only the parent receives Ctrl+C. It then stops the service gracefully.
        start_new_session=True,
        preexec_fn=partial(ctypes.CDLL(None).prctl, PR_SET_PDEATHSIG, signal.SIGTERM.value),
    )


class JanitorProcess:
    """A `janitor` process that can be restarted on the same state directory."""

    def __init__(self, state: Path, log: Path, variables: dict[str, str]) -> None:
        self.state = state
        self.log = log
        self.variables = variables
        self.spawn = _spawn_process
        self.process: asyncio.subprocess.Process | None = None

    async def _launch(self, *arguments: str) -> None:
        with self.log.open("ab") as log:
            self.process = await self.spawn(
                arguments, {**self.variables, "JANITOR_STATE_DIR": str(self.state)}, log
            )

    async def _read_last_word(self) -> str:
        assert self.process
        assert self.process.stdout
        line = await asyncio.wait_for(self.process.stdout.readline(), PROCESS_TIMEOUT_SECONDS)
        if not line:
            await self.process.wait()
            raise JanitorError("The service did not start.", self.log.read_text()[-2000:])
        return line.decode().split()[-1]

    async def stop(self, how: signal.Signals = signal.SIGTERM) -> int | None:
        """Signal the process, wait for it and return its exit code, or None if it never started."""
        if self.process is None:
            return None
        if self.process.returncode is None:
            self.process.send_signal(how)
        try:
            return await asyncio.wait_for(self.process.wait(), PROCESS_TIMEOUT_SECONDS)
        except TimeoutError:
            self.process.kill()
            raise


class WorkerProcess(JanitorProcess):
    name = ""  # The name of the worker's first lease.

    async def start(self) -> None:
        await self._launch("worker")
        self.name = await self._read_last_word()


class ServiceProcess(JanitorProcess):
    def __init__(
        self,
        github: SimulatedGitHub,
        model: ScriptedModel,
        directory: Path,
        config: Mapping[str, Any] | None = None,
        variables: Mapping[str, str] | None = None,
        *,
        database_url: str | None = None,
        workers: int | None = None,
    ) -> None:
        """If `workers` is set, even to 0, the service runs no jobs. All processes share a log."""
        state = directory / "state"
        # The service inherits only PATH, which it needs to find git.
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(directory),
            "JANITOR_STATE_DIR": str(state),
            "JANITOR_APP_ID": str(github.app.id),
            "JANITOR_PRIVATE_KEY": github.private_key,
            "JANITOR_WEBHOOK_SECRET": github.webhooks.secret,
            "JANITOR_GITHUB_API_URL": github.api_url,
            "JANITOR_MODEL": MODEL_NAME,
            "JANITOR_MODEL_URL": model.url,
            "JANITOR_MODEL_KEY": model.key or "",
            **({"JANITOR_DATABASE_URL": database_url} if database_url else {}),
            **(variables or {}),
        }
        super().__init__(state, directory / "service.log", environment)
        self.github = github
        self.model = model
        self.config = dict(config or {})
        self.workers = [
            WorkerProcess(directory / f"worker-{number}", self.log, environment)
            for number in range(workers or 0)
        ]
        self.runs_jobs = workers is None
        self.url = ""
        self.key = ""
        self._directory = directory

    async def start(self) -> None:
        """Start `janitor serve`. The processes in `workers` are started separately."""
        config_path = self._directory / "config.json"
        config_path.write_text(json.dumps(self.config))
        arguments = ["serve", "--port", "0", "--config", str(config_path)]
        if not self.runs_jobs:
            arguments.append("--no-worker")
        await self._launch(*arguments)
        self.url = await self._read_last_word()
        dashboard_url = await self._read_last_word()
        self.key = dashboard_url.partition("?key=")[2]
        if self.variables["JANITOR_APP_ID"]:  # Otherwise /setup creates the App and its webhook.
            self.github.webhooks.url = f"{self.url}/webhook"

    @property
    def dashboard_url(self) -> str:
        return f"{self.url}/?key={self.key}"

    @asynccontextmanager
    async def running(self) -> AsyncIterator[ServiceProcess]:
        try:
            await self.start()
            await asyncio.gather(*(worker.start() for worker in self.workers))
            yield self
        finally:
            await asyncio.gather(self.stop(), *(worker.stop() for worker in self.workers))
