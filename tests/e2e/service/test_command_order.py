"""Commands that arrive out of order, or behind a backlog."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest

from app.demo.model import Hang, WriteFiles
from tests.support.blocking import block_call
from tests.support.scripts import fixloop, merges, releases, reviews
from tests.support.scripts.refactor import (
    FILES,
    REFACTORED_PRICE,
    SINGLE_SESSION_SETTINGS,
    script_refactor,
)
from tests.support.scripts.schedules import get_cron_schedules
from tests.support.scripts.triage import load_case


async def deliver_reversed(scenario, subject, *commands):
    """Post `commands` in order, then deliver their webhooks serially, newest first."""
    async with scenario.github.webhooks.hold_deliveries() as held_deliveries:
        for command in commands:
            await scenario.maintainer.comment(subject, f"/janitor {command}")
        deliveries = held_deliveries[::-1]
        held_deliveries.clear()
    for delivery in deliveries:
        await scenario.github.webhooks.redeliver(delivery)
        await wait_for_inbox(scenario)


async def wait_for_inbox(scenario):
    """Wait until every command is handled. Unlike `wait_until_idle`, ignore running jobs."""
    while scenario.query("SELECT 1 FROM inbox WHERE handled = false AND sender != ''"):  # noqa: ASYNC110
        await asyncio.sleep(0.02)


@asynccontextmanager
async def block_queue(scenario, subject):
    """Keep one request on `subject` in processing, so that every later one there waits."""
    with block_call(scenario, "collaborators/blocker/permission") as reached:
        await scenario.repo.add_user("blocker", role="write").comment(subject, "/janitor help")
        await scenario.github.wait_until(reached.is_set)
        yield


async def start_refactor(scenario):
    await scenario.create_repository(FILES, settings=SINGLE_SESSION_SETTINGS)
    hang = Hang()
    script_refactor(scenario.model, WriteFiles({"price.sh": REFACTORED_PRICE}), hang)
    issue = await scenario.post_command("/janitor refactor")
    await hang.reached.wait()
    return issue, hang


async def wait_for_jobs(scenario):
    await scenario.wait_until_idle()
    scenario.take_new_writes()


def get_paused_bots(scenario):
    rows = scenario.query(
        f"SELECT value FROM record WHERE repository_id = {scenario.repo.id} AND kind = 'pauses'"
    )
    return set(json.loads(rows[0][0])["reasons"])


def has_reply(subject, text):
    return any(text in comment.body for comment in subject.app_comments)


@pytest.mark.parametrize(
    ("commands", "is_review_paused", "is_triage_paused"),
    [
        (("resume", "pause"), True, True),
        (("pause", "resume"), False, False),
        (("resume review", "pause"), True, True),
        (("resume", "pause review"), True, False),
        (("pause", "resume review"), False, True),
    ],
)
async def test_pause_and_resume_reversed_end_as_in_order(
    scenario, commands, is_review_paused, is_triage_paused
):
    await scenario.create_repository(FILES)
    issue = await scenario.maintainer.open_issue("Controls")

    await deliver_reversed(scenario, issue, *commands)

    await scenario.assert_writes(*["eyes", "comment"] * 2)
    paused_bots = get_paused_bots(scenario)
    assert bool(paused_bots & {"*", "review"}) == is_review_paused
    assert bool(paused_bots & {"*", "triage"}) == is_triage_paused
    assert "A newer " in issue.app_comments[-1].body


@pytest.mark.parametrize(
    ("commands", "is_snoozed", "is_declined"),
    [
        (("snooze 3d", "snooze off"), False, False),
        (("snooze off", "snooze 3d"), True, False),
        (("snooze 3d", "admit"), False, False),
        (("admit", "snooze 3d"), True, False),
        (("admit", "decline"), False, True),
        (("decline", "admit"), False, False),
    ],
)
async def test_decisions_reversed_end_as_in_order(scenario, commands, is_snoozed, is_declined):
    await scenario.create_repository(FILES)
    issue = await scenario.maintainer.open_issue("Maybe")

    await deliver_reversed(scenario, issue, *commands)

    await scenario.assert_writes(*["eyes", "comment"] * 2)
    case = load_case(scenario, issue)
    assert (case.snoozed_until is not None) == is_snoozed
    assert (case.stage == "declined") == is_declined


@pytest.mark.parametrize("older_command", ["stop", "decline"])
async def test_late_stop_keeps_job_requested_by_newer_command(scenario, older_command):
    issue, hang = await start_refactor(scenario)

    await deliver_reversed(scenario, issue, older_command, "refactor")
    hang.release()

    await wait_for_jobs(scenario)
    assert [pull.state for pull in scenario.repo.pulls] == ["open"]
    assert has_reply(issue, "A newer ")


async def test_retry_delivered_after_newer_stop_starts_nothing(scenario):
    issue, _ = await start_refactor(scenario)

    await deliver_reversed(scenario, issue, "retry", "stop")

    await wait_for_jobs(scenario)
    assert has_reply(issue, "This `retry` arrived after the `stop`")
    assert len(scenario.model.list_turns("# Implement")) == 1


async def test_merge_delivered_after_newer_stop_and_merge_keeps_order(scenario):
    pull = await merges.open_mergeable_pull(scenario, green=False)
    merge_command = f"merge {pull.head_sha[:7]}"

    await deliver_reversed(scenario, pull, merge_command, "stop", merge_command)
    await scenario.repo.get_or_create_ci().report_check(pull.head_sha, "test", "success")

    await wait_for_jobs(scenario)
    assert has_reply(pull, "A newer `merge`")
    assert pull.merged


async def test_waive_reversed_keeps_newer_reason(scenario):
    pull = await merges.open_mergeable_pull(scenario)

    await deliver_reversed(scenario, pull, "waive Older.", "waive Newer.")

    await wait_for_jobs(scenario)
    [(review_record,)] = scenario.query(
        f"SELECT value FROM record WHERE repository_id = {scenario.repo.id} AND kind = 'reviews'"
    )
    assert json.loads(review_record)["waiver"]["reason"] == "Newer."


@pytest.mark.parametrize(
    ("commands", "is_released"),
    [
        (("release", "release cancel"), False),
        (("release cancel", "release"), True),
        (("stop", "release"), True),
    ],
)
async def test_release_reversed_ends_as_in_order(scenario, commands, is_released):
    repo = await releases.create_released_repository(scenario)
    sha = await releases.push_to_main(scenario, "fix: round prices", checks=None)
    issue = await scenario.maintainer.open_issue("Release")

    await deliver_reversed(scenario, issue, *commands)
    await scenario.wait_until_idle()
    await repo.get_or_create_ci().report_check(sha, "test", "success")

    await wait_for_jobs(scenario)
    assert ("refs/tags/v1.2.1" in repo.git.refs) == is_released


@pytest.mark.parametrize("command", ["stop", "decline"])
async def test_stop_behind_backlog_ends_job_and_covers_waiting_commands(scenario, command):
    issue, hang = await start_refactor(scenario)

    async with block_queue(scenario, issue):
        for index in range(12):  # More than the command rate limit.
            await scenario.maintainer.comment(issue, f"/janitor refactor Part {index}.")
        await scenario.maintainer.comment(issue, f"/janitor {command}")
        await scenario.github.wait_until(lambda: " by `maintainer`." in issue.app_comments[0].body)
        hang.release()

    await wait_for_jobs(scenario)
    assert not scenario.repo.pulls
    assert len(scenario.model.list_turns("# Plan")) == 1
    assert has_reply(issue, f"arrived after the `{command}`")


async def test_pause_behind_backlog_takes_effect_for_writer_only(scenario):
    await scenario.create_repository(FILES)
    issue = await scenario.maintainer.open_issue("Controls")

    async with block_queue(scenario, issue):
        await scenario.maintainer.comment(issue, "/janitor resume review")
        await scenario.outsider.comment(issue, "/janitor pause triage")
        await scenario.maintainer.comment(issue, "/janitor pause review")
        await scenario.github.wait_until(lambda: has_reply(issue, "has stopped running"))

    await wait_for_jobs(scenario)
    assert get_paused_bots(scenario) == {"review"}


async def test_decline_behind_backlog_keeps_waiting_gate_from_merging(scenario):
    pull = await merges.open_mergeable_pull(
        scenario, "merge: {policy: all, wait_for_checks: 0}\n", green=False
    )

    async with block_queue(scenario, pull):
        await scenario.repo.get_or_create_ci().report_check(pull.head_sha, "test", "success")
        await scenario.maintainer.comment(pull, "/janitor decline")
        await scenario.github.wait_until(lambda: has_reply(pull, "Declined by"))

    await wait_for_jobs(scenario)
    assert not pull.merged


async def test_commands_of_one_comment_are_each_answered_after_processing_error(scenario):
    await scenario.create_repository(FILES)
    scenario.github.faults.fail("collaborators/maintainer/permission", 422)

    issue = await scenario.post_command("/janitor status\n/janitor help")

    await scenario.assert_writes("eyes", "comment", "comment")
    assert issue.app_comments[0].body.startswith("`status` could not be completed.")
    assert issue.app_comments[1].body.startswith("Start a line with")


async def test_dismiss_reversed_keeps_newer_reason(scenario):
    await scenario.create_repository(reviews.PROJECT)
    reviews.script_review(scenario.model, reviews.BUG)
    pull = await scenario.maintainer.open_pull("topic", {"cart.py": reviews.BUGGY_CART})
    await scenario.post_command("/janitor review", on=pull)
    await wait_for_jobs(scenario)

    await deliver_reversed(scenario, pull, "dismiss F1 Older.", "dismiss F1 Newer.")

    await wait_for_jobs(scenario)
    records = scenario.query(f"SELECT value FROM record WHERE repository_id = {scenario.repo.id}")
    assert "Newer." in str(records)
    assert "Older." not in str(records)
    assert has_reply(pull, "A newer `dismiss`")


@pytest.mark.parametrize(
    ("commands", "expected_schedule_count"),
    [
        (("fixloop --every daily", "stop"), 0),
        (("stop", "fixloop --every hourly"), 1),
        (("fixloop --every weekly", "fixloop --every hourly"), 1),
    ],
)
async def test_schedule_commands_reversed_end_as_in_order(
    scenario, commands, expected_schedule_count
):
    await scenario.create_repository(fixloop.create_project_files(1))
    scenario.model.respond_always(fixloop.REVIEW_HEADING, fixloop.CLEAN_REVIEW)
    issue = await scenario.maintainer.open_issue("Schedule")

    await deliver_reversed(scenario, issue, *commands)

    await wait_for_jobs(scenario)
    crons = get_cron_schedules(scenario).values()
    assert [cron.split()[1:] for cron in crons] == [["*"] * 4] * expected_schedule_count


async def test_stop_overtaking_waiting_release_step_prevents_tag(scenario):
    repo = await releases.create_released_repository(scenario)
    sha = await releases.push_to_main(scenario, "fix: round prices", checks=None)
    issue = await scenario.post_command("/janitor release")
    await wait_for_jobs(scenario)

    with block_call(scenario, "checks/list-for-ref") as reached:
        await repo.get_or_create_ci().report_check(sha, "test", "success")
        await scenario.github.wait_until(reached.is_set)
        await scenario.maintainer.comment(issue, "/janitor stop")
        await scenario.github.wait_until(lambda: has_reply(issue, "Cancelled the release."))

    await scenario.assert_writes("eyes", "comment")
    assert "refs/tags/v1.2.1" not in repo.git.refs
