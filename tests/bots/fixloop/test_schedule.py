"""The scheduled fix loop. The tests trigger each tick through DBOS instead of waiting for it."""

import asyncio
import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

from app.demo.model import Hang, ReturnHttpStatus
from tests.support.scripts.fixloop import (
    CLEAN_REVIEW,
    CORRECT_SOURCE,
    RETRY_HEADING,
    REVIEW_HEADING,
    create_fix_answer,
    create_project_files,
    script_round,
)
from tests.support.scripts.schedules import get_cron_schedules, trigger_schedule

REPLY_WRITES = ("eyes", "comment")


async def run_command(scenario, command, on):
    await scenario.post_command(command, on=on)
    await scenario.assert_writes(*REPLY_WRITES)
    return on.app_comments[-1].body


async def test_schedule_extends_one_pull_until_it_pauses(
    scenario,
):
    repo = await scenario.create_repository(create_project_files())
    script_round(scenario.model, "price")
    issue = await scenario.post_command("/janitor fixloop sums --every Daily --max-rounds 2")
    await scenario.assert_writes(*REPLY_WRITES, "push", "pull")
    [pull] = repo.pulls
    [cron] = get_cron_schedules(scenario).values()
    assert cron.endswith(" * * *")
    assert "sums" in scenario.model.turns[0].prompt
    status = await run_command(scenario, "/janitor status", issue)
    assert "🔁 Next run" in status
    assert "Round 1: proven. Opened #2." in status

    script_round(scenario.model, "tax", {"tax.py": CORRECT_SOURCE})
    scenario.model.respond_once(RETRY_HEADING, create_fix_answer("tax"))
    await trigger_schedule(scenario)
    await scenario.assert_writes("push", "pulls/update", "mutation", "comment")
    assert (repo.pulls, len(pull.commits), pull.draft) == ([pull], 2, True)
    assert pull.title == "Fix 2 serious defects (not proven)"
    assert "The price is added" in pull.body
    assert "paused. It reached its cap of 2 rounds." in issue.app_comments[-1].body

    await trigger_schedule(scenario)
    await scenario.assert_writes()
    assert "⏸️ Paused" in await run_command(scenario, "/janitor status", pull)

    scenario.model.respond_always(REVIEW_HEADING, CLEAN_REVIEW)
    assert "Resumed" in await run_command(scenario, "/janitor retry", issue)
    await trigger_schedule(scenario)
    await scenario.assert_writes("comment")
    assert "The last 2 runs found nothing new." in issue.app_comments[-1].body
    assert len(scenario.model.list_turns(REVIEW_HEADING)) == 4


async def test_schedule_stop_deletes_schedule_and_cancels_active_run(scenario):
    await scenario.create_repository(create_project_files())
    scenario.model.respond_once(REVIEW_HEADING, hang := Hang())
    issue = await scenario.post_command("/janitor fixloop --every hourly")
    await asyncio.wait_for(hang.reached.wait(), 60)

    await scenario.post_command("/janitor stop", on=issue)
    await scenario.assert_writes(*REPLY_WRITES * 2)

    assert "Ended the schedule of `fixloop`." in issue.app_comments[-1].body
    assert not get_cron_schedules(scenario)
    assert "Nothing has run here yet." in await run_command(scenario, "/janitor status", issue)


async def test_schedule_from_settings_follows_changes_and_pauses_when_blocked(scenario):
    repo = await scenario.create_repository(
        create_project_files(), settings="fixloop: {cron: '0 3 1 1 *'}"
    )
    assert not get_cron_schedules(scenario)
    await scenario.maintainer.push(
        "main", {".github/janitor.yml": "fixloop: {auto: true, cron: '0 3 1 JAN *'}"}
    )
    await scenario.assert_writes()
    assert list(get_cron_schedules(scenario).values()) == ["0 3 1 jan *"]

    scenario.model.respond_once(
        REVIEW_HEADING, {"findings": [], "blocked": "The submodule is missing."}
    )
    await trigger_schedule(scenario)
    await scenario.assert_writes("issues/create")
    [notice] = repo.issues
    assert "BLOCKED" in notice.body
    assert "The submodule is missing." in notice.body

    await scenario.maintainer.push("main", {"README.md": "# Shop, again\n"})
    assert "⏸️ Paused. BLOCKED" in await run_command(scenario, "/janitor status", notice)
    await scenario.maintainer.push(
        "main", {".github/janitor.yml": "fixloop: {auto: false, cron: '0 3 1 1 *'}"}
    )
    await scenario.assert_writes()
    assert not get_cron_schedules(scenario)


async def test_schedule_pauses_after_repeated_failures(scenario):
    await scenario.create_repository(create_project_files())
    scenario.model.respond_always(
        REVIEW_HEADING, ReturnHttpStatus(400, {"message": "The model is unwell."})
    )
    issue = await scenario.post_command("/janitor fixloop --every weekly")
    await scenario.assert_writes(*REPLY_WRITES)
    await trigger_schedule(scenario)
    await scenario.assert_writes()
    await trigger_schedule(scenario)
    await scenario.assert_writes("comment")

    assert "Its last 2 runs did not finish." in issue.app_comments[-1].body
    assert "The model is unwell" in issue.app_comments[-1].body
    assert len(scenario.model.turns) == 2


async def test_schedule_survives_restart_until_uninstall(
    start_isolated_scenario,
):
    scenario = await start_isolated_scenario()
    repo = await scenario.create_repository(create_project_files())
    script_round(scenario.model, "price")
    await scenario.post_command("/janitor fixloop --every hourly")
    await scenario.assert_writes(*REPLY_WRITES, "push", "pull")
    await scenario.maintainer.merge(repo.pulls[0])
    await scenario.assert_writes()

    await scenario.service.stop()
    long_ago = (datetime.now(UTC) - timedelta(hours=5)).isoformat()
    with closing(sqlite3.connect(scenario.service.state / "janitor.db")) as database, database:
        [(value,)] = database.execute("SELECT value FROM record WHERE kind = 'schedule'")
        aged_record = json.dumps(json.loads(value) | {"since": long_ago})
        database.execute("UPDATE record SET value = ? WHERE kind = 'schedule'", [aged_record])
        database.execute("UPDATE inbox SET key = key || ' long ago' WHERE key LIKE '%/schedule %'")
    script_round(scenario.model, "tax")
    await scenario.service.start()
    await scenario.github.wait_until(lambda: repo.pulls[1:])
    await scenario.assert_writes("push", "pull")
    assert repo.pulls[1].title == "Multiply the tax"

    await scenario.github.suspend(scenario.owner)
    await trigger_schedule(scenario)
    await scenario.assert_writes()
    assert get_cron_schedules(scenario)
    await scenario.github.uninstall(scenario.owner)
    await trigger_schedule(scenario)
    await scenario.assert_writes()
    assert not get_cron_schedules(scenario)
    assert not scenario.query("SELECT 1 FROM record WHERE kind = 'schedule'")
