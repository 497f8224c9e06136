"""Deliveries a second, with each server on one core and the sender on another."""

import os
from contextlib import contextmanager
from dataclasses import dataclass

from benchmarks.peers.load import LoadGenerator, capture_deliveries
from benchmarks.peers.servers import ServerProcess, start_pr_agent, start_probot
from benchmarks.peers.table import compute_medians
from tests.support.scenario import Scenario, start_harness

SECONDS = 1.5  # a turn
WARM_UP = 3  # turns, for Node's compiler above all


@dataclass
class ThroughputSample:
    rate: float
    microseconds: float  # of processor time, for each delivery


async def measure(table, directory, rounds):
    async with start_harness(directory, observer=None, workers=0) as harness:
        service = harness.service
        github = harness.service.github
        scenario = Scenario(harness.service, "acme0")
        command, *idle = await create_mixed_deliveries(
            github, await github.create_repository("acme0/widgets", {"README": "Hi\n"})
        )
        async with (
            start_pr_agent(github, service.model, directory) as pr_agent,
            start_probot(github, directory) as probot,
        ):
            janitor = ServerProcess.from_service(service)
            with _pin_to_separate_cores(janitor, pr_agent, probot):
                before = _count_stored(scenario)
                rates, answered = await _compare_rates(
                    table.report, github, (janitor, probot, pr_agent), [command], rounds
                )
                assert _count_stored(scenario) - before == answered, (
                    "a delivery was answered and not stored"
                )
                name = "Deliveries a second on one core, each stored by Janitor"
                table.compare(name, rates["Janitor"], "Probot", rates["Probot"], at_least=1)
                table.compare(
                    "The same", rates["Janitor"], "PR-Agent", rates["PR-Agent"], at_least=30
                )

                before = _count_stored(scenario)
                rates, answered = await _compare_rates(
                    table.report, github, (janitor, probot), [command, *idle], rounds
                )
                assert _count_stored(scenario) - before == -(-answered // 10), (
                    "not one in ten was stored"
                )
                name = "The same when nine in ten need no work"
                table.compare(name, rates["Janitor"], "Probot", rates["Probot"], at_least=2)


async def create_mixed_deliveries(github, repo):
    """Return one command and nine deliveries that need no work."""
    person = repo.add_user("maintainer", role="write")
    ci = repo.get_or_create_ci()
    head = repo.branches["main"]
    issue = await person.open_issue(
        "Tidy up", "The cart has grown three ways to add up its prices."
    )
    deliveries = await capture_deliveries(
        github,
        person.comment(issue, "/janitor help"),
        *(
            person.comment(issue, f"I agree with point {number}.\n\nLet us see `total` first.")
            for number in range(3)
        ),
        *(ci.report_check(head, f"test {number}", None) for number in range(3)),
        *(ci.report_status(head, f"build {number}", "pending") for number in range(3)),
    )
    assert len(deliveries) == 10, deliveries
    return deliveries


async def _compare_rates(report, github, servers, deliveries, rounds):
    """The median rates, and how many the first contender answered in all."""
    loads = [
        LoadGenerator(server.webhook, github.webhooks.secret, deliveries) for server in servers
    ]
    turns = [
        [await _measure_sample(*pair) for pair in zip(servers, loads, strict=True)]
        for _ in range(WARM_UP + rounds)
    ]
    results = {
        server.name: compute_medians(own)
        for server, *own in zip(servers, *turns[WARM_UP:], strict=True)
    }
    for name, result in results.items():
        report.record_figure(f"{name}'s processor time for a delivery", result.microseconds, "µs")
    return {name: result.rate for name, result in results.items()}, loads[0].answered


async def _measure_sample(server, load):
    spent = server.get_cpu_seconds()
    answered = load.answered
    rate = await load.send_at_max_rate(SECONDS)
    return ThroughputSample(
        rate, (server.get_cpu_seconds() - spent) / (load.answered - answered) * 1e6
    )


def _count_stored(scenario):
    return scenario.query("SELECT count(*) FROM inbox")[0][0]


@contextmanager
def _pin_to_separate_cores(*servers):
    cores = os.sched_getaffinity(0)
    for server in servers:
        server.pin_to_core(min(cores))
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
