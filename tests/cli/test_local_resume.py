"""Local runs that are interrupted, or run concurrently."""

import asyncio
import os
import signal
import time

import psutil

from app.demo.model import Hang, ReturnHttpStatus, RunShell, WriteFiles
from tests.support.repositories.git import write_files
from tests.support.scripts.refactor import (
    CLEAN_REVIEW,
    DONE,
    FILES,
    NO_CHANGE_PLAN,
    PLAN,
    REFACTORED_PRICE,
    SETTINGS,
    script_refactor,
)

pytest_plugins = ["tests.support.terminal"]

PROJECT = FILES | {".github/janitor.yml": SETTINGS}
SECONDS_PER_DAY = 24 * 3600


async def wait_for_sleeping_descendants(running):
    """Return the run's descendant processes, once one of them is `sleep 600`."""
    while running.process.returncode is None:
        processes = psutil.Process(running.process.pid).children(recursive=True)
        if any(get_command_line(process) == ["sleep", "600"] for process in processes):
            return processes
        await asyncio.sleep(0.05)
    raise AssertionError(await running.wait_for_exit())


def get_command_line(process):
    try:
        return process.cmdline()
    except psutil.NoSuchProcess:
        return []


async def test_resume_after_each_signal_keeps_start_commit(shell):
    repo = shell.create_checkout(FILES)
    start_commit = repo.head
    model = shell.model
    model.respond_once("# Plan", PLAN)
    model.respond_once("# Implement", WriteFiles({"half.txt": "done"}), RunShell("sleep 600"), DONE)
    flags = ("--improvements", "0", "--model", "chosen", "--test", "sh tests/check.sh")

    running = await shell.start("refactor", "Mind the price", *flags)
    processes = await wait_for_sleeping_descendants(running)
    concurrent_result = await shell.run("refactor", "--resume")
    assert (concurrent_result.code, "still running" in concurrent_result.err) == (2, True), (
        concurrent_result
    )
    os.killpg(running.process.pid, signal.SIGINT)
    result = await running.wait_for_exit()
    assert (result.code, result.err) == (130, ""), result
    assert "janitor refactor --resume" in result.out
    assert not any(map(get_command_line, processes))

    repo.commit({"later.txt": "", ".github/janitor.yml": "refactor: {review: 0}\n"})
    changed_options_result = await shell.run("refactor", "--resume", "--improvements", "2")
    assert (
        changed_options_result.code,
        "the options that the run began with" in changed_options_result.err,
    ) == (2, True), changed_options_result

    model.respond_once("# Implement", WriteFiles({"half.txt": "done"}), RunShell("sleep 600"), DONE)
    running = await shell.start("refactor", "--resume")
    processes = await wait_for_sleeping_descendants(running)
    running.process.kill()
    await running.wait_for_exit()
    async with asyncio.timeout(30):
        while any(map(get_command_line, processes)):  # noqa: ASYNC110 - not child processes
            await asyncio.sleep(0.05)

    model.respond_once("# Implement", WriteFiles({"price.sh": REFACTORED_PRICE}), DONE)
    model.respond_once("# Review the change", hang := Hang())
    running = await shell.start("refactor", "--resume")
    await running.wait_for_hang(hang)
    running.process.terminate()
    result = await running.wait_for_exit()
    assert result.code == 143, result

    model.respond_once("# Review the change", CLEAN_REVIEW)
    result = await shell.run("refactor", "--resume")
    assert result.code == 0, result
    assert "✓ implement · finished earlier" in result.out
    assert "Guidance: Mind the price" in result.out
    assert "Before it was resumed" in result.out
    assert len(model.list_turns("# Plan")) == 1
    assert {turn.model for turn in model.turns} == {"chosen"}
    assert repo.git("rev-parse", f"{result.branch}~") == start_commit
    assert repo.git("diff", "--name-only", start_commit, result.branch) == "price.sh"
    assert not list(shell.state.glob("local/work/*"))


async def test_usage_limit_reports_reset_time_and_keeps_work(shell):
    repo = shell.create_checkout(PROJECT)
    script_refactor(shell.model)
    shell.model.respond_once(
        "# Review the change",
        ReturnHttpStatus(429, {"type": "usage_limit_reached", "resets_at": 4102444800}),
    )

    result = await shell.run("refactor", "--improvements", "0", "--model", "exhausted")

    assert result.code == 2, result
    assert "2100-01-01 00:00 UTC" in result.out
    [patch] = shell.state.glob("*.patch")
    assert str(patch) in result.out
    repo.git("apply", str(patch))
    assert (repo.path / "price.sh").read_text() == REFACTORED_PRICE
    assert "janitor refactor --resume" in result.out

    config = shell.write_config(agents={"spare": {"model": "rested"}})
    result = await shell.run("refactor", "--resume", "--agent", "spare", *config)
    assert (result.code, shell.model.turns[-1].model) == (0, "rested"), result


async def test_concurrent_local_runs_alongside_service_both_succeed(start_isolated_scenario, shell):
    scenario = await start_isolated_scenario()
    assert scenario.service.state == shell.state
    repo = shell.create_checkout(PROJECT)
    script_refactor(shell.model)
    hangs = [Hang(), Hang()]
    for hang in hangs:
        shell.model.respond_once("# Plan", hang, PLAN)

    runs = [await shell.start("refactor", "--improvements", "0", "--review", "0") for _ in hangs]
    for running, hang in zip(runs, hangs, strict=True):
        await running.wait_for_hang(hang)
    for hang in hangs:
        hang.release()
    results = [await running.wait_for_exit() for running in runs]

    assert [result.code for result in results] == [0, 0], results
    assert sorted(repo.git("branch", "--list", "janitor/*").split()) == sorted(
        result.branch for result in results
    )
    assert len(list(shell.state.glob("widgets-*.log"))) == 2
    assert scenario.query("SELECT * FROM job") == []


async def test_local_run_removes_expired_work_and_logs(shell):
    shell.create_checkout(PROJECT)
    age_days_by_path = {
        "local/work/stale": 8,
        "local/work/recent": 6,
        "local/mirrors/1.git/objects/pack": 31,
        "local/mirrors/2.git/objects/pack": 29,
        "a-20200101T000000Z.log": 31,
        "a-20200101T000000Z.md": 31,
        "b-20200101T000000Z.log": 29,
        "service.log": 400,
    }
    for name, days in age_days_by_path.items():
        write_files(shell.state, {name if name.endswith((".log", ".md")) else f"{name}/file": ""})
        os.utime(shell.state / name, (time.time() - days * SECONDS_PER_DAY,) * 2)
    shell.model.respond_once("# Plan", NO_CHANGE_PLAN)

    assert (await shell.run("refactor")).code == 0

    assert [
        name for name, days in age_days_by_path.items() if not (shell.state / name).exists()
    ] == [name for name, days in age_days_by_path.items() if days in (8, 31)]
