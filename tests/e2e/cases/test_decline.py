"""Declining a case ends Janitor's work on it, whichever bot did it."""

import asyncio

import pytest

from app.demo.model import Hang, WriteFiles
from tests.support.scripts.refactor import (
    FILES,
    REFACTORED_PRICE,
    SINGLE_SESSION_SETTINGS,
    script_refactor,
)
from tests.support.scripts.triage import load_case


@pytest.mark.parametrize(
    "settings", ["", "merge: {policy: bot}\n"], ids=["defaults", "merge policy"]
)
async def test_decline_closes_pull_request_that_does_not_close_issue(scenario, settings):
    repo = await scenario.create_repository(FILES, settings=SINGLE_SESSION_SETTINGS + settings)
    script_refactor(scenario.model)
    issue = await scenario.post_command("/janitor refactor")
    other_issue = await scenario.post_command("/janitor refactor")
    await scenario.wait_until_idle()

    await scenario.post_command("/janitor decline Not now.", on=issue)

    await scenario.wait_until_idle()
    scenario.take_new_writes()
    states = {pull.head.split("-")[1]: pull.state for pull in repo.pulls}
    assert states == {str(issue.number): "closed", str(other_issue.number): "open"}
    [closed_pull] = [pull for pull in repo.pulls if pull.state == "closed"]
    assert load_case(scenario, closed_pull).reason == "Declined by `maintainer`: Not now."
    assert issue.state == "open"


async def test_decline_while_pull_request_is_being_opened_closes_it(scenario):
    repo = await scenario.create_repository(FILES, settings=SINGLE_SESSION_SETTINGS)
    script_refactor(scenario.model)
    unblock_event = asyncio.Event()
    scenario.github.faults.intercept("pulls/create", unblock_event.wait, after=True)

    async with scenario.github.webhooks.hold_deliveries() as held_deliveries:
        issue = await scenario.post_command("/janitor refactor")
        await scenario.github.webhooks.redeliver(held_deliveries.pop())
        await scenario.github.wait_until(lambda: repo.pulls)
        await scenario.post_command("/janitor decline", on=issue)
        await scenario.github.webhooks.redeliver(held_deliveries.pop())
        await scenario.wait_until_idle()
        unblock_event.set()

    await scenario.wait_until_idle()
    scenario.take_new_writes()
    assert repo.pulls[0].state == "closed"


async def test_retry_of_declined_case_needs_admit(scenario):
    repo = await scenario.create_repository(FILES, settings=SINGLE_SESSION_SETTINGS)
    script_refactor(scenario.model)
    scenario.model.respond_once(
        "# Implement", WriteFiles({"price.sh": REFACTORED_PRICE}), hang := Hang()
    )
    issue = await scenario.post_command("/janitor refactor")
    await hang.reached.wait()
    await scenario.post_command("/janitor decline", on=issue)
    await scenario.assert_writes(*["eyes", "comment"] * 2)

    await scenario.post_command("/janitor retry", on=issue)
    await scenario.assert_writes("eyes", "comment")
    assert "This case is declined" in issue.app_comments[-1].body

    await scenario.post_command("/janitor admit\n/janitor retry", on=issue)
    await scenario.wait_until_idle()
    scenario.take_new_writes()
    assert [pull.state for pull in repo.pulls] == ["open"]
