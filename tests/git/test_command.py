import asyncio
import os

import psutil
import pytest
import uvloop

from app.core.errors import JanitorError
from app.git.command import GitCommandError, GitRunner, SizeLimitError, create_repository


@pytest.fixture
def git(tmp_path):
    create_repository(tmp_path / "bare")
    return GitRunner.create_isolated(tmp_path / "bare")


def with_script_alias(git, command):
    return git.with_config({"alias.script": f"!{command}"})


async def test_isolated_runner_ignores_user_config_and_environment(tmp_path, monkeypatch):
    (tmp_path / ".gitconfig").write_text("[user]\nname = maintainer\n")
    for name, value in {
        "HOME": tmp_path,
        "DUMMY_SECRET": "x",
        "GIT_INDEX_FILE": "x",
        "HTTPS_PROXY": "proxy",
    }.items():
        monkeypatch.setenv(name, str(value))
    create_repository(tmp_path / "bare")
    git = GitRunner.create_isolated(tmp_path / "bare")

    assert (await git("config", "user.name", ok=[1])).text == ""
    assert (
        await with_script_alias(git, "echo $DUMMY_SECRET$GIT_INDEX_FILE$HTTPS_PROXY")("script")
    ).text == "proxy"


async def test_failed_command_error_quotes_stderr(git):
    with pytest.raises(
        GitCommandError, match=r"^`git cat-file` failed: Not a valid object name nothing\.$"
    ):
        await git("cat-file", "blob", "nothing")


async def test_missing_git_raises_install_error(git):
    with pytest.raises(JanitorError, match="Git is not installed"):
        await git.with_environment(PATH=os.devnull + "-none")("version")


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run])
def test_runner_handles_large_input_and_output(git, run):
    async def check_streams():
        assert (
            await with_script_alias(git, "cat")("script", stdin=b"x" * 3_000_000)
        ).stdout == b"x" * 3_000_000
        assert (await git("version", stdin=b"unread" * 1_000_000)).exit_code == 0
        with pytest.raises(SizeLimitError, match="limit of 1 MB"):
            await with_script_alias(git, "yes")("script", limit=2**20)

    run(check_streams())


@pytest.mark.parametrize("interruption", ["cancelled", "timeout"])
async def test_interrupted_command_kills_child_processes(git, interruption):
    pid_file = git.directory / "pid"
    sleeping_git = with_script_alias(git, f"sleep 60 & echo $! > {pid_file}; wait")
    task = asyncio.create_task(
        sleeping_git("script", timeout=1 if interruption == "timeout" else 60)
    )
    while not (pid_file.exists() and pid_file.read_text()):  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    child = psutil.Process(int(pid_file.read_text()))

    if interruption == "cancelled":
        task.cancel()
    with pytest.raises(asyncio.CancelledError if interruption == "cancelled" else JanitorError):
        await task

    async with asyncio.timeout(10):
        while child.is_running() and child.status() != psutil.STATUS_ZOMBIE:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
