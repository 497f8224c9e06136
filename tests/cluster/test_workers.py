"""`serve --no-worker` and two `janitor worker`s, which share a PostgreSQL and nothing else."""

import asyncio
import shutil
import signal

import httpx
import psutil
import pytest

from app.demo.model import Hang, WriteFiles
from app.diagnostics import health
from tests.support.monitoring import fetch_health_problems, fetch_metrics
from tests.support.scenario import start_harness
from tests.support.scripts.refactor import (
    FILES,
    NO_CHANGE_PLAN,
    REVIEWED_SETTINGS,
    SETTINGS,
    SINGLE_SESSION_SETTINGS,
    script_refactor,
)


@pytest.fixture(scope="module")
async def cluster(tmp_path_factory, postgres):
    directory = tmp_path_factory.mktemp("cluster")
    config = {"max_workers": 3}
    async with start_harness(
        directory, config, database_url=postgres.create_database(), workers=2, forked=True
    ) as harness:
        yield harness


@pytest.fixture
async def scenario(cluster):
    for worker in cluster.service.workers:
        if worker.process.returncode is not None:  # An earlier test killed it.
            await worker.start()
    async with cluster.start_scenario() as scenario:
        yield scenario


def list_child_processes(worker):
    return psutil.Process(worker.process.pid).children(recursive=True)


def get_busy_worker(scenario):
    [worker] = [
        worker for worker in scenario.service.workers if any(worker.state.glob("work/*/work"))
    ]
    return worker


async def wait_until(condition):
    async with asyncio.timeout(90):
        while not condition():  # noqa: ASYNC110 - the state belongs to other processes
            await asyncio.sleep(0.1)


def expire_lease(scenario, worker):
    """Expire the lease of `worker` now, instead of waiting 20 seconds."""
    directory_id = (worker.state / "id").read_text()
    assert scenario.query(
        f"UPDATE worker SET renewed_at = now() - interval '21 s' WHERE home = '{directory_id}' "
        "RETURNING id"
    )


async def test_max_workers_applies_across_workers(scenario):
    await scenario.create_repository(FILES, settings=SETTINGS)
    hangs = [Hang() for _ in range(4)]
    for hang in hangs:
        scenario.model.respond_once("# Plan", hang, NO_CHANGE_PLAN)

    for hang in hangs[:3]:
        await scenario.post_command("/janitor refactor")
        await hang.reached.wait()
    await scenario.post_command("/janitor refactor")
    await wait_until(lambda: len(scenario.query("SELECT 1 FROM seat")) == 4)

    assert len(scenario.query("SELECT 1 FROM seat WHERE granted")) == len(scenario.model.turns) == 3
    assert any(list_child_processes(worker) for worker in scenario.service.workers)
    assert not list_child_processes(scenario.service)
    for hang in hangs:
        hang.released.set()
    await scenario.assert_writes(*["eyes", "comment"] * 4)


async def test_budget_applies_across_workers(scenario):
    await scenario.create_repository(
        FILES, settings=SETTINGS + "budget: {repository: {day: {sessions: 2}}}"
    )
    scenario.model.respond_always("# Plan", NO_CHANGE_PLAN)

    await asyncio.gather(*(scenario.post_command("/janitor refactor") for _ in range(4)))
    await scenario.assert_writes(*["eyes", "comment"] * 4)

    assert len(scenario.model.turns) == 2


async def test_dashboard_stop_ends_agent_on_remote_worker(scenario):
    repo = await scenario.create_repository(FILES, settings=SETTINGS)
    scenario.model.respond_once("# Plan", hang := Hang())
    issue = await scenario.post_command("/janitor refactor")
    await hang.reached.wait()
    worker = get_busy_worker(scenario)

    async with httpx.AsyncClient(
        headers={"Authorization": f"Bearer {scenario.service.key}"}, timeout=60
    ) as client:
        response = await client.post(
            f"{scenario.service.url}/api/settings?repo={repo.full_name}", data={"stop": "all"}
        )

    assert response.status_code == 200
    assert not list_child_processes(worker)
    await scenario.assert_writes("eyes", "comment")
    assert "Stopped by the operator" in issue.app_comments[0].body


async def test_worker_with_lost_lease_stops_agent_and_rejoins_without_writing(
    scenario,
):
    await scenario.create_repository(FILES, settings=SINGLE_SESSION_SETTINGS)
    script_refactor(scenario.model)
    scenario.model.respond_once(
        "# Implement", WriteFiles({"half.md": "unfinished"}), edit_turn := Hang(), {}
    )
    issue = await scenario.post_command("/janitor refactor")
    await edit_turn.reached.wait()

    frozen_worker = get_busy_worker(scenario)
    agents = list_child_processes(frozen_worker)
    frozen_worker.process.send_signal(signal.SIGSTOP)
    try:
        expire_lease(scenario, frozen_worker)
        await scenario.assert_writes("eyes", "comment")
        held_comment = issue.app_comments[0].body
        write_count = len(scenario.github.writes)
    finally:
        frozen_worker.process.send_signal(signal.SIGCONT)
    await wait_until(lambda: len(scenario.query("SELECT 1 FROM worker")) == 2)
    await scenario.assert_writes()

    assert "⏸️ The service crashed during `implement`" in held_comment
    assert agents
    assert not any(
        agent.is_running() and agent.status() != psutil.STATUS_ZOMBIE for agent in agents
    )
    assert len(scenario.github.writes) == write_count
    assert not any(frozen_worker.state.glob("work/*/work"))


async def test_database_restart_rejects_deliveries_and_keeps_job(scenario, postgres):
    await scenario.create_repository(FILES, settings=SETTINGS)
    scenario.model.respond_once("# Plan", plan_turn := Hang(), NO_CHANGE_PLAN)
    issue = await scenario.post_command("/janitor refactor")
    await plan_turn.reached.wait()

    postgres.crash()
    try:
        plan_turn.released.set()
        await scenario.post_command("/janitor help")
        await scenario.github.webhooks.wait_until_delivered()
        assert scenario.github.webhooks.log[-1].status_code == 503
        assert health.DATABASE_DOWN_MESSAGE in await fetch_health_problems(scenario)
        assert (await fetch_metrics(scenario))["database_up"] == 0
    finally:
        postgres.start()
    await scenario.assert_writes("eyes", "comment")

    assert "crashed" not in issue.app_comments[0].body
    assert len(scenario.model.turns) == 1


async def test_killed_workers_job_resumes_on_other_worker_from_checkpoint(scenario):
    repo = await scenario.create_repository(FILES, settings=REVIEWED_SETTINGS)
    script_refactor(scenario.model)
    scenario.model.respond_once("# Review the change", review_turn := Hang())
    issue = await scenario.post_command("/janitor refactor")
    await review_turn.reached.wait()

    killed_worker = get_busy_worker(scenario)
    await killed_worker.stop(signal.SIGKILL)
    expire_lease(scenario, killed_worker)
    await scenario.assert_writes("eyes", "comment")
    assert "⏸️ The service crashed during `review" in issue.app_comments[0].body

    shutil.rmtree(killed_worker.state)
    await scenario.post_command("/janitor retry", on=issue)
    await scenario.assert_writes("eyes", "comment", "push", "pull")

    assert (
        len(scenario.model.list_turns("# Plan"))
        == len(scenario.model.list_turns("# Implement"))
        == 1
    )
    assert repo.pulls[0].changed_files == 1
