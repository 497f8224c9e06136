"""The queue is lost, damaged or out of step with the main database, and is rebuilt from it."""

import asyncio
import json
import math
import shutil
import signal
from pathlib import Path

import psycopg
import pytest

from app.core.errors import JanitorError
from app.demo.model import Hang
from tests.support import preloaded
from tests.support.scripts.refactor import (
    CLEAN_REVIEW,
    FILES,
    NO_CHANGE_PLAN,
    REVIEWED_SETTINGS,
    script_refactor,
)

MAIN_FILE = "janitor.db"
QUEUE_FILE = "janitor.queues.db"
REPLY_WRITES = ("eyes", "comment")
REBUILD_LOG_EVENT = "rebuilt the queue from the main database"


def remove_database(directory, name):
    for file in directory.glob(f"{name}*"):
        file.unlink()


def copy_database(source, target, name):
    target.mkdir(exist_ok=True)
    remove_database(target, name)
    for file in source.glob(f"{name}*"):
        shutil.copy(file, target)


def zero_second_half(file):
    content = file.read_bytes()
    kept_bytes = len(content) // 2
    file.write_bytes(content[:kept_bytes].ljust(len(content), b"\0"))


def drop_queue_schema(url):
    with psycopg.connect(url) as connection:
        connection.execute("DROP SCHEMA dbos CASCADE")


def list_rebuilds(scenario):
    return [json.loads(line) for line in scenario.log.splitlines() if REBUILD_LOG_EVENT in line]


async def start_unfinished_work(scenario):
    """Leave a job in its review turn, a job waiting for a worker, and a command being admitted.

    Return a function that lets all three go on.
    """
    await scenario.create_repository(
        FILES, settings=REVIEWED_SETTINGS + "fixloop: {auto: true, cron: '0 0 1 1 *'}"
    )
    script_refactor(scenario.model)
    review_turn = Hang()
    scenario.model.respond_once("# Review the change", review_turn, CLEAN_REVIEW)
    await scenario.post_command("/janitor refactor")
    await review_turn.reached.wait()
    scenario.model.respond_once("# Plan", NO_CHANGE_PLAN)
    queued_issue = await scenario.post_command("/janitor refactor")
    await scenario.github.wait_until(lambda: queued_issue.app_comments)
    permission_gate = asyncio.Event()
    scenario.github.faults.intercept("permission", permission_gate.wait, times=math.inf)
    await scenario.post_command("/janitor help")
    await scenario.github.wait_until(
        lambda: not scenario.query("SELECT 1 FROM inbox WHERE NOT dispatched")
    )

    def release_work():
        permission_gate.set()
        review_turn.release()

    return release_work


async def assert_work_finishes_once(scenario):
    await scenario.github.wait_until(lambda: scenario.repo.pulls, timeout=90)
    await scenario.assert_writes(*REPLY_WRITES * 3, "push", "pull")
    assert len(scenario.model.list_turns("# Plan")) == 2  # one for each job
    assert len(scenario.model.list_turns("# Implement")) == 1
    await scenario.github.wait_until(
        lambda: scenario.query("SELECT 1 FROM workflow_schedules", QUEUE_FILE)
    )


async def test_corrupt_queue_file_is_rebuilt_and_logged(start_isolated_scenario):
    scenario = await start_isolated_scenario({"max_workers": 1})
    release_work = await start_unfinished_work(scenario)
    await scenario.service.stop()
    remove_database(scenario.service.state, QUEUE_FILE)
    (scenario.service.state / QUEUE_FILE).write_bytes(b"not a database" * 1000)
    release_work()

    await scenario.service.start()

    await assert_work_finishes_once(scenario)
    rebuild = list_rebuilds(scenario)[-1]
    assert rebuild["level"] == "warning"
    assert rebuild["cause"] == "file is not a database"
    assert rebuild["jobs"] == 2


async def test_queue_schema_dropped_under_running_workers_is_rebuilt_once(
    start_isolated_scenario, postgres_url
):
    scenario = await start_isolated_scenario(
        {"max_workers": 1}, database_url=postgres_url, workers=2
    )
    release_work = await start_unfinished_work(scenario)

    drop_queue_schema(postgres_url)
    await scenario.github.wait_until(
        lambda: scenario.log.count('"event": "working"') == 2, timeout=90
    )
    release_work()

    await assert_work_finishes_once(scenario)
    # Tasks that used the missing queue have logged tracebacks, which `take_log` discards.
    assert scenario.take_log().count(REBUILD_LOG_EVENT) == 1


async def test_queue_file_removed_under_running_service_is_rebuilt(start_isolated_scenario):
    scenario = await start_isolated_scenario()
    await scenario.create_repository(FILES)

    remove_database(scenario.service.state, QUEUE_FILE)
    await scenario.post_command("/janitor help")
    await scenario.github.wait_until(lambda: list_rebuilds(scenario))
    scenario.take_log()  # Loops that used the missing queue may have logged tracebacks.

    await scenario.assert_writes(*REPLY_WRITES)


async def test_older_queue_file_repeats_no_handled_command(start_isolated_scenario, tmp_path):
    scenario = await start_isolated_scenario()
    await scenario.create_repository(FILES)
    permission_gate = asyncio.Event()
    scenario.github.faults.intercept("permission", permission_gate.wait, times=math.inf)
    issue = await scenario.post_command("/janitor pause")
    await scenario.github.wait_until(
        lambda: not scenario.query("SELECT 1 FROM inbox WHERE NOT dispatched")
    )
    await scenario.service.stop()
    copy_database(scenario.service.state, tmp_path / "backup", QUEUE_FILE)
    permission_gate.set()
    await scenario.service.start()
    await scenario.assert_writes(*REPLY_WRITES)
    await scenario.service.stop()
    copy_database(tmp_path / "backup", scenario.service.state, QUEUE_FILE)
    scenario.take_log()

    await scenario.service.start()

    await scenario.assert_writes()
    assert list_rebuilds(scenario)[0]["requests"] == 0
    assert len(issue.app_comments) == 1


@pytest.mark.parametrize(
    "has_backup",
    [True, False],
)
async def test_replaced_main_database_answers_each_command_once(
    start_isolated_scenario, tmp_path, has_backup
):
    scenario = await start_isolated_scenario({"poll_seconds": 1, "sweep_seconds": 1})
    await scenario.create_repository(FILES)
    await scenario.github.wait_until(
        lambda: scenario.query("SELECT 1 FROM record WHERE kind = 'polling mark'")
    )
    await scenario.service.stop()
    copy_database(scenario.service.state, tmp_path / "backup", MAIN_FILE)
    await scenario.service.start()
    issues = [await scenario.post_command("/janitor help") for _ in range(3)]
    await scenario.wait_until_idle()
    await scenario.service.stop()
    remove_database(scenario.service.state, MAIN_FILE)
    if has_backup:
        copy_database(tmp_path / "backup", scenario.service.state, MAIN_FILE)

    await scenario.service.start()
    issues += [await scenario.post_command("/janitor help") for _ in range(3)]
    await scenario.github.wait_until(
        lambda: scenario.query("SELECT 1 FROM inbox WHERE key LIKE '%/sweep %'")
    )
    await scenario.wait_until_idle()

    assert [len(issue.app_comments) for issue in issues] == [1] * 6
    scenario.take_new_writes()


async def test_report_of_ended_job_is_posted_after_crash_and_queue_loss(start_isolated_scenario):
    scenario = await start_isolated_scenario()
    await scenario.create_repository(FILES, settings=REVIEWED_SETTINGS)
    scenario.model.respond_once("# Plan", NO_CHANGE_PLAN)
    scenario.github.faults.intercept("issues/update-comment", asyncio.Event().wait, times=math.inf)
    issue = await scenario.post_command("/janitor refactor")
    await scenario.github.wait_until(
        lambda: scenario.query("SELECT 1 FROM job WHERE state = 'ended'")
    )
    await scenario.service.stop(signal.SIGKILL)
    remove_database(scenario.service.state, QUEUE_FILE)
    scenario.github.faults.clear()
    assert "✅" not in issue.app_comments[0].body

    await scenario.service.start()

    await scenario.assert_writes(*REPLY_WRITES)
    assert "✅" in issue.app_comments[0].body
    assert scenario.query("SELECT reported FROM job") == [(True,)]


async def test_corrupt_main_database_fails_serve_and_doctor(start_isolated_scenario, tmp_path):
    scenario = await start_isolated_scenario()
    await scenario.create_repository(FILES)
    await scenario.service.stop()
    copy_database(scenario.service.state, tmp_path / "backup", MAIN_FILE)
    zero_second_half(scenario.service.state / MAIN_FILE)

    with pytest.raises(
        JanitorError, match=r"janitor\.db .*(damaged|malformed).*restore it from a backup"
    ):
        await scenario.service.start()
    exit_code, output, _ = await preloaded.run_forked(
        ["doctor", "--json"], Path("/"), scenario.service.variables
    )
    # Restore the database, because the fixture's teardown reads it.
    copy_database(tmp_path / "backup", scenario.service.state, MAIN_FILE)

    assert exit_code == 1
    assert [
        check["status"] for check in json.loads(output)["checks"] if check["name"] == "database"
    ] == ["failed"]


async def test_rolling_restart_keeps_queue_and_removes_its_old_history(
    start_isolated_scenario, postgres_url
):
    scenario = await start_isolated_scenario(database_url=postgres_url, workers=2)
    await scenario.create_repository(FILES)
    with psycopg.connect(postgres_url) as connection:
        query = (
            "UPDATE dbos.workflow_status SET completed_at = 1, name = 'old' WHERE status = "
            "'SUCCESS'"
        )
        assert connection.execute(query).rowcount

    for worker in scenario.service.workers:  # Retention runs whenever the lead moves.
        await worker.stop()
        await worker.start()

    await scenario.github.wait_until(
        lambda: not scenario.query("SELECT 1 FROM workflow_status WHERE name = 'old'")
    )
    assert list_rebuilds(scenario) == []
