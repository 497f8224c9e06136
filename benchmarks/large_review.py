"""The service's processor time for a review of 3,000 changed files, against one of 300."""

import tempfile
from pathlib import Path

from benchmarks._processor_time import get_processor_seconds
from benchmarks.review import build_modules, measure_cost
from tests.support.scenario import start_harness

FILE_COUNTS = (3, 300, 3000)  # The first review only warms the service up.


async def run(report):
    seconds = {}
    with tempfile.TemporaryDirectory() as directory:
        async with start_harness(Path(directory), observer=None) as harness:
            for file_count in FILE_COUNTS:
                async with harness.start_scenario() as scenario:
                    seconds[file_count] = await measure_review(scenario, file_count, report)
    report.record_figure("3,000 files against 300", seconds[3000] / seconds[300], "x", at_most=10)


async def measure_review(scenario, file_count, report):
    """The time includes git, and excludes the agents, whose number is reported."""
    await scenario.create_repository({"README.md": "Widgets\n"})
    pull = await scenario.maintainer.open_pull("topic", build_modules(file_count))
    await scenario.wait_until_idle()
    started_seconds = get_processor_seconds(scenario.service.process.pid)
    cost = await measure_cost(scenario, pull, scenario.post_command("/janitor review", pull))
    seconds = get_processor_seconds(scenario.service.process.pid) - started_seconds
    report.record_figure(f"{file_count:,} files, {cost.sessions} sessions", seconds, "s")
    return seconds
