"""`status`, `stop` and `retry`; and agents that fail, hang or overspend."""

import time

import pytest

from app.demo.model import (
    Hang,
    ReportUsage,
    ReturnHttpStatus,
    RunShell,
    SendMessage,
    SendStreamError,
    WriteFiles,
)
from app.domain.usage import TokenUsage
from tests.support.scripts.refactor import (
    DONE,
    FILES,
    NO_CHANGE_PLAN,
    PLAN,
    REFACTORED_PRICE,
    SETTINGS,
    SINGLE_SESSION_SETTINGS,
    script_refactor,
)


async def test_retry_resumes_from_last_finished_stage(scenario):
    repo = await scenario.create_repository(FILES, settings=SINGLE_SESSION_SETTINGS)
    script_refactor(scenario.model)
    scenario.model.respond_once(
        "# Implement", WriteFiles({"half.md": "unfinished"}), hang := Hang()
    )
    issue = await scenario.post_command("/janitor refactor")
    await hang.reached.wait()
    await scenario.post_command("/janitor stop", on=issue)
    await scenario.assert_writes(*["eyes", "comment"] * 2)

    await scenario.post_command("/janitor retry", on=issue)
    await scenario.assert_writes("eyes", "comment", "push", "pull")

    assert len(scenario.model.list_turns("# Plan")) == 1
    assert PLAN["purpose"] in scenario.model.list_turns("# Implement")[1].prompt
    assert repo.pulls[0].changed_files == 1

    await scenario.post_command("/janitor retry", on=issue)
    await scenario.assert_writes("eyes", "comment")
    assert "finished: Opened" in issue.app_comments[-1].body


@pytest.mark.parametrize(
    ("script", "expected_message"),
    [
        ([SendMessage("All done, and it went very well.")], "answer"),
        (
            [ReturnHttpStatus(400, {"message": "The model is unavailable."})],
            "model is unavailable",
        ),
        ([ReturnHttpStatus(401, {"message": "Bad key."})], "key"),
    ],
)
async def test_job_reports_failure_on_agent_error(scenario, script, expected_message):
    await scenario.create_repository(FILES, settings=SETTINGS)
    scenario.model.respond_always("", *script * 10)

    issue = await scenario.post_command("/janitor refactor")
    await scenario.assert_writes("eyes", "comment")

    status = issue.app_comments[0].body
    assert "❌" in status
    assert expected_message in status
    assert "/janitor retry" in status


async def test_job_out_of_credit_waits_and_costs_nothing(scenario):
    repo = await scenario.create_repository(FILES, settings=SINGLE_SESSION_SETTINGS)
    script_refactor(scenario.model)

    def fail_in_stream(_):
        resets_at = int(time.time()) + 4
        return SendStreamError({"code": "credit_balance_exhausted", "resets_at": resets_at})

    scenario.model.respond_once("# Plan", fail_in_stream)

    issue = await scenario.post_command("/janitor refactor")
    await scenario.github.wait_until(lambda: repo.pulls)
    await scenario.assert_writes("eyes", "comment", "push", "pull")

    status = issue.app_comments[0]
    assert any("out of credit" in body for body in status.earlier_bodies)
    assert "240 tokens · 1 session · 2 turns" in status.body


async def test_job_ends_at_token_limit(scenario):
    await scenario.create_repository(FILES, settings=SETTINGS + "budget: {job: {tokens: 1000}}")
    scenario.model.respond_once(
        "# Plan",
        ReportUsage(TokenUsage(input=900, cached=5000, output=200)),
        RunShell("true"),
        PLAN,
    )

    issue = await scenario.post_command("/janitor refactor")
    await scenario.assert_writes("eyes", "comment")

    assert "limit of 1,000 tokens" in issue.app_comments[0].body
    assert "1,100 tokens" in issue.app_comments[0].body
    assert scenario.model.turns[0].requests == 1


async def test_hanging_agent_ends_at_minute_limit(scenario):
    await scenario.create_repository(FILES, settings=SETTINGS + "budget: {job: {minutes: 0.02}}")
    scenario.model.respond_always("# Plan", Hang())

    issue = await scenario.post_command("/janitor refactor")
    await scenario.assert_writes("eyes", "comment")

    assert "limit of 0.02 minutes" in issue.app_comments[0].body


async def test_unreported_usage_is_shown_as_unknown(scenario):
    await scenario.create_repository(FILES, settings=SETTINGS)
    scenario.model.respond_once("# Plan", ReportUsage(None), NO_CHANGE_PLAN)

    issue = await scenario.post_command("/janitor refactor")
    await scenario.assert_writes("eyes", "comment")

    assert "tokens unknown" in issue.app_comments[0].body


async def test_usage_limit_defers_profile_until_reset(scenario):
    repo = await scenario.create_repository(FILES, settings=SINGLE_SESSION_SETTINGS)
    script_refactor(scenario.model)
    resets_at = []

    def respond_with_limit(_):
        resets_at.append(int(time.time()) + 4)
        return ReturnHttpStatus(429, {"type": "usage_limit_reached", "resets_at": resets_at[0]})

    def respond_after_reset(_):
        assert time.time() >= resets_at[0]

    scenario.model.respond_once("# Implement", respond_with_limit)
    scenario.model.respond_once(
        "# Implement", respond_after_reset, WriteFiles({"price.sh": REFACTORED_PRICE}), DONE
    )

    issue = await scenario.post_command("/janitor refactor")
    await scenario.github.wait_until(lambda: repo.pulls)
    await scenario.assert_writes("eyes", "comment", "push", "pull")

    assert any(
        "is at its usage limit until" in body for body in issue.app_comments[0].earlier_bodies
    )
    assert len(scenario.model.list_turns("# Plan")) == 1
