"""Measures webhook latency under load, and how fast a backlog of commands becomes jobs."""

import asyncio
import itertools
import statistics
import time
from contextlib import asynccontextmanager
from functools import partial

from app.demo.model import Hang, RunShell
from benchmarks.peers.deliveries import create_mixed_deliveries
from benchmarks.peers.load import LoadGenerator, capture_deliveries
from benchmarks.peers.servers import ServerProcess
from tests.support.scenario import Scenario, start_harness
from tests.support.scripts.refactor import FILES

AGENTS = 4
RATE = 200
INSTALLATIONS = 20  # GitHub lets each make only so many writes a minute
COMMANDS = 400
SECONDS = 10
WORK = RunShell("git grep --count . && sleep 0.2")


async def measure_answers(table, directory, _):
    def keep_working(_):
        return [WORK, keep_working]

    async with _start_busy_service(directory) as (scenario, people):
        github = scenario.github
        model = scenario.model
        model.respond_always("# Plan", keep_working)
        _, *idle = await create_mixed_deliveries(github, scenario.repo)
        for _ in range(AGENTS):
            await scenario.post_command("/janitor refactor")
        await github.wait_until(
            lambda: sum(bool(turn.outputs) for turn in model.turns) == AGENTS, timeout=120
        )

        mixed = [
            delivery
            for post_command in await _create_commands(github, people, RATE * SECONDS // 10)
            for delivery in (post_command, *idle)
        ]
        loads = {
            "one in ten a command": mixed,
            "each a command": await _create_commands(github, people, COMMANDS),
        }
        for name, deliveries in loads.items():
            requests = [turn.requests for turn in model.turns]
            seconds = await LoadGenerator(
                github.webhooks.url, github.webhooks.secret, deliveries
            ).send_at_rate(RATE, len(deliveries))
            await github.wait_until(partial(_have_agents_progressed, model, requests))
            p99 = statistics.quantiles(seconds, n=100, method="inclusive")[-1] * 1000
            table.add_row(
                f"Answer at {RATE} a second while {AGENTS} agents work, {name}, p99",
                p99,
                "ms",
                at_most=50,
            )


def _have_agents_progressed(model, earlier_request_counts):
    pairs = zip(model.turns, earlier_request_counts, strict=False)
    return all(turn.requests > count for turn, count in pairs)


async def measure_burst(table, directory, _):
    async with _start_busy_service(directory) as (scenario, people):
        service = scenario.service
        github = scenario.github
        scenario.model.respond_always("# Plan", Hang())
        await _restart(service, runs_jobs=False)
        commands = await _create_commands(github, people, COMMANDS)
        await LoadGenerator(github.webhooks.url, github.webhooks.secret, commands).send_at_rate(
            RATE, COMMANDS
        )
        await _restart(service, runs_jobs=True)

        service = ServerProcess.from_service(service)
        started_at = time.perf_counter()
        calls = len(github.calls)
        spent = service.get_cpu_seconds()
        async with asyncio.timeout(300):
            while scenario.query("SELECT count(*) FROM job") < [(COMMANDS,)]:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
        table.add_row(
            "Stored commands turned into jobs, a second",
            COMMANDS / (time.perf_counter() - started_at),
            at_least=200,
        )
        table.add_row(
            "The service's processor time for each",
            (service.get_cpu_seconds() - spent) / COMMANDS * 1000,
            "ms",
        )
        table.add_row("API calls for each, meanwhile", (len(github.calls) - calls) / COMMANDS)


@asynccontextmanager
async def _start_busy_service(directory):
    """Yields a scene, and a maintainer in each installation."""
    async with start_harness(directory, {"max_workers": AGENTS}, observer=None) as harness:
        scenarios = [Scenario(harness.service, f"acme{number}") for number in range(INSTALLATIONS)]
        await asyncio.gather(
            *(scenario.create_repository(FILES, settings="verify: ci") for scenario in scenarios)
        )
        yield scenarios[0], [scenario.maintainer for scenario in scenarios]


async def _create_commands(github, people, count):
    """Each on an issue of its own."""

    async def post_command(person):
        await person.comment(await person.open_issue("Tidy up"), "/janitor refactor")

    deliveries = await capture_deliveries(
        github, *map(post_command, itertools.islice(itertools.cycle(people), count))
    )
    return [delivery for delivery in deliveries if delivery.event == "issue_comment"]


async def _restart(service, *, runs_jobs):
    await service.stop()
    service.runs_jobs = runs_jobs
    await service.start()
