"""Simulated users who perform one action a minute, in each repository in turn."""

import asyncio
from collections.abc import Sequence
from itertools import cycle, product

from app.demo.activity.tasks import CURRENCY_CODES, UNPADDED_CENTS, CurrencyFeature
from app.demo.github import HostedRepository, SimulatedGitHub, SimulatedPull, SimulatedUser
from app.demo.scenarios.ci import start_ci
from app.demo.scenarios.pipeline import MERGE_SETTINGS, PACKAGE_FILES, TRIAGE_SETTINGS
from app.demo.scenarios.sample_project import PROJECT_FILES, build_settings_file

REPOSITORY_NAMES = ("bakery", "bookshop", "florist")
SETTINGS = build_settings_file(f"{TRIAGE_SETTINGS}implement: {{auto: true}}\n{MERGE_SETTINGS}")
# Each of the three repositories gets at most seven actions in 20 minutes. Ten would trigger the
# flood throttle.
ACTION_INTERVAL_SECONDS = 60
MAX_REVIEW_POLLS = 20
REVIEW_POLL_SECONDS = 15
WELCOME_ISSUE_BODY = """Type one of these below, and watch the dashboard.

    /janitor refactor
    /janitor scan bugs
    /janitor status
    /janitor help"""


async def create_repositories(github: SimulatedGitHub) -> list[HostedRepository]:
    """Create the repositories before any is installed, so that no bot picks up a first issue."""
    repositories = [await _create_repository(github, name) for name in REPOSITORY_NAMES]
    for repo in repositories:
        await github.install(repo)
        start_ci(github, repo)
    return repositories


async def simulate_user_activity(repositories: Sequence[HostedRepository]) -> None:
    actions = cycle(
        (
            _request_feature,
            _open_defective_pull,
            _request_feature_as_outsider,
            _report_bug,
            _request_declined_feature,
        )
    )
    async with asyncio.TaskGroup() as group:
        for index, (code, repo) in enumerate(product(CURRENCY_CODES, repositories)):
            # The first round is faster, so that every repository shows activity early.
            await asyncio.sleep(
                ACTION_INTERVAL_SECONDS
                if index >= len(repositories)
                else index * REVIEW_POLL_SECONDS / 2
            )
            group.create_task(next(actions)(repo, CurrencyFeature(code)))


async def _create_repository(github: SimulatedGitHub, name: str) -> HostedRepository:
    repo = await github.create_repository(
        f"acme/{name}", PROJECT_FILES | PACKAGE_FILES | SETTINGS, installed=False
    )
    await _add_writer(repo, "maintainer").open_issue("Try a command here", WELCOME_ISSUE_BODY)
    await _add_writer(repo, "maintainer").release("v1.0.0")
    return repo


def _add_writer(repo: HostedRepository, login: str = "colleague") -> SimulatedUser:
    return repo.add_user(login, role="write")


async def _request_feature(repo: HostedRepository, currency: CurrencyFeature) -> None:
    await _add_writer(repo).open_issue(currency.feature_title, "We have customers there now.")


async def _request_feature_as_outsider(repo: HostedRepository, currency: CurrencyFeature) -> None:
    await repo.add_user("outsider").open_issue(
        currency.feature_title, "I would order more if I could read the prices."
    )


async def _request_declined_feature(repo: HostedRepository, currency: CurrencyFeature) -> None:
    await _add_writer(repo).open_issue(currency.declined_title, "It might come in useful.")


async def _report_bug(repo: HostedRepository, currency: CurrencyFeature) -> None:
    await _add_writer(repo).push(
        "main", currency.build_module(UNPADDED_CENTS), f"feat: show prices in {currency.code}"
    )
    await _add_writer(repo).open_issue(
        currency.bug_title, "A customer noticed it on a receipt.", labels=["bug"]
    )


async def _open_defective_pull(repo: HostedRepository, currency: CurrencyFeature) -> None:
    branch = currency.code.lower()
    pull = await _add_writer(repo).open_pull(
        branch, currency.build_module(UNPADDED_CENTS), title=currency.feature_title
    )
    for _ in range(MAX_REVIEW_POLLS):
        await asyncio.sleep(REVIEW_POLL_SECONDS)
        if pull.state != "open":
            return
        if _get_review_conclusion(pull) == "success":
            await _add_writer(repo, "maintainer").comment(pull, "/janitor merge")
            return
        if _get_review_conclusion(pull) == "failure" and len(pull.commits) == 1:
            await _add_writer(repo).push(
                branch, currency.build_module() | currency.test_files, "fix: pad the cents"
            )


def _get_review_conclusion(pull: SimulatedPull) -> str | None:
    for run in reversed(pull.repository.check_runs):
        if run.name == "janitor/review" and run.head_sha == pull.head_sha:
            return run.conclusion
    return None
