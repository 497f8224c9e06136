"""Logs, metrics and the health check."""

import asyncio
import re
from datetime import timedelta

from app.diagnostics import health
from app.diagnostics.health import HealthProbe
from app.jobs.queue.inbox import Inbox
from app.service.background_tasks import TaskSupervisor
from tests.support.docs import PAGES
from tests.support.monitoring import (
    fetch_health_problems,
    fetch_metrics,
    fetch_path,
    parse_log_lines,
)
from tests.support.rows import make_request
from tests.support.scripts.refactor import FILES, NO_CHANGE_PLAN, SETTINGS


async def test_finished_job_appears_in_log_and_documented_metrics(scenario):
    repo = await scenario.create_repository(FILES, settings=SETTINGS)
    scenario.model.respond_once("# Plan", NO_CHANGE_PLAN)
    before = await fetch_metrics(scenario)

    await scenario.post_command("/janitor refactor")
    deliveries = reversed(scenario.github.webhooks.log)
    guid = next(delivery.guid for delivery in deliveries if "/janitor" in str(delivery.payload))
    await scenario.assert_writes("eyes", "comment")

    [log_line] = [line for line in parse_log_lines(scenario.log) if line["event"] == "job ended"]
    [(job_id,)] = scenario.query(f"SELECT id FROM job WHERE repository_id = {repo.id}")
    expected = {
        "delivery": guid,
        "repository": repo.full_name,
        "case": f"{repo.full_name}#1",
        "job": job_id,
    }
    assert {name: log_line[name] for name in expected} == expected
    after = await fetch_metrics(scenario)
    for name in ("jobs_ended_total refactor done", "today_sessions refactor"):
        assert after[name] == before[name] + 1
    assert (after["healthy"], after["workers"], await fetch_health_problems(scenario)) == (1, 1, [])
    assert (await fetch_path(scenario, "/metrics", key=False)).status_code == 401
    documented = set(re.findall(r"`janitor_(\w+)", PAGES["monitoring.md"]))
    assert documented == {name.split()[0] for name in after if not name.startswith("process_")}


async def test_health_probe_reports_stalled_dispatch(database, monkeypatch):
    monkeypatch.setattr(health, "DISPATCH_STALL_TIMEOUT", timedelta(0))
    assert await HealthProbe(database).list_problems() == []

    await Inbox(database).add_requests("a delivery", [make_request()])

    assert await HealthProbe(database).list_problems() == [health.DISPATCH_STALLED_MESSAGE]


async def test_supervisor_reports_crashed_task_as_failing():
    async def crash():
        raise RuntimeError

    supervisor = TaskSupervisor()
    async with supervisor.supervise({"dispatcher": crash}):
        await asyncio.sleep(0.01)
        assert supervisor.failing_names == {"dispatcher"}
