"""Recovery after the service is killed or stopped during a request or a job."""

import asyncio
import signal
import sqlite3
from contextlib import closing

import pytest

from app.demo.model import Hang, WriteFiles
from tests.support.scenario import start_harness
from tests.support.scripts.merges import open_mergeable_pull, request_merge
from tests.support.scripts.refactor import FILES, SINGLE_SESSION_SETTINGS, script_refactor
from tests.support.scripts.releases import (
    DRAFT_OPERATION,
    PUBLISH_OPERATION,
    TAG_OPERATIONS,
    create_released_repository,
    push_to_main,
    wait_for_status,
)

OPEN_PULL_WRITES = ("eyes", "comment", "push", "pull")


@pytest.fixture(scope="module")
async def restartable_harness(tmp_path_factory):
    async with start_harness(tmp_path_factory.mktemp("restarts"), forked=True) as harness:
        yield harness


@pytest.fixture
async def scenario(restartable_harness):
    if restartable_harness.service.process.returncode is not None:  # A failed test left it stopped.
        await restartable_harness.service.start()
    async with restartable_harness.start_scenario() as scenario:
        yield scenario


async def test_command_survives_dropped_delivery_and_kill(scenario):
    await scenario.create_repository(FILES)
    scenario.github.webhooks.drop_next_deliveries("issue_comment")
    dropped_issue = await scenario.post_command("/janitor help")
    scenario.github.faults.latency = 1  # No command has a reply before SIGKILL.
    accepted_issues = [await scenario.post_command("/janitor help") for _ in range(5)]
    await scenario.service.stop(signal.SIGKILL)
    scenario.github.faults.latency = 0
    downtime_issue = await scenario.post_command("/janitor help")

    await scenario.service.start()
    issues = [dropped_issue, *accepted_issues, downtime_issue]
    await scenario.github.wait_until(lambda: all(issue.app_comments for issue in issues))
    await scenario.assert_writes(*["eyes", "comment"] * len(issues))


async def test_kill_between_write_and_response_repeats_nothing(scenario):
    repo = await scenario.create_repository(FILES, settings=SINGLE_SESSION_SETTINGS)
    script_refactor(scenario.model)
    scenario.github.faults.intercept(
        "pulls/create", lambda: scenario.service.stop(signal.SIGKILL), after=True
    )

    issue = await scenario.post_command("/janitor refactor")
    await scenario.service.process.wait()
    await scenario.service.start()
    await scenario.assert_writes(*OPEN_PULL_WRITES)

    assert f"Opened #{repo.pulls[0].number}" in issue.app_comments[0].body
    assert len(scenario.model.turns) == 2


async def test_crash_restarts_read_turn_and_holds_edit_turn(scenario):
    repo = await scenario.create_repository(FILES, settings=SINGLE_SESSION_SETTINGS)
    script_refactor(scenario.model)
    scenario.model.respond_once("# Plan", plan_turn := Hang())
    scenario.model.respond_once(
        "# Implement", WriteFiles({"half.md": "unfinished"}), edit_turn := Hang()
    )

    issue = await scenario.post_command("/janitor refactor")
    for turn in (plan_turn, edit_turn):
        await turn.reached.wait()
        await scenario.service.stop(signal.SIGKILL)
        await scenario.service.start()
    await scenario.assert_writes("eyes", "comment")

    status_comment = issue.app_comments[0].body
    assert "⏸️ The service crashed during `implement`" in status_comment
    assert "`plan`, which was started again" in status_comment
    assert len(scenario.model.list_turns("# Implement")) == 1

    await scenario.post_command("/janitor retry", on=issue)
    await scenario.assert_writes(*OPEN_PULL_WRITES)
    assert repo.pulls[0].changed_files == 1


async def test_job_resumes_after_clean_shutdown(scenario):
    await scenario.create_repository(FILES, settings=SINGLE_SESSION_SETTINGS)
    script_refactor(scenario.model)
    scenario.model.respond_once("# Implement", hang := Hang())

    await scenario.post_command("/janitor refactor")
    await hang.reached.wait()
    assert await scenario.service.stop() == 0
    await scenario.service.start()
    await scenario.assert_writes(*OPEN_PULL_WRITES)

    assert len(scenario.model.list_turns("# Plan")) == 1


async def test_merge_command_interrupted_by_crash_gets_one_reply(scenario):
    pull = await open_mergeable_pull(scenario)
    await request_merge(scenario, pull)
    await scenario.service.stop(signal.SIGKILL)
    with closing(sqlite3.connect(scenario.service.state / "janitor.db")) as database, database:
        query = (
            "UPDATE inbox SET handled = false WHERE json_extract(request, '$.command') = 'merge'"
        )
        assert database.execute(query).rowcount == 1

    await scenario.service.start()

    await scenario.assert_writes("eyes", "pulls/merge", "comment")


async def test_crash_between_release_steps_repeats_nothing(scenario):
    repo = await create_released_repository(scenario)
    await push_to_main(scenario, "fix: round half up")
    draft_created = asyncio.Event()
    service_killed = asyncio.Event()

    async def block_request():
        draft_created.set()
        await service_killed.wait()

    scenario.github.faults.intercept(DRAFT_OPERATION, block_request, after=True)
    issue = await scenario.post_command("/janitor release")
    await draft_created.wait()
    await scenario.service.stop(signal.SIGKILL)
    service_killed.set()
    await scenario.service.start()
    await wait_for_status(scenario, issue, "✅")
    await scenario.assert_writes(
        "eyes", "comment", *TAG_OPERATIONS, DRAFT_OPERATION, PUBLISH_OPERATION
    )
    assert len(repo.releases) == 2
