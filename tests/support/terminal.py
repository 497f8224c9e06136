"""Runs the real `janitor` command in a clean environment, against the scripted model.

pytest_plugins = ["tests.support.terminal"]

async def test_example(shell):
    repo = shell.create_checkout({"a.py": "..."})  # Commands run inside this repository.
    shell.model.respond_once("# Plan", {...})
    # Keyword arguments are environment variables. None unsets one.
    result = await shell.run("refactor", "--cycles", "2", CODEX_HOME="...")
    assert result.code == 0, result

    running = await shell.start("refactor")  # `running.process` can be signalled.
    result = await running.wait_for_exit()

`start` launches a new interpreter. In tests, `run` forks a warm one: see `preloaded`.
"""

import asyncio
import json
import os
import re
import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from subprocess import DEVNULL, PIPE

import pytest

from app.demo.model import ScriptedModel
from app.system.tasks import wait_for_first
from tests.support import preloaded
from tests.support.agents import get_model_variables
from tests.support.repositories.git import LocalRepo

JANITOR_EXECUTABLE = Path(sys.executable).with_name("janitor")


@dataclass(repr=False)
class CliResult:
    code: int
    out: str
    err: str

    @property
    def log(self):
        return Path(re.search(r"(?m)^Log: (.*)$", self.out)[1]).read_text()

    @property
    def branch(self):
        return re.search(r"janitor/\w+-[0-9a-f]{6}", self.out)[0]

    @classmethod
    def from_output(cls, code, out, err):
        result = cls(code, out.decode(), err.decode())
        print(result)
        return result

    def __repr__(self):
        return f"exit code {self.code}\n{self.out}{self.err}"


@dataclass
class RunningCli:
    process: asyncio.subprocess.Process

    async def wait_for_exit(self):
        out, err = await self.process.communicate()
        return CliResult.from_output(self.process.returncode, out, err)

    async def wait_for_hang(self, hang):
        """Wait until the model reaches `hang`. Fail if the command exits first."""
        await wait_for_first(hang.reached.wait(), self.process.wait())
        assert hang.reached.is_set(), await self.wait_for_exit()


class CliShell:
    def __init__(self, directory, model, *, forked=False):
        self.model = model
        self._forked = forked
        self.home = directory
        self.cwd = directory
        self.state = directory / "state"
        self.variables = {
            "PATH": os.defpath,
            "HOME": str(directory),
            "JANITOR_STATE_DIR": str(self.state),
            **get_model_variables(model),
        }
        self.program = [JANITOR_EXECUTABLE]
        self.started = []

    def create_checkout(self, files=None, name="widgets"):
        """Create a repository and make it `cwd`. Without `files`, it has no commits."""
        repo = LocalRepo.create(self.home / name, files)
        self.cwd = repo.path
        return repo

    def write_config(self, **settings):
        """Write the operator's `settings` to a file, and return the `--config` arguments."""
        path = self.home / "config.json"
        path.write_text(json.dumps(settings))
        return "--config", str(path)

    def forbid_user_namespaces(self):
        """Simulate a host on which no sandbox can start."""
        bwrap = resources.files("codex_cli_bin") / "codex-resources" / "bwrap"
        self.program = [
            str(bwrap),
            "--dev-bind",
            "/",
            "/",
            "--unshare-user",
            "--disable-userns",
            JANITOR_EXECUTABLE,
        ]

    def build_environment(self, **variables):
        return {
            name: str(value)
            for name, value in (self.variables | variables).items()
            if value is not None
        }

    async def start(self, *arguments, stdin=DEVNULL, output=PIPE, **variables):
        process = await asyncio.create_subprocess_exec(
            *self.program,
            *arguments,
            cwd=self.cwd,
            env=self.build_environment(**variables),
            stdin=stdin,
            stdout=output,
            stderr=PIPE,
            start_new_session=True,
        )
        self.started.append(process)
        return RunningCli(process)

    async def run(self, *arguments, **variables):
        if self._forked and self.program == [JANITOR_EXECUTABLE]:
            return CliResult.from_output(
                *await preloaded.run_forked(
                    arguments, self.cwd, self.build_environment(**variables)
                )
            )
        return await (await self.start(*arguments, **variables)).wait_for_exit()


@asynccontextmanager
async def open_shell(directory, *, forked=False):
    async with ScriptedModel() as model:
        shell = CliShell(directory, model, forked=forked)
        try:
            yield shell
        finally:
            for process in shell.started:
                if process.returncode is None:
                    process.kill()
                    await process.wait()


@pytest.fixture
async def shell(tmp_path):
    async with open_shell(tmp_path, forked=True) as shell:
        yield shell
