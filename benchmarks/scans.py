"""What a scan costs with few issues and with many: sessions, calls to GitHub and time."""

import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.duplicates import generate_reports
from tests.support.scenario import Scenario, start_harness
from tests.support.scripts.scans import (
    FEATURE,
    FILES,
    add_backlog,
    build_comparison,
    build_scan_answer,
)

CANDIDATES = 3


async def run(report):
    with tempfile.TemporaryDirectory() as directory:
        async with start_harness(Path(directory), observer=None) as harness:
            for owner, size in (("acme0", 10), ("acme1", 2500)):
                await measure(report, Scenario(harness.service, owner), size)
            memory = psutil.Process(harness.service.process.pid).memory_info().rss / 1e6
            report.record_figure("the service's memory afterwards", memory, "MB", at_most=160)


async def measure(report, scenario, size):
    await scenario.create_repository(FILES)
    backlog = generate_reports(size)
    add_backlog(scenario.outsider, [(issue.title, issue.body) for issue in backlog])
    candidates = [
        FEATURE | {"title": issue.title, "problem": issue.body} for issue in backlog[:CANDIDATES]
    ]
    scenario.model.respond_always("# Scan for features", build_scan_answer(*candidates))
    scenario.model.respond_always("# Compare", build_comparison())
    issue = await scenario.maintainer.open_issue("Scan")
    await scenario.wait_until_idle()

    for scan_name in ("first", "later"):
        calls = len(scenario.github.exchanges)
        turns = len(scenario.model.turns)
        started = time.perf_counter()
        await scenario.post_command("/janitor scan features", on=issue)
        await scenario.assert_writes("eyes", "comment", *["issues/create"] * CANDIDATES)
        seconds = time.perf_counter() - started
        comparing = {
            turn.session
            for turn in scenario.model.turns[turns:]
            if turn.heading.startswith("# Compare")
        }
        name = f"{size:,} issues, {scan_name} scan"
        report.record_figure(
            f"{name}: sessions that check {CANDIDATES} candidates for duplicates",
            len(comparing),
            at_most=1,
        )
        report.record_figure(
            f"{name}: API calls",
            sum(not exchange.is_git for exchange in scenario.github.exchanges[calls:]),
        )
        report.record_figure(f"{name}: time, with a model that answers at once", seconds, "s")
