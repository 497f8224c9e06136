"""GitHub or the model is down beyond all immediate retries, and work resumes automatically."""

import asyncio
import math

import pytest

from app.demo.model import Hang, ReturnHttpStatus
from tests.support.monitoring import fetch_metrics, fetch_path
from tests.support.scenario import start_harness
from tests.support.scripts.refactor import (
    CLEAN_REVIEW,
    FILES,
    PLAN,
    REVIEWED_SETTINGS,
    script_refactor,
)


@pytest.fixture(scope="module")
async def harness_without_retries(tmp_path_factory):
    async with start_harness(
        tmp_path_factory.mktemp("outages"), {"agents": {"default": {"retries": 0}}}, forked=True
    ) as harness:
        yield harness


@pytest.fixture
async def scenario(harness_without_retries):
    async with harness_without_retries.start_scenario() as scenario:
        yield scenario


async def wait_for_comment(scenario, issue, expected_text):
    await scenario.github.wait_until(
        lambda: any(expected_text in comment.body for comment in issue.app_comments), 120
    )


async def test_command_during_github_outage_is_deferred_with_visible_reason(
    scenario,
):
    await scenario.create_repository(FILES)
    issue = await scenario.maintainer.open_issue("Help")
    await scenario.wait_until_idle()
    scenario.github.faults.fail("/repos/", 503, times=math.inf)

    await scenario.post_command("/janitor help", on=issue)
    reason = "GitHub answered 503. It is retried automatically."
    while reason not in (await fetch_path(scenario, "/api/radio")).text:  # noqa: ASYNC110
        await asyncio.sleep(0.2)
    assert (await fetch_metrics(scenario))["postponements_total github"]
    scenario.github.faults.clear()

    await wait_for_comment(scenario, issue, "/janitor")
    await scenario.assert_writes("eyes", "comment")


async def test_job_resumes_after_outages_at_fetch_push_and_report(scenario):
    repo = await scenario.create_repository(FILES, settings=REVIEWED_SETTINGS)
    faults = scenario.github.faults
    script_refactor(scenario.model)
    scenario.model.respond_once("# Review the change", review_turn := Hang(), CLEAN_REVIEW)
    faults.fail("git-upload-pack|info/refs", 502, times=math.inf)

    issue = await scenario.post_command("/janitor refactor")
    await wait_for_comment(
        scenario,
        issue,
        "could not be reached: The requested URL returned error: 502. The job keeps its progress",
    )
    assert (await fetch_metrics(scenario))["jobs_hindered github"] == 1
    faults.clear()

    await review_turn.reached.wait()
    assert (await fetch_metrics(scenario))["jobs_hindered github"] == 0
    faults.fail("git:push", 503, times=math.inf)
    review_turn.release()
    await wait_for_comment(scenario, issue, "503")
    faults.clear()

    async def fail_comment_updates():
        faults.fail("issues/update-comment", 502, times=math.inf)

    faults.intercept("pulls/create", fail_comment_updates)
    await scenario.github.wait_until(
        lambda: scenario.query("SELECT 1 FROM job WHERE state = 'ended' AND wake_at NOTNULL"), 120
    )
    faults.clear()

    await wait_for_comment(scenario, issue, "✅ Opened")
    await scenario.assert_writes("eyes", "comment", "push", "pull")
    assert len(scenario.model.turns) == 3
    assert repo.pulls[0].changed_files == 1


async def test_model_outage_uses_no_session_and_repeats_no_turn(scenario):
    await scenario.create_repository(
        FILES, settings=REVIEWED_SETTINGS + "budget: {repository: {day: {sessions: 2}}}"
    )
    script_refactor(scenario.model)
    scenario.model.respond_always(
        "# Review the change", [ReturnHttpStatus(503, {"message": "Overloaded."})] * 9
    )

    issue = await scenario.post_command("/janitor refactor")
    await wait_for_comment(
        scenario, issue, "Waiting. The model is not available (HTTP 503: Overloaded)."
    )
    await scenario.model.wait_for_turn("# Review the change", 2)
    assert (await fetch_metrics(scenario))["outage_seconds model"] > 0
    scenario.model.respond_always("# Review the change", CLEAN_REVIEW)

    await wait_for_comment(scenario, issue, "✅ Opened")
    await scenario.assert_writes("eyes", "comment", "push", "pull")
    assert "2 sessions · 3 turns" in issue.app_comments[0].body
    assert len(scenario.model.list_turns("# Implement")) == 1


async def test_job_stopped_during_outage_reports_after_recovery(scenario):
    await scenario.create_repository(FILES, settings=REVIEWED_SETTINGS)
    scenario.model.respond_always(
        "# Plan",
        ReturnHttpStatus(429, {"type": "usage_limit_reached", "resets_in_seconds": 600}),
        PLAN,
    )
    issue = await scenario.post_command("/janitor refactor")
    await wait_for_comment(scenario, issue, "usage limit")
    await scenario.wait_until_idle()
    scenario.github.faults.fail("issues/update-comment", 502, times=math.inf)

    await scenario.post_command("/janitor stop", on=issue)
    await scenario.github.wait_until(
        lambda: scenario.query("SELECT 1 FROM job WHERE state = 'ended' AND wake_at NOTNULL"), 120
    )
    scenario.github.faults.clear()

    await wait_for_comment(scenario, issue, "⏹️")
    await scenario.wait_until_idle()
    assert "pull" not in scenario.take_new_writes()
    scenario.query("DELETE FROM record WHERE kind = 'parked profile'")
