"""Events from before the installation, or before a bot was enabled, start no work."""

import pytest

from tests.support.blocking import block_call
from tests.support.scenario import start_harness
from tests.support.scripts.merges import wait_for_next_second
from tests.support.scripts.triage import ADMIT_ANSWER, TRIAGE_HEADING

AUTOMATIC_BOT_FILES = {
    ".github/janitor.yml": "triage: {auto: true}\nreview: {auto: true}\n",
    "README.md": "# Widgets\n",
}


@pytest.fixture(scope="module", params=["sweeps", "polling"])
async def polling_harness(request, tmp_path_factory):
    """A service that sweeps often beside its webhooks, or that has no webhooks."""
    is_polling = request.param == "polling"
    config = {"poll_seconds": 0.1, "sweep_seconds": 900 if is_polling else 1}
    variables = {"JANITOR_WEBHOOK_SECRET": ""} if is_polling else {}
    async with start_harness(
        tmp_path_factory.mktemp("backlog"), config, variables, forked=True
    ) as harness:
        if is_polling:
            harness.service.github.webhooks.url = None
        yield harness


@pytest.fixture
async def scenario(polling_harness):
    async with polling_harness.start_scenario() as scenario:
        yield scenario


async def wait_for_poll(scenario):
    """Wait for a whole poll that begins after now, and for what it starts."""
    start_index = len(scenario.github.exchanges)
    path = f"/repos/{scenario.repo.full_name}/git/matching-refs/heads"
    await scenario.github.wait_until(
        lambda: sum(call.path == path for call in scenario.github.exchanges[start_index:]) >= 3
    )
    await scenario.wait_until_idle()


async def open_backlog_items(scenario):
    await wait_for_next_second()  # The hardest case: the cutoff is within the same second.
    await scenario.maintainer.open_pull("topic", {"a": "1"})
    await scenario.maintainer.open_issue("Old")


async def assert_only_new_issue_is_triaged(scenario):
    await wait_for_poll(scenario)
    scenario.model.respond_once(TRIAGE_HEADING, ADMIT_ANSWER)
    issue = await scenario.maintainer.open_issue("New")
    await wait_for_poll(scenario)
    await scenario.assert_writes("comment")
    jobs = scenario.query(
        f"SELECT command, number FROM job WHERE repository_id = {scenario.repo.id}"
    )
    assert jobs == [("triage", issue.number)]


async def test_backlog_before_installation_starts_nothing(scenario):
    scenario.repo = await scenario.github.create_repository(
        f"{scenario.owner}/widgets", AUTOMATIC_BOT_FILES, installed=False
    )
    scenario.maintainer = scenario.repo.add_user("maintainer", role="write")
    await open_backlog_items(scenario)

    await scenario.github.install(scenario.repo)

    await assert_only_new_issue_is_triaged(scenario)


async def test_backlog_between_two_installations_starts_nothing(scenario):
    await scenario.create_repository(AUTOMATIC_BOT_FILES)
    await wait_for_poll(scenario)
    await scenario.github.remove_from_installation(scenario.repo)
    cursor_query = (
        f"SELECT 1 FROM record WHERE repository_id = {scenario.repo.id} AND kind = 'polling mark'"
    )
    await scenario.github.wait_until(lambda: not scenario.query(cursor_query))
    await open_backlog_items(scenario)

    await scenario.github.install(scenario.repo)

    await assert_only_new_issue_is_triaged(scenario)


async def test_backlog_before_auto_starts_nothing(scenario):
    await scenario.create_repository({"README.md": "# Widgets\n"})
    await wait_for_poll(scenario)

    # One poll finds all of it, and the deliveries come late.
    with block_call(scenario, f"{scenario.repo.full_name}/git/matching-refs") as reached:
        await scenario.github.wait_until(reached.is_set)
        async with scenario.github.webhooks.hold_deliveries(reverse=True):
            await open_backlog_items(scenario)
            await wait_for_next_second()
            await scenario.maintainer.push("main", AUTOMATIC_BOT_FILES)

    await wait_for_poll(scenario)
    scenario.take_new_writes()
    await assert_only_new_issue_is_triaged(scenario)
