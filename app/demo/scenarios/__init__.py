"""The demo's scenarios. Each scripts the model, acts as a user and checks Janitor's response."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from app.demo.scenarios import pipeline, refactoring, reviewing
from app.demo.scenarios.console import DemoConsole
from app.demo.service_process import ServiceProcess

DemoScenario = Callable[[ServiceProcess, DemoConsole], Awaitable[None]]

# Groups run concurrently, and their output is printed in order. They share the model, so a
# step for a prompt that two groups send must pass `containing`.
SCENARIO_GROUPS: tuple[Sequence[DemoScenario], ...] = (
    (
        reviewing.run_labeled_review,
        refactoring.run_successful_refactor,
        refactoring.run_failing_refactor,
        refactoring.run_probed_refactor,
    ),
    (pipeline.run_bug_to_release,),
    (pipeline.run_declined_feature, pipeline.run_branch_repair, pipeline.run_outsider_report),
)


async def run_scenarios(service: ServiceProcess) -> None:
    consoles = [DemoConsole() for _ in SCENARIO_GROUPS]
    tasks = [
        asyncio.create_task(_run_group(service, console, scenarios))
        for console, scenarios in zip(consoles, SCENARIO_GROUPS, strict=True)
    ]
    try:
        for console, task in zip(consoles, tasks, strict=True):
            console.stop_buffering()
            await task
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _run_group(
    service: ServiceProcess, console: DemoConsole, scenarios: Sequence[DemoScenario]
) -> None:
    for scenario in scenarios:
        await scenario(service, console)
