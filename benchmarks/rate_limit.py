"""Counts the requests of a large idle installation, and the writes of installing on a larger one.

The service's allowances are per poll and per sweep, so the intervals are shortened, and an hour is
the number of polls and sweeps that it has with the default settings.
"""

import asyncio
import tempfile
from pathlib import Path

from app.demo.github import SimulatedPull
from app.demo.github.state.git import format_identity
from tests.support.scenario import Scenario, start_harness

REPOSITORY_COUNT = 100
PULLS_PER_REPOSITORY = 10
INSTALLED_REPOSITORY_COUNT = 300
HOURLY_LIMIT = 5000
FILES = {"a.txt": "1\n", ".github/janitor.yml": "test: ''\n"}
POLL_SECONDS = 20
POLLS_PER_QUARTER_HOUR = 45
SWEEPS_PER_HOUR = 4
SHORTENED_SWEEP_SECONDS = 20
NO_SWEEP_SECONDS = 100_000
TIMEOUT_SECONDS = 900
LISTING_OPERATION = "apps/list-repos-accessible-to-installation"


async def run(report):
    config = {"poll_seconds": 0.2, "sweep_seconds": NO_SWEEP_SECONDS}
    with tempfile.TemporaryDirectory() as directory:
        async with start_harness(Path(directory), config, observer=None) as harness:
            scenario = Scenario(harness.service, "acme0")
            scenario.github.faults.hourly_quota = 1_000_000  # Hours pass within its window.
            repositories = await _install_on_repositories(
                scenario, REPOSITORY_COUNT, PULLS_PER_REPOSITORY
            )
            sweep_cost = await _measure_with_webhooks(scenario, report)
            await _measure_with_polling(scenario, report, sweep_cost)
            await _measure_command_delay(scenario, report, repositories[-1])
    with tempfile.TemporaryDirectory() as directory:
        async with start_harness(Path(directory), observer=None) as harness:
            await _measure_installation(Scenario(harness.service, "acme0"), report)


async def _install_on_repositories(scenario, repository_count, pull_count):
    repositories = []
    for number in range(repository_count):
        name = f"{scenario.owner}/project{number}"
        repo = await scenario.github.create_repository(name, FILES, installed=False)
        for _ in range(pull_count):
            await _add_pull(repo)
        repositories.append(repo)
    await asyncio.sleep(1)  # GitHub's times are in whole seconds, and the rest is backlog.
    for repo in repositories:
        repo.selected = True
    await scenario.github.install(repositories[0])
    await scenario.github.wait_until(
        lambda: _count_records(scenario, "inventory") == repository_count, TIMEOUT_SECONDS
    )
    return repositories


async def _add_pull(repo):
    """Add a pull request without computing its diff, which would take most of the run."""
    author = repo.add_user("maintainer", role="write").account
    branch = f"topic{repo.next_number}"
    base_sha = repo.branches["main"]
    identity = format_identity(author.login, author.email)
    head_sha = await repo.git.commit_files(base_sha, {"a.txt": branch}, branch, identity)
    await repo.git.set_ref(f"refs/heads/{branch}", head_sha)
    repo.issues_by_number[repo.next_number] = SimulatedPull(
        repository=repo,
        number=repo.next_number,
        author=author,
        title=branch,
        body="",
        source=repo,
        head=branch,
        base="main",
        draft=False,
        head_sha=head_sha,
        base_sha=base_sha,
    )


async def _measure_with_webhooks(scenario, report):
    """Play the costliest hour. A token is renewed after 45 minutes, so it has two renewals."""
    await _restart_service(scenario, SHORTENED_SWEEP_SECONDS)
    await _wait_for_rounds(scenario, 1)
    start_index = len(scenario.github.exchanges)
    for sweep_count in (SWEEPS_PER_HOUR - 1, 1):
        scenario.github.expire_tokens()
        await _wait_for_rounds(scenario, sweep_count)
    charged_count = _count_charged_requests(scenario.github.exchanges[start_index:])
    report.record_figure(
        "charged requests in an idle hour, with webhooks", charged_count, at_most=HOURLY_LIMIT / 10
    )
    return charged_count


async def _measure_with_polling(scenario, report, sweep_cost):
    """Play a quarter of an hour with one renewal. Four of them, and the sweeps, bound an hour."""
    scenario.github.webhooks.url = None
    scenario.service.variables["JANITOR_WEBHOOK_SECRET"] = ""
    await _restart_service(scenario, NO_SWEEP_SECONDS)
    await _wait_for_rounds(scenario, 1)
    start_index = len(scenario.github.exchanges)
    scenario.github.expire_tokens()
    await _wait_for_rounds(scenario, POLLS_PER_QUARTER_HOUR)
    exchanges = scenario.github.exchanges[start_index:]
    report.record_figure(
        "charged requests in an idle hour, with polling (upper bound)",
        4 * _count_charged_requests(exchanges) + sweep_cost,
        at_most=HOURLY_LIMIT / 2,
    )
    report.record_figure("requests a minute, including 304s", len(exchanges) / 15, at_most=900)


async def _measure_command_delay(scenario, report, repo):
    maintainer = repo.add_user("maintainer", role="write")
    await maintainer.comment(repo.pulls[0], "/janitor status")
    start_index = len(scenario.github.exchanges)
    await scenario.github.wait_until(
        lambda: scenario.query("SELECT 1 FROM inbox WHERE request ->> 'command' = 'status'"),
        TIMEOUT_SECONDS,
    )
    poll_count = max(_count_rounds(scenario.github.exchanges[start_index:]), 1)
    report.record_figure(
        "polling interval until a command is seen", poll_count * POLL_SECONDS, "s", at_most=60
    )


async def _measure_installation(scenario, report):
    await _install_on_repositories(scenario, INSTALLED_REPOSITORY_COUNT, pull_count=0)
    await scenario.wait_until_idle(TIMEOUT_SECONDS)
    github = scenario.github
    name = f"installing on {INSTALLED_REPOSITORY_COUNT} repositories"
    report.record_figure(f"writes for {name}", len(github.writes), at_most=0)
    report.record_figure(f"charged requests for {name}", _count_charged_requests(github.exchanges))


async def _restart_service(scenario, sweep_seconds):
    """Wait for the reads that only a start makes: each repository's settings and baseline."""
    await scenario.service.stop()
    scenario.service.config["sweep_seconds"] = sweep_seconds
    exchanges = scenario.github.exchanges
    start_index = len(exchanges)
    await scenario.service.start()

    def count_repositories_with_settings():
        calls = exchanges[start_index:]
        return len({call.path for call in calls if call.operation == "git/get-blob"})

    await scenario.github.wait_until(
        lambda: count_repositories_with_settings() == REPOSITORY_COUNT, TIMEOUT_SECONDS
    )
    await scenario.github.wait_until(
        lambda: _count_records(scenario, "polling mark", "read_until") == REPOSITORY_COUNT,
        TIMEOUT_SECONDS,
    )


async def _wait_for_rounds(scenario, round_count):
    """Wait until `round_count` more polls or sweeps have started."""
    exchanges = scenario.github.exchanges
    for _ in range(round_count):
        start_index = len(exchanges)
        await scenario.github.wait_until(
            lambda start_index=start_index: _count_rounds(exchanges[start_index:]), TIMEOUT_SECONDS
        )


def _count_rounds(exchanges):
    """Each poll and each sweep starts by listing the installation's repositories."""
    return sum(
        exchange.operation == LISTING_OPERATION
        and exchange.query.get("page") == "1"
        and exchange.status != 401
        for exchange in exchanges
    )


def _count_charged_requests(exchanges):
    return sum(exchange.token is not None and exchange.status != 304 for exchange in exchanges)


def _count_records(scenario, kind, field=None):
    condition = f"AND value ->> '{field}' IS NOT NULL" if field else ""
    return scenario.query(f"SELECT count(*) FROM record WHERE kind = '{kind}' {condition}")[0][0]
