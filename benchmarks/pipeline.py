"""Measures what all bots spend from an issue to its merge, and in a day with no changes."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from app.demo.scenarios.ci import start_ci
from tests.support.scenario import Scenario, start_harness
from tests.support.scripts.merges import BUGGY_PROJECT, script_implement
from tests.support.scripts.releases import SIZE_HEADING, build_bump_answer
from tests.support.scripts.reviews import script_review
from tests.support.scripts.scans import SETTINGS, build_scan_answer
from tests.support.scripts.triage import (
    DIGEST_HEADING,
    JUDGE_ADMIT_ANSWER,
    JUDGE_HEADING,
    TRIAGE_HEADING,
    build_assessment,
)

MERGE_SETTINGS = f"""{SETTINGS}
judge: {{auto: true}}
implement: {{auto: true}}
review: {{auto: true}}
merge: {{policy: bot}}
patrol: {{auto: true}}
"""
TRIAGE_SETTINGS = "triage: {auto: true}"
# Each pause is well under a second, so that nothing is spared only because its time has not come.
REMAINING_BOT_SETTINGS = """
triage: {auto: true, scan_removals: true, removal_hours: 0.00001}
bugs: {auto: true, hours: 0.00001}
features: {auto: true, hours: 0.00001}
release: {auto: true, after: 0.1, verify_after: 0.1}
"""
SWEEPS_A_DAY = 96
TIMEOUT_SECONDS = 300


async def run(report):
    with tempfile.TemporaryDirectory() as directory:
        async with start_harness(Path(directory), observer=None) as harness:
            scenario = Scenario(harness.service, "acme0")
            _script_model(scenario.model)
            await _measure_until_merge(
                scenario, report, "`/janitor implement`", "/janitor implement", sessions=2
            )
            scenario = Scenario(harness.service, "acme1")
            await _measure_until_merge(
                scenario, report, "an issue", "It leaves out the first price.", sessions=4
            )
            await _measure_idle_day(scenario, report)


def _script_model(model):
    model.respond_always(TRIAGE_HEADING, build_assessment("admit", paths=["cart.py"]))
    model.respond_always(JUDGE_HEADING, JUDGE_ADMIT_ANSWER)
    script_implement(model)
    script_review(model)
    model.respond_always("# Scan for", build_scan_answer())
    model.respond_always(SIZE_HEADING, build_bump_answer("patch"))
    model.respond_always(DIGEST_HEADING, {"entries": []})


async def _measure_until_merge(scenario, report, start, body, sessions):
    repo = await scenario.create_repository(
        BUGGY_PROJECT, settings=MERGE_SETTINGS + TRIAGE_SETTINGS
    )
    start_ci(scenario.github, repo)
    await scenario.github.wait_until(
        lambda: any(run.conclusion for run in repo.check_runs), TIMEOUT_SECONDS
    )
    await scenario.wait_until_idle()
    turns = len(scenario.model.turns)
    calls = len(scenario.github.calls)

    await scenario.maintainer.open_issue("The total is wrong", body)
    await scenario.github.wait_until(
        lambda: any(pull.merged for pull in repo.pulls), TIMEOUT_SECONDS
    )
    await scenario.wait_until_idle()

    name = f"from {start} to the merge"
    api_calls = scenario.github.calls[calls:]
    report.record_figure(f"sessions {name}", _count_sessions(scenario, turns), at_most=sessions)
    report.record_figure(f"API calls {name}", len(api_calls))
    report.record_figure(
        "  of which count against the hourly limit", sum(call.status != 304 for call in api_calls)
    )
    report.record_figure(
        "  of which read the pull request", sum(call.operation == "pulls/get" for call in api_calls)
    )
    report.record_figure("  of which write", sum(call.wrote for call in api_calls))


async def _measure_idle_day(scenario, report):
    repo = scenario.repo
    await scenario.maintainer.push(
        "main",
        {".github/janitor.yml": MERGE_SETTINGS + REMAINING_BOT_SETTINGS},
        "chore: switch all bots on",
    )
    await scenario.maintainer.open_pull(
        "waiting", {"notes.md": "It waits for a person, so each sweep has work.\n"}
    )
    await scenario.github.wait_until(
        lambda: any(not release.draft for release in repo.releases), TIMEOUT_SECONDS
    )
    await scenario.model.wait_for_turn("# Scan for", count=3, timeout=TIMEOUT_SECONDS)
    await _simulate_day(scenario, sweeps=2)  # the busy one, which ends with its digest
    assert scenario.model.list_turns(DIGEST_HEADING), "the timers did not fire"

    turns = len(scenario.model.turns)
    writes = len(scenario.github.writes)
    await _simulate_day(scenario, sweeps=SWEEPS_A_DAY)
    report.record_figure(
        f"sessions in a day with no changes, of {SWEEPS_A_DAY} sweeps",
        _count_sessions(scenario, turns),
        at_most=0,
    )
    report.record_figure("writes in that day", len(scenario.github.writes) - writes, at_most=0)


async def _simulate_day(scenario, sweeps):
    """Every timer falls due. The service's hourly and daily chores all run when it starts."""
    await scenario.wait_until_idle()
    await scenario.service.stop()
    with closing(sqlite3.connect(scenario.service.state / "janitor.db")) as database, database:
        database.execute("UPDATE inbox SET received_at = datetime('now') WHERE NOT handled")
    goal = _count_sweeps(scenario) + sweeps
    scenario.service.config["sweep_seconds"] = scenario.service.config["poll_seconds"] = 0.25
    await scenario.service.start()
    await scenario.github.wait_until(lambda: _count_sweeps(scenario) >= goal, TIMEOUT_SECONDS)
    await scenario.service.stop()

    del scenario.service.config["sweep_seconds"], scenario.service.config["poll_seconds"]
    await scenario.service.start()
    await scenario.wait_until_idle()


def _count_sweeps(scenario):
    return scenario.query(
        f"SELECT count(*) FROM inbox WHERE key LIKE '{scenario.repo.id}/sweep %/0'"
    )[0][0]


def _count_sessions(scenario, since):
    return len({turn.session for turn in scenario.model.turns[since:]})
