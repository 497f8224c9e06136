"""Times the last green check to the merge, and counts the sessions of `/janitor implement`."""

import statistics
import tempfile
from pathlib import Path

from tests.support.scenario import Scenario, start_harness
from tests.support.scripts.merges import BUGGY_PROJECT, script_implement, waive_reviews
from tests.support.scripts.reviews import script_review

ROUNDS = 10
LATENCIES = (0, 0.05)  # seconds added to each call to GitHub


async def run(report):
    with tempfile.TemporaryDirectory() as directory:
        async with start_harness(Path(directory), observer=None) as harness:
            await _measure_sessions(Scenario(harness.service, "acme0"), report)
            for number, latency in enumerate(LATENCIES, 1):
                await _measure_merge_delay(
                    Scenario(harness.service, f"acme{number}"), report, latency
                )


async def _measure_sessions(scenario, report):
    repo = await scenario.create_repository(
        BUGGY_PROJECT, settings="review: {auto: true}\nmerge: {policy: bot}\n"
    )
    script_implement(scenario.model)
    script_review(scenario.model)
    await scenario.post_command(
        "/janitor implement", on=await scenario.maintainer.open_issue("Wrong total", labels=["bug"])
    )
    await scenario.wait_until_idle()
    await repo.get_or_create_ci().report_check(repo.pulls[0].head_sha, "test", "success")
    await scenario.github.wait_until(lambda: repo.pulls[0].merged)
    await scenario.wait_until_idle()
    sessions = {turn.session for turn in scenario.model.turns}
    report.record_figure(
        "sessions from `/janitor implement` to the merge", len(sessions), at_most=2
    )


async def _measure_merge_delay(scenario, report, latency):
    repo = await scenario.create_repository({"a": ""}, settings="merge: {policy: all}\n")
    github = scenario.github
    seconds = []
    for number in range(ROUNDS):
        pull = await scenario.maintainer.open_pull(f"topic-{number}", {f"file-{number}": "new\n"})
        await repo.get_or_create_ci().report_check(pull.head_sha, "test", None)
        await waive_reviews(scenario, pull)
        github.faults.latency = latency
        delivered = len(github.webhooks.log)
        called = len(github.exchanges)
        await repo.get_or_create_ci().report_check(pull.head_sha, "test", "success")
        await github.wait_until(lambda pull=pull: pull.merged)
        github.faults.latency = 0
        await scenario.wait_until_idle()
        merge = next(call for call in github.exchanges[called:] if call.operation == "pulls/merge")
        seconds.append(merge.started - github.webhooks.log[delivered].started)
    name = f"last green check to the merge call, {latency * 1000:.0f} ms a call"
    report.record_figure(f"{name}, median", statistics.median(seconds) * 1000, "ms")
    report.record_figure(f"{name}, worst of {ROUNDS}", max(seconds) * 1000, "ms", at_most=1000)
