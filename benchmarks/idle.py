"""What the service takes when it has nothing to do, after it has done a job."""

import asyncio
import tempfile
from pathlib import Path

import psutil

from tests.support.scenario import Scenario, start_harness
from tests.support.scripts.refactor import FILES, SETTINGS, script_refactor

SECONDS = 20


async def run(report):
    with tempfile.TemporaryDirectory() as directory:
        async with start_harness(Path(directory)) as harness:
            scenario = Scenario(harness.service, "acme0")
            await scenario.create_repository(FILES, settings=SETTINGS)
            script_refactor(scenario.model)
            await scenario.post_command("/janitor refactor")
            await scenario.assert_writes("eyes", "comment", "push", "pull")
            report.record_figure(
                "agent turns for a refactor whose passes change nothing",
                len(scenario.model.turns),
                at_most=4,
            )
            sessions = {turn.session for turn in scenario.model.turns}
            report.record_figure("agent sessions for that refactor", len(sessions), at_most=2)

            service = psutil.Process(harness.service.process.pid)
            service.cpu_percent()
            await asyncio.sleep(SECONDS)
            report.record_figure("idle processor", service.cpu_percent(), "% of core", at_most=3)
            processes = [service, *service.children(recursive=True)]
            report.record_figure(
                "idle memory",
                sum(process.memory_info().rss for process in processes) / 1e6,
                "MB",
                at_most=160,
            )
