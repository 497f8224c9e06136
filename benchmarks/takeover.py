"""From the death of a worker in a turn until another has started that turn again."""

import signal
import tempfile
import time
from pathlib import Path

from app.demo.model import Hang
from tests.support.postgres import PostgresServer
from tests.support.scenario import Scenario, start_harness
from tests.support.scripts.refactor import FILES, SETTINGS

ROUNDS = 3


async def run(report):
    with tempfile.TemporaryDirectory() as directory, PostgresServer() as postgres:
        async with start_harness(
            Path(directory), database_url=postgres.create_database(), workers=2
        ) as harness:
            seconds = [
                await _time_takeover(Scenario(harness.service, f"acme{number}"))
                for number in range(ROUNDS)
            ]
    report.record_figure("takeover, at worst", max(seconds), "s", at_most=30)


async def _time_takeover(scenario):
    await scenario.create_repository(FILES, settings=SETTINGS)
    scenario.model.respond_once("# Plan", first := Hang())
    scenario.model.respond_once("# Plan", second := Hang())
    issue = await scenario.post_command("/janitor refactor")
    await first.reached.wait()
    [dead] = [
        worker for worker in scenario.service.workers if any(worker.state.glob("work/*/work"))
    ]

    started_at = time.perf_counter()
    await dead.stop(signal.SIGKILL)
    await second.reached.wait()
    seconds = time.perf_counter() - started_at

    await dead.start()
    await scenario.post_command("/janitor stop", on=issue)
    await scenario.wait_until_idle()
    return seconds
