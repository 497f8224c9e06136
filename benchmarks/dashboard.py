"""Measures a large installation's dashboard: response times, live updates and page size."""

import asyncio
import itertools
import statistics
import sys
import tempfile
import time
from contextlib import asynccontextmanager
from pathlib import Path

import httpx

from benchmarks._dashboard_data import (
    CASES,
    EVENTS,
    LARGE_DIFF_JOB,
    LARGE_DIFF_LINES,
    REPOSITORIES,
    SAMPLE,
    SAMPLE_REPORT,
    fill_database,
)
from tests.support.browser import expect, launch_chromium, open_monitored_tab
from tests.support.dashboard.client import call_api
from tests.support.dashboard.routes import list_routes
from tests.support.scenario import Scenario, start_harness

ROUNDS = 20
CHANGES = 20
DELIVERIES = 20
TABS = 20
DELIVERY_PAUSE = 0.1
UNTIMED = (
    "/live",
    "/healthz",
    "/setup",
)  # a stream, no page, and pages that ask GitHub and the model
REPOSITORY_QUERY = "repo={owner}/{name}".format(**SAMPLE)
VARIANTS = (
    "/archive?q=nothing+like+it",
    "/archive?page=300",
    "/figures?days=90",
    f"/figures?{REPOSITORY_QUERY}",
    f"/?{REPOSITORY_QUERY}",
    f"/repository?{REPOSITORY_QUERY}",
    "/archive?q=%231+cart%E2%80%99s",
    f"/jobs/{LARGE_DIFF_JOB}",
)
OPEN_TAB_PATHS = ("/", "/board", "/radio", "/needs", "/figures")
WAIT_FOR_TEXT_SCRIPT = """words => {
    window.seen = new Promise(resolve => new MutationObserver((_, observer) => {
    if (!document.querySelector("main").textContent.includes(words)) return;
    observer.disconnect();
    requestAnimationFrame(() => resolve(Date.now()));
}).observe(document.body, {subtree: true, childList: true, characterData: true})) }"""


async def run(report):
    print(f"  {REPOSITORIES} repositories, {CASES:,} cases, {EVENTS:,} events")
    with tempfile.TemporaryDirectory() as directory:
        served = await list_routes(Path(directory))
        paths = [
            _fill_path_parameters(path)
            for method, path in served
            if method == "GET" and not path.startswith(UNTIMED)
        ]
        await fill_database(Path(directory, "state"))
        async with start_harness(Path(directory), observer=None) as harness:
            scenario = Scenario(harness.service, "acme0")
            await scenario.create_repository()
            # The browser goes first, so that it finds the large diff not yet highlighted.
            await _measure_in_browser(report, scenario)
            await _measure_responses(report, scenario.service, [*paths, *VARIANTS])
            await _measure_webhooks(report, scenario)


def _fill_path_parameters(path):
    return path.format(**SAMPLE, id=SAMPLE_REPORT if "/report/" in path else SAMPLE["job"])


def _compute_p95_ms(seconds):
    return statistics.quantiles(seconds, n=20, method="inclusive")[-1] * 1000


async def _measure_responses(report, service, paths):
    """Time each of `paths`. Every request has a unique URL, so none is served from a cache."""
    times = {path: [] for path in paths}
    headers = {"Authorization": f"Bearer {service.key}"}
    async with httpx.AsyncClient(
        base_url=service.url, headers=headers, trust_env=False, timeout=60
    ) as client:
        for turn, path in itertools.product(range(ROUNDS + 1), paths):
            started_at = time.perf_counter()
            (await client.get(httpx.URL(path).copy_add_param("turn", turn))).raise_for_status()
            times[path].append(time.perf_counter() - started_at)
    for path, (_first, *seconds) in times.items():  # the first compiles the template
        report.record_figure(f"GET {path}, p95", _compute_p95_ms(seconds), "ms", at_most=100)


async def _measure_in_browser(report, scenario):
    async with (
        launch_chromium() as browser,
        open_monitored_tab(browser, reduced_motion="no-preference") as tab,
    ):
        await tab.goto(scenario.service.dashboard_url)
        await expect(tab.locator("#signal")).to_have_text("Live")
        weight = await tab.evaluate(
            "performance.getEntries().reduce((sum, one) => sum + (one.transferSize ?? 0), 0)"
        )
        report.record_figure(
            "the first page with all that it loads, as sent", weight / 1000, "kB", at_most=150
        )

        await _measure_large_diff(report, scenario.service, tab)

        await tab.goto(f"{scenario.service.url}/radio")
        await expect(tab.locator("#signal")).to_have_text("Live")
        waits = [
            await _measure_update_latency(scenario, tab, f"change {number}.")
            for number in range(CHANGES)
        ]
        report.record_figure(
            "a command's answer, from its POST to the next frame in Chromium, p95",
            _compute_p95_ms(waits),
            "ms",
            at_most=250,
        )


async def _measure_large_diff(report, service, tab):
    started_at = time.perf_counter()
    await tab.goto(f"{service.url}/jobs/{LARGE_DIFF_JOB}")
    await tab.evaluate("new Promise(resolve => requestAnimationFrame(() => setTimeout(resolve)))")
    elapsed_ms = (time.perf_counter() - started_at) * 1000
    await expect(tab.locator("#diff ins")).to_have_count(LARGE_DIFF_LINES)
    label = f"a job with a {LARGE_DIFF_LINES:,}-line diff, first opened and painted in Chromium"
    report.record_figure(label, elapsed_ms, "ms", at_most=1000)


async def _measure_update_latency(scenario, tab, text):
    await scenario.wait_until_idle()
    await asyncio.sleep(0.2)
    await tab.evaluate(WAIT_FOR_TEXT_SCRIPT, text)
    started_at = time.time()
    (
        await call_api(scenario, "/control", "POST", command="resume", text=f"all {text}")
    ).raise_for_status()
    return await tab.evaluate("window.seen") / 1000 - started_at


async def _measure_webhooks(report, scenario):
    """The two conditions take turns, so that a busy moment of the machine's falls on both."""
    without_tabs = []
    with_tabs = []
    for _ in range(3):
        without_tabs += await _time_deliveries(scenario)
        async with _open_tabs(scenario.service):
            with_tabs += await _time_deliveries(scenario)
    for tabs, seconds in ((0, without_tabs), (TABS, with_tabs)):
        report.record_figure(
            f"a webhook's answer with {tabs} tabs open, median",
            statistics.median(seconds) * 1000,
            "ms",
        )
        report.record_figure(
            f"a webhook's answer with {tabs} tabs open, p95", _compute_p95_ms(seconds), "ms"
        )
    added = (statistics.median(with_tabs) - statistics.median(without_tabs)) * 1000
    report.record_figure(f"what {TABS} tabs add to the median", added, "ms", at_most=5)


async def _time_deliveries(scenario):
    """Each is stored, and so has every tab read its page again."""
    log = scenario.github.webhooks.log
    before = len(log)
    for _ in range(DELIVERIES):
        await scenario.maintainer.open_issue("Tidy up")
        await asyncio.sleep(DELIVERY_PAUSE)
    await scenario.wait_until_idle()
    assert {delivery.status_code for delivery in log[before:]} == {202}
    return [delivery.finished - delivery.started for delivery in log[before:]]


@asynccontextmanager
async def _open_tabs(service):
    arguments = (service.url, service.key, *itertools.islice(itertools.cycle(OPEN_TAB_PATHS), TABS))
    tabs = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "benchmarks._tabs", *arguments, stdout=asyncio.subprocess.PIPE
    )
    try:
        assert await tabs.stdout.readline()
        yield
        assert tabs.returncode is None, "a tab has failed"
    finally:
        if tabs.returncode is None:
            tabs.kill()
        await tabs.wait()
