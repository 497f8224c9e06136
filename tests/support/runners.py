"""Runs small Go, Rust, Java and Ruby projects with the tools from `scripts/runners.sh`."""

import fcntl
import os
import subprocess
from functools import cache
from pathlib import Path

from app.settings.sections.sandbox import SandboxSettings
from app.workspace.toolchains.host import find_toolchains
from tests.support.repositories.projects import ProjectFixture

ROOT = Path(__file__).parents[2]


@cache
def install_runners():
    """Return the prefix that has Go and Gradle. The other tools are the system's."""
    (ROOT / ".tools").mkdir(exist_ok=True)
    with (ROOT / ".tools/runners.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run(["sh", ROOT / "scripts/runners.sh"], check=True)
    return (ROOT / ".tools/runners").resolve()


async def create_runner_settings():
    prefix = install_runners()
    return SandboxSettings(toolchains=[prefix, *await find_toolchains(os.environ)])


async def run_project_tests(directory, files, sandbox, **settings):
    """Set up the project `files` and run its tests, with derived commands unless in `settings`."""
    async with ProjectFixture(directory, files, sandbox) as project:
        workspace = await project.create_workspace(**settings)
        await workspace.prepare(project.base, target_commit=project.base)
        return await workspace.run_tests(project.base)
