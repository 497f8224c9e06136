"""Budgets, pauses, quiet hours, flood protection and worker slots."""

import json
import signal
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import psutil
import pytest

from app.demo.model import Hang, ReportUsage, RunShell, WriteFiles
from app.domain.usage import TokenUsage
from tests.support.scenario import start_harness
from tests.support.scripts import fixloop, scans
from tests.support.scripts.merges import waive_reviews
from tests.support.scripts.refactor import (
    DONE,
    FILES,
    NO_CHANGE_PLAN,
    REFACTORED_PRICE,
    SETTINGS,
    SINGLE_SESSION_SETTINGS,
    script_refactor,
)
from tests.support.scripts.reviews import (
    CLEAN_RESULT,
    FIXED_CART,
    PROJECT,
    get_review_result,
    list_review_checks,
    script_review,
    wait_until_reached,
)

REPLY_WRITES = ("eyes", "comment")
AUTO_REVIEW_SETTINGS = "review: {auto: true, debounce: 0}\n"
CREATE_ISSUE_OPERATION = "issues/create"


async def get_command_reply(scenario, command, on, *extra_writes):
    comment_count = len(on.app_comments)
    await scenario.post_command(command, on=on)
    await scenario.assert_writes(*REPLY_WRITES, *extra_writes)
    return on.app_comments[comment_count].body


async def open_pull(scenario, branch="topic"):
    return await scenario.maintainer.open_pull(branch, {"cart.py": f"{FIXED_CART}# {branch}\n"})


def update_rows(scenario, sql, file="janitor.db"):
    with closing(sqlite3.connect(scenario.service.state / file, timeout=30)) as database, database:
        database.execute(sql)


def list_jobs(scenario, columns):
    return scenario.query(
        f"SELECT {columns} FROM job WHERE repository_id = {scenario.repo.id} ORDER BY id"
    )


async def restart_service(scenario, stop_signal=signal.SIGTERM, **config):
    await scenario.service.stop(stop_signal)
    scenario.service.config |= config
    await scenario.service.start()


async def test_exhausted_budget_defers_job_until_reset(scenario):
    repo = await scenario.create_repository(
        FILES, settings=SINGLE_SESSION_SETTINGS + "budget: {repository: {month: {tokens: 50000}}}"
    )
    script_refactor(scenario.model)
    scenario.model.respond_once(
        "# Implement",
        ReportUsage(TokenUsage(input=50_000)),
        WriteFiles({"price.sh": REFACTORED_PRICE}),
        DONE,
    )

    issue = await scenario.post_command("/janitor refactor")
    await scenario.assert_writes(*REPLY_WRITES)

    [(state, wake_at)] = list_jobs(scenario, "state, wake_at")
    assert (state, scenario.model.turns[-1].requests) == ("waiting", 1)
    expected_message = (
        "This repository's monthly budget of 50,000 tokens is spent. "
        f"It resets at {wake_at[:7]}-01 00:00 UTC."
    )
    assert expected_message in issue.app_comments[0].body

    update_rows(
        scenario, f"UPDATE spending SET day = date(day, '-40 days') WHERE repository_id = {repo.id}"
    )
    await scenario.maintainer.push("main", {"NEWS": "A push wakes waiting jobs."})
    await scenario.assert_writes("push", "pull")

    assert len(list_jobs(scenario, "id")) == len(scenario.model.list_turns("# Plan")) == 1
    assert "✅" in issue.app_comments[0].body


async def test_last_20_percent_of_budget_is_reserved_for_users(scenario):
    await scenario.create_repository(
        PROJECT, settings=AUTO_REVIEW_SETTINGS + "budget: {repository: {month: {sessions: 2}}}"
    )
    script_review(scenario.model)
    await open_pull(scenario, "first")
    await scenario.assert_writes("check")

    pull = await open_pull(scenario)
    await scenario.assert_writes()
    assert "reserved for commands. It resets at" in await get_command_reply(
        scenario, "/janitor status", pull
    )

    await scenario.post_command("/janitor review", on=pull)
    await scenario.assert_writes("eyes", "check")
    assert get_review_result(pull) == CLEAN_RESULT


async def test_pause_stops_automatic_work_until_resume(scenario):
    await scenario.create_repository(PROJECT, settings=AUTO_REVIEW_SETTINGS)
    script_review(scenario.model)
    scenario.model.respond_once("# Investigate", hang := Hang())
    running_pull = await open_pull(scenario, "running")
    await wait_until_reached(hang)

    assert "Every bot has stopped" in await get_command_reply(
        scenario, "/janitor PAUSE", running_pull, "check"
    )
    deferred_pull = await open_pull(scenario, "deferred")
    requested_pull = await open_pull(scenario, "requested")
    await scenario.assert_writes()
    assert "paused by `maintainer`" in list_review_checks(running_pull)[-1].summary
    assert "⏸️ Every bot was paused by `maintainer`." in await get_command_reply(
        scenario, "/janitor status", deferred_pull
    )
    assert "Did you mean `review`?" in await get_command_reply(
        scenario, "/janitor resume reveiw", deferred_pull
    )
    await scenario.outsider.comment(deferred_pull, "/janitor resume")
    await scenario.assert_writes("comment")
    await get_command_reply(scenario, "/janitor resume bugs", deferred_pull)
    await scenario.post_command("/janitor review", on=requested_pull)
    await scenario.assert_writes("eyes", "check")
    assert (
        get_review_result(requested_pull),
        list_review_checks(deferred_pull),
        len(scenario.model.turns),
    ) == (
        CLEAN_RESULT,
        [],
        2,
    )

    await get_command_reply(
        scenario, "/janitor resume Review\r\nThe release is out.", deferred_pull, "check"
    )
    assert get_review_result(running_pull) == get_review_result(deferred_pull) == CLEAN_RESULT


async def test_paused_merge_completes_on_resume(scenario):
    await scenario.create_repository(FILES, settings="merge: {policy: all, wait_for_checks: 0}")
    issue = await scenario.post_command("/janitor pause merge")
    await scenario.wait_until_idle()
    pull = await open_pull(scenario)
    await scenario.repo.get_or_create_ci().report_check(pull.head_sha, "test", "success")
    await waive_reviews(scenario, pull)
    deferred_query = f"SELECT 1 FROM sleeper WHERE repository_id = {scenario.repo.id}"
    await scenario.github.wait_until(lambda: scenario.query(deferred_query))
    await scenario.wait_until_idle()
    assert "pulls/merge" not in scenario.take_new_writes()

    await scenario.post_command("/janitor resume", on=issue)
    await scenario.github.wait_until(lambda: pull.state == "closed")
    await scenario.wait_until_idle()

    assert (scenario.take_new_writes().count("pulls/merge"), scenario.query(deferred_query)) == (
        1,
        [],
    )


async def test_waiting_job_is_dropped_when_auto_is_disabled(scenario):
    await scenario.create_repository(PROJECT, settings=AUTO_REVIEW_SETTINGS)
    issue = await scenario.post_command("/janitor pause review")
    await scenario.assert_writes(*REPLY_WRITES)
    pull = await open_pull(scenario)
    await scenario.assert_writes()

    await scenario.maintainer.push("main", {".github/janitor.yml": ""})
    await get_command_reply(scenario, "/janitor resume", issue)

    assert "`review.auto` was disabled" in await get_command_reply(
        scenario, "/janitor status", pull
    )


async def test_operator_pause_cannot_be_ended_by_writer(start_isolated_scenario):
    start = datetime.now(UTC) - timedelta(hours=1)
    end = start + timedelta(hours=3)
    scenario = await start_isolated_scenario(
        {"quiet_hours": {"windows": f"{start:%H:%M}-{end:%H:%M}"}}
    )
    await scenario.create_repository(PROJECT, settings=AUTO_REVIEW_SETTINGS + "paused: false")
    script_review(scenario.model)

    pull = await open_pull(scenario)
    await scenario.assert_writes()
    assert f"Quiet hours last until {end:%Y-%m-%d %H:%M} UTC." in await get_command_reply(
        scenario, "/janitor status", pull
    )
    assert list_jobs(scenario, "substr(wake_at, 1, 16)") == [(f"{end:%Y-%m-%d %H:%M}",)]

    await restart_service(scenario, quiet_hours={}, paused=True)
    assert "only the operator can end that" in await get_command_reply(
        scenario, "/janitor resume", pull
    )
    assert list_jobs(scenario, "state, wake_at") == [("waiting", None)]

    await restart_service(scenario, paused=False)
    await scenario.github.wait_until(lambda: list_review_checks(pull))
    await scenario.assert_writes("check")
    assert get_review_result(pull) == CLEAN_RESULT


@pytest.fixture(scope="module")
async def single_worker_harness(tmp_path_factory):
    directory = tmp_path_factory.mktemp("single_worker")
    async with start_harness(
        directory, {"max_workers": 1, "attention_hook": f"tee -a {directory}/calls"}, forked=True
    ) as harness:
        yield harness


@pytest.fixture
async def single_worker_scenario(single_worker_harness):
    async with single_worker_harness.start_scenario() as scenario:
        yield scenario


async def test_controls_reply_while_all_workers_are_busy(single_worker_scenario):
    scenario = single_worker_scenario
    await scenario.create_repository(FILES, settings=SETTINGS)
    scenario.model.respond_once("# Plan", RunShell("sleep 600 > /dev/null 2>&1 &"), hang := Hang())
    running_issue = await scenario.post_command("/janitor refactor")
    await hang.reached.wait()
    queued_issue = await scenario.post_command("/janitor refactor")
    await scenario.github.wait_until(lambda: "⏳ plan" in running_issue.app_comments[0].body)

    async def wait_for_reply(command, on):
        comment_count = len(on.app_comments)
        await scenario.post_command(command, on=on)
        return (await scenario.github.wait_until(lambda: on.app_comments[comment_count:]))[0].body

    await scenario.github.wait_until(lambda: queued_issue.app_comments)
    assert "| Command |" in await wait_for_reply("/janitor help", running_issue)
    assert "⏳ plan" in await wait_for_reply("/janitor status", running_issue)
    assert "⏳ Queued" in await wait_for_reply("/janitor status", queued_issue)
    assert "has not ended yet" in await wait_for_reply("/janitor retry", running_issue)
    assert "already in progress" in await wait_for_reply("/janitor refactor", running_issue)
    assert "Stopped `refactor`." in await wait_for_reply("/janitor stop", queued_issue)
    assert "Stopped `refactor`." in await wait_for_reply("/janitor stop", running_issue)
    assert not psutil.Process(scenario.service.process.pid).children(recursive=True)

    await scenario.assert_writes(*["eyes", "comment"] * 9)
    assert all(
        "Stopped by `maintainer`." in issue.app_comments[0].body
        for issue in (running_issue, queued_issue)
    )
    assert len(scenario.model.turns) == 1


async def test_single_worker_preempts_scan_and_held_job_sends_alert(single_worker_scenario):
    scenario = single_worker_scenario
    hook_log_path = scenario.service.state.parent / "calls"
    await scenario.create_repository(FILES, settings=SINGLE_SESSION_SETTINGS)
    scenario.model.respond_once("# Scan for features", scan_turn := Hang())
    scenario.model.respond_once("# Plan", NO_CHANGE_PLAN)
    scenario.model.respond_once(
        "# Scan for features", scans.build_scan_answer(examined=["price.sh"])
    )
    scan_issue = await scenario.post_command("/janitor scan features")
    await wait_until_reached(scan_turn)

    await scenario.post_command("/janitor refactor")
    await scenario.assert_writes(*REPLY_WRITES * 2)

    assert [turn.heading.split()[1] for turn in scenario.model.turns] == ["Scan", "Plan", "Scan"]
    assert "✅" in scan_issue.app_comments[0].body

    script_refactor(scenario.model, RunShell("true"), edit_turn := Hang())
    issue = await scenario.post_command("/janitor refactor")
    await wait_until_reached(edit_turn)
    agentless_issue = await scenario.post_command("/janitor disclose nothing")
    await scenario.github.wait_until(
        lambda: agentless_issue.app_comments and "❌" in agentless_issue.app_comments[0].body
    )
    await restart_service(scenario, signal.SIGKILL)
    await scenario.github.wait_until(
        lambda: scenario.query("SELECT 1 FROM need WHERE calls > 0 AND key LIKE 'held/%'")
    )
    await scenario.assert_writes(*REPLY_WRITES * 2)

    payloads = map(json.loads, hook_log_path.read_text().splitlines())
    [hook_payload] = [payload for payload in payloads if payload["number"] == issue.number]
    assert hook_payload["url"].endswith(f"/{scenario.owner}/widgets/issues/{issue.number}")
    assert hook_payload["url"].count("widgets") == 1
    assert "`refactor` is on hold. The service crashed" in hook_payload["reason"]


async def test_flood_protection_pauses_bot_during_job(scenario):
    repo = await scenario.create_repository(
        scans.FILES, settings=scans.SETTINGS + "features: {limit: 9}"
    )
    features = [scans.FEATURE | {"title": f"Idea {number}"} for number in range(12)]
    scenario.model.respond_once("# Scan for features", scans.build_scan_answer(*features[:9]))
    scenario.model.respond_once("# Scan for features", scans.build_scan_answer(*features[9:]))
    scenario.model.respond_always("# Compare", scans.build_comparison())
    issue = await scenario.post_command("/janitor scan features")
    await scenario.assert_writes(*REPLY_WRITES, *[CREATE_ISSUE_OPERATION] * 9)
    alerts_query = f"SELECT reason, met_at IS NOT NULL FROM need WHERE repository_id = {repo.id}"
    assert not scenario.query(alerts_query)

    # Simulates the passing of a day.
    update_rows(scenario, f"DELETE FROM record WHERE repository_id = {repo.id} AND kind = 'survey'")
    await scenario.maintainer.push(
        "main", {".github/janitor.yml": scans.SETTINGS + "features: {auto: true}"}
    )
    await scenario.assert_writes(CREATE_ISSUE_OPERATION)
    [(reason, is_resolved)] = scenario.query(alerts_query)
    assert ("`features` is paused: it opened 10 issues" in reason, is_resolved) == (True, False)
    assert reason in await get_command_reply(scenario, "/janitor status", issue)

    await get_command_reply(
        scenario, "/janitor resume features", issue, CREATE_ISSUE_OPERATION, CREATE_ISSUE_OPERATION
    )
    assert [item.title for item in scans.list_filed_issues(repo)] == [
        feature["title"] for feature in features
    ]
    assert scenario.query(alerts_query) == [(reason, True)]


async def test_max_open_prs_defers_only_automatic_jobs(scenario):
    repo = await scenario.create_repository(
        fixloop.create_project_files(), settings="max_open_prs: 1"
    )
    fixloop.script_round(scenario.model, "price")
    await scenario.post_command("/janitor fixloop --every weekly")
    await scenario.assert_writes(*REPLY_WRITES, "push", "pull")

    second_issue = await scenario.post_command("/janitor fixloop --every weekly")
    await scenario.assert_writes(*REPLY_WRITES)
    assert f"frees a slot: #{repo.pulls[0].number}." in await get_command_reply(
        scenario, "/janitor status", second_issue
    )

    fixloop.script_round(scenario.model, "tax")
    await scenario.post_command("/janitor fixloop --max-rounds 1")
    await scenario.assert_writes(*REPLY_WRITES, "push", "pull")

    fixloop.script_round(scenario.model, "stock")
    await scenario.maintainer.close(repo.pulls[0])
    await scenario.assert_writes("push", "pull")
