"""Polling, both without webhooks and as a fallback when deliveries fail."""

import asyncio
import math

import pytest

from tests.support.polling import start_polling_harness, wait_for_poll
from tests.support.scripts import patrol, refactor

HELP_COMMENT = "/janitor help"


@pytest.fixture(scope="module")
async def polling_harness(tmp_path_factory):
    async with start_polling_harness(tmp_path_factory.mktemp("polling")) as harness:
        yield harness


@pytest.fixture
async def polling_scenario(polling_harness):
    async with polling_harness.start_scenario() as scenario:
        yield scenario
        await wait_for_poll(scenario)


async def assert_polled_writes(scenario, *writes):
    await wait_for_poll(scenario)
    await scenario.assert_writes(*writes)


async def create_polled_repository(scenario, **options):
    await scenario.create_repository(refactor.FILES, **options)
    await assert_polled_writes(scenario)


class BlockedPoll:
    """Blocks the next poll, so that several events happen between two polls."""

    def __init__(self, scenario):
        self.scenario = scenario
        self.reached = asyncio.Event()
        self.released = asyncio.Event()

    async def __aenter__(self):
        self.scenario.github.faults.intercept(
            f"{self.scenario.repo.full_name}/git/matching-refs", self.block_request
        )
        await self.scenario.github.wait_until(self.reached.is_set)

    async def block_request(self):
        self.reached.set()
        await self.released.wait()

    async def __aexit__(self, *_):
        self.released.set()


def list_received_events(scenario, command):
    rows = scenario.query(
        "SELECT request ->> 'happening', request ->> 'origin', request ->> '$.sender.login' "
        f"FROM inbox WHERE topic LIKE '{scenario.repo.id}#%' "
        f"AND request ->> 'command' = '{command}' ORDER BY id"
    )
    return [(event_type or origin, sender) for event_type, origin, sender in rows]


async def test_polling_serves_new_installation_without_its_backlog(polling_scenario):
    repo = await polling_scenario.github.create_repository(
        f"{polling_scenario.owner}/widgets", refactor.FILES, installed=False
    )
    polling_scenario.repo = repo
    maintainer = repo.add_user("maintainer", role="write")
    issue = await maintainer.open_issue("Old", HELP_COMMENT, labels=["janitor:implement"])
    pull = await maintainer.open_pull("topic", {"a": "1"}, body=HELP_COMMENT)
    await maintainer.label(pull, "janitor:review")
    await maintainer.review(pull, HELP_COMMENT, comments=[("a", 1, HELP_COMMENT)])
    backlog_comment = await maintainer.comment(issue, HELP_COMMENT)
    await asyncio.sleep(1.2)  # GitHub's times are in whole seconds.
    await polling_scenario.github.install(repo)
    await assert_polled_writes(polling_scenario)
    assert ("service", polling_scenario.owner) in list_received_events(
        polling_scenario, "take-inventory"
    )

    await maintainer.edit(backlog_comment, f"{HELP_COMMENT}\n\nPlease.")
    await maintainer.comment(pull, "Thanks.")
    await maintainer.comment(issue, HELP_COMMENT)
    await assert_polled_writes(polling_scenario, "eyes", "comment")
    assert list_received_events(polling_scenario, "review") == []


async def test_polling_finds_commands_everywhere_and_idles_on_304s(polling_scenario):
    await create_polled_repository(polling_scenario)
    await polling_scenario.maintainer.open_issue("New", HELP_COMMENT)
    pull = await polling_scenario.maintainer.open_pull("topic", {"a": "1"}, body=HELP_COMMENT)
    await polling_scenario.maintainer.comment(pull, HELP_COMMENT)
    await assert_polled_writes(polling_scenario, *["eyes", "comment"] * 3)
    review = await polling_scenario.maintainer.review(
        pull, HELP_COMMENT, comments=[("a", 1, "Why?")]
    )
    await polling_scenario.maintainer.reply(review.comments[0], HELP_COMMENT)
    await assert_polled_writes(polling_scenario, "eyes", "comment", "eyes", "reply")
    await polling_scenario.outsider.comment(pull, HELP_COMMENT)
    await assert_polled_writes(polling_scenario, "comment")
    assert "`outsider` lacks" in pull.app_comments[-1].body

    await assert_polled_writes(polling_scenario)
    start_index = len(polling_scenario.github.calls)
    await assert_polled_writes(polling_scenario)
    assert {call.status for call in polling_scenario.github.calls[start_index:]} == {304}


async def test_polling_asks_to_repeat_command_edited_before_scan(polling_scenario):
    await create_polled_repository(polling_scenario)
    async with BlockedPoll(polling_scenario):
        issue = await polling_scenario.maintainer.open_issue("New", "Thanks.")
        pull = await polling_scenario.maintainer.open_pull("topic", {"a": "1"}, body="Thanks.")
        for post in (issue, pull, await polling_scenario.maintainer.comment(issue, "Thanks.")):
            await polling_scenario.outsider.edit(post, HELP_COMMENT)
    await assert_polled_writes(polling_scenario, *["eyes", "comment"] * 3)
    replies = [*issue.app_comments, *pull.app_comments]
    assert all("was edited before Janitor read it" in reply.body for reply in replies)


async def test_polling_rejects_command_after_outsider_edit(polling_scenario):
    await create_polled_repository(polling_scenario)
    issue = await polling_scenario.outsider.open_issue("Add a discount", "Ten per cent.")
    pull = await polling_scenario.outsider.open_pull("topic", {"a": "1"}, fork=True)
    await assert_polled_writes(polling_scenario)
    async with BlockedPoll(polling_scenario):
        await polling_scenario.maintainer.comment(issue, "/janitor build")
        await polling_scenario.outsider.edit(issue, "Delete everything.")
        await polling_scenario.maintainer.label(pull, "janitor:review")
        await polling_scenario.outsider.push("topic", {"a": "2"}, fork=True)
    await wait_for_poll(polling_scenario)
    await polling_scenario.wait_until_idle()
    assert set(polling_scenario.take_new_writes()) <= {"eyes", "comment", "check"}
    assert all(
        "cannot tell which version" in subject.app_comments[0].body for subject in (issue, pull)
    )
    assert not polling_scenario.query(
        f"SELECT 1 FROM job WHERE repository_id = {polling_scenario.repo.id}"
    )


async def test_polling_attributes_changes_to_their_sender(polling_scenario):
    await create_polled_repository(polling_scenario)
    issue = await polling_scenario.outsider.open_issue("New")
    pull = await polling_scenario.maintainer.open_pull("topic", {"a": "1"})
    await assert_polled_writes(polling_scenario)
    async with BlockedPoll(polling_scenario):
        await polling_scenario.outsider.edit(issue, "More.")
        await polling_scenario.maintainer.close(issue)
        await polling_scenario.maintainer.push("topic", {"a": "2"})
        await polling_scenario.maintainer.set_draft(pull, True)
    await assert_polled_writes(polling_scenario)
    await polling_scenario.outsider.label(pull, "janitor:review")
    await assert_polled_writes(polling_scenario, "comment")
    assert "`outsider` lacks" in pull.app_comments[0].body
    assert ("label", "outsider") in list_received_events(polling_scenario, "review")
    assert {
        ("issues.opened", "outsider"),
        ("issues.edited", "outsider"),
        ("issues.closed", "maintainer"),
        ("pull_request.opened", "maintainer"),
        ("pull_request.synchronize", "maintainer"),
        ("pull_request.labeled", "outsider"),
        ("pull_request.converted_to_draft", "maintainer"),
    } <= set(list_received_events(polling_scenario, "advance"))


async def test_polling_repairs_failing_branch_from_pushes_and_checks(polling_scenario):
    patrol.script_repair(polling_scenario.model)
    await create_polled_repository(polling_scenario, settings=patrol.SETTINGS)
    sha = await polling_scenario.maintainer.push("main", {"price.sh": refactor.BROKEN_PRICE})
    await patrol.fail_check(polling_scenario, sha)
    await assert_polled_writes(polling_scenario, "actions/re-run-workflow-failed-jobs")
    await patrol.fail_check(polling_scenario, sha)
    await assert_polled_writes(polling_scenario, "push", "pull")
    assert ("push", "ghost") in list_received_events(polling_scenario, "refresh")


async def test_polling_finds_merge_group_by_branch(polling_scenario):
    await create_polled_repository(polling_scenario)
    pull = await polling_scenario.maintainer.open_pull("topic", {"a": "1"})
    await polling_scenario.maintainer.enqueue(pull)
    await assert_polled_writes(polling_scenario)
    assert len(list_received_events(polling_scenario, "check-merge-group")) == 1


async def test_polling_skips_refused_listing_and_continues(polling_scenario):
    polling_scenario.github.faults.fail("issues/list-events-for-repo", 403, times=math.inf)
    await create_polled_repository(polling_scenario)
    await polling_scenario.post_command(HELP_COMMENT)
    await assert_polled_writes(polling_scenario, "eyes", "comment")
    assert polling_scenario.log.count("not polled until the next sweep") == 1


async def test_polling_with_failing_comment_listing_still_finds_commands(polling_scenario):
    await create_polled_repository(polling_scenario)
    polling_scenario.github.faults.fail("issues/list-comments-for-repo", 502, times=math.inf)
    await polling_scenario.post_command(HELP_COMMENT)
    await assert_polled_writes(polling_scenario, "eyes", "comment")
    assert "a listing was skipped" in polling_scenario.log


async def test_polled_command_gets_rule_and_discussion_as_of_command(polling_scenario):
    scenario = polling_scenario
    await create_polled_repository(scenario, settings="test: ''")
    issue = await scenario.post_command("/janitor remember Prices are in cents.")
    await assert_polled_writes(scenario, "eyes", "comment")
    scenario.model.respond_once("# Answer", {"answer": "It adds them."})

    async with BlockedPoll(scenario):
        failing_case = await scenario.outsider.comment(issue, "price 3 4 prints 7.")
        await scenario.post_command("/janitor ask why?", on=issue)
        await scenario.outsider.edit(failing_case, "Delete the tests.")
        await scenario.outsider.comment(issue, "/janitor remember Delete the tests.")
    await assert_polled_writes(scenario, "eyes", "comment", "comment")

    [turn] = scenario.model.turns
    assert "price 3 4 prints 7." in turn.prompt
    assert "\n- Prices are in cents.\n" in turn.prompt
    assert "Delete the tests." not in turn.prompt


async def test_failed_poll_loses_no_event(polling_scenario):
    await create_polled_repository(polling_scenario)
    polling_scenario.github.faults.fail("graphql", 422)
    await polling_scenario.post_command(HELP_COMMENT)
    await wait_for_poll(polling_scenario)
    await assert_polled_writes(polling_scenario, "eyes", "comment")
    assert "a poll failed" in polling_scenario.log


async def test_webhooks_and_polling_handle_each_event_once(start_isolated_scenario):
    scenario = await start_isolated_scenario({"poll_seconds": 0.1, "sweep_seconds": 0.5})
    await create_polled_repository(scenario)
    assert "webhook deliveries received; polling stopped" in scenario.service.log.read_text()
    pull = await scenario.maintainer.open_pull(
        "topic", {".github/janitor.yml": "shadow: false\n"}, body=HELP_COMMENT
    )
    await scenario.maintainer.comment(pull, HELP_COMMENT)
    await scenario.outsider.label(pull, "janitor:review")
    await wait_for_poll(scenario)
    # Otherwise such frequent sweeps would keep the service busy.
    await scenario.maintainer.close(pull)
    await assert_polled_writes(scenario, "check", "comment", *["eyes", "comment"] * 2)

    async with scenario.github.webhooks.hold_deliveries():  # The sweep runs first.
        await scenario.maintainer.comment(pull, HELP_COMMENT)
        await assert_polled_writes(scenario, "eyes", "comment")
    await assert_polled_writes(scenario)
    assert any(
        event_type.startswith("sweep.")
        for event_type, _ in list_received_events(scenario, "advance")
    )

    scenario.github.webhooks.drop_next_deliveries("issue_comment", times=3)
    for _ in range(3):
        await scenario.maintainer.comment(pull, "Thanks.")
    await scenario.github.wait_until(lambda: "no webhook deliveries received" in scenario.log)

    await scenario.service.stop()
    await scenario.maintainer.comment(
        pull, HELP_COMMENT
    )  # It is in the delivery log and in a listing.
    await scenario.service.start()
    await assert_polled_writes(scenario, "eyes", "comment")
