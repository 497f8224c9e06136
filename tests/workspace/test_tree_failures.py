"""A reinstallation, a killed sandbox or a lost helper process must not change what is read."""

import asyncio
import os
import signal

import pytest

from app.sandbox.overlay import probe
from app.sandbox.overlay.namespace import OverlayError
from app.sandbox.sandbox import Sandbox
from app.settings.sections.sandbox import SandboxSettings
from tests.support.repositories.projects import ProjectFixture


async def wait_until(condition):
    async with asyncio.timeout(60):
        while not condition():  # noqa: ASYNC110 - the state belongs to other processes
            await asyncio.sleep(0.005)


def list_names(directory):
    return {path.name for path in directory.iterdir()}


@pytest.mark.parametrize("overlays", [True, False], ids=["overlay", "copy"])
async def test_reinstall_keeps_deletion_of_committed_setup_output(tmp_path, overlays):
    files = {"Gemfile": "1", "node_modules/a": "1"}
    setup = "mkdir -p node_modules && cp Gemfile node_modules/a"
    async with ProjectFixture(tmp_path, files, SandboxSettings(overlays=overlays)) as project:
        workspace = await project.open_workspace(setup=setup)
        await project.run_shell(workspace, "echo 2 > Gemfile; rm -r node_modules")
        await workspace.create_snapshot()

        second_snapshot = await workspace.create_snapshot()

        assert list(await workspace.git.list_entries(second_snapshot)) == [b"Gemfile"]
        assert await project.run_shell(workspace, "cat node_modules/a") == "2"


async def test_reinstall_replaces_dependencies_in_renamed_directory(tmp_path):
    setup = "for d in */; do mkdir -p $d/node_modules && cp Gemfile $d/node_modules/a; done"
    async with ProjectFixture(tmp_path, {"Gemfile": "1", "web/index": ""}) as project:
        workspace = await project.open_workspace(setup=setup)
        await project.run_shell(workspace, "echo 2 > Gemfile; mv web site")

        await workspace.create_snapshot()

        assert await project.run_shell(workspace, "cat site/node_modules/a") == "2"


async def test_sandbox_killed_during_directory_rename_leaves_no_partial_move(tmp_path):
    names = {str(number) for number in range(1000)}
    async with ProjectFixture(tmp_path, {f"src/{name}": "" for name in names}) as project:
        spec = (await project.open_workspace()).sandbox_spec

        async with project.sandbox.start(["mv", "src", "lib"], spec):
            await wait_until(lambda: list_names(spec.tree) != {".git", "src"})

        [name] = list_names(spec.tree) - {".git"}
        assert list_names(spec.tree / name) == names


async def test_run_after_helper_exit_raises_overlay_error(tmp_path):
    async with ProjectFixture(tmp_path, {"top": ""}) as project:
        workspace = await project.open_workspace()
        helper_pid = int(workspace.sandbox_spec.tree.parts[2])  # From /proc/PID/root.
        os.kill(helper_pid, signal.SIGKILL)
        await wait_until(lambda: not workspace.sandbox_spec.tree.exists())

        with pytest.raises(OverlayError, match="helper process has exited"):
            await project.run_shell(workspace, "true")


async def test_probe_that_hangs_rejects_overlays(tmp_path, monkeypatch):
    monkeypatch.setattr(probe, "PROBE_TIMEOUT_SECONDS", 0.2)
    monkeypatch.setattr(probe, "_PROBE_SCRIPT", "import signal; signal.pause()")

    assert not await probe.can_use_overlays(Sandbox(SandboxSettings()), tmp_path)
    assert not list_names(tmp_path)
