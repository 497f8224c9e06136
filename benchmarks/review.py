"""Measures a review's sessions, GitHub calls, diff size and testing time, with a scripted model."""

import asyncio
import json
import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.support.packages import download_sdist, read_project_files, serve_package_index
from tests.support.repositories.git import write_files
from tests.support.scenario import start_harness
from tests.support.scripts.reviews import (
    FIXED_CART,
    PROJECT,
    build_finding,
    build_investigation,
    build_verification,
    extract_blocks,
    list_review_checks,
    render_numbered_lines,
    script_review,
)
from tests.support.terminal import open_shell

MAX_API_CALLS = 15
OVERHEAD_ROUND_COUNT = 3
TOOLZ_COMMANDS = ("--setup", "pip install -e . pytest", "--test", "python -m pytest -q")
DEBOUNCE = 2.5  # long enough for the settings to be read again, as they are after the default wait


@dataclass
class ReviewCost:
    calls: int  # to the API; git's own requests are not among them
    sessions: int
    diff: int  # characters of it in the prompts


async def measure_cost(scenario, pull, action, expected_findings=()):
    """Return the cost of `action`, with a reviewer that reports `expected_findings`."""

    async def wait_for_check_start(_):
        """As a real model does, so that the check is shown as in progress, and that call counts."""
        while list_review_checks(pull)[-1].status != "in_progress":  # noqa: ASYNC110
            await asyncio.sleep(0.05)

    scenario.model.respond_always(
        "# Investigate", wait_for_check_start, build_investigation(*expected_findings)
    )
    scenario.model.respond_always("# Verify", build_verification())
    await scenario.wait_until_idle()
    exchanges = len(scenario.github.exchanges)
    earlier = len(scenario.model.turns)
    await action
    await scenario.github.wait_until(
        lambda: list_review_checks(pull) and list_review_checks(pull)[-1].conclusion, timeout=120
    )
    await scenario.wait_until_idle()
    scenario.take_new_writes()
    assert list_review_checks(pull)[-1].conclusion == (
        "failure" if expected_findings else "success"
    ), list_review_checks(pull)[-1]
    turns = scenario.model.turns[earlier:]
    return ReviewCost(
        calls=sum(
            not exchange.operation.startswith("git:")
            for exchange in scenario.github.exchanges[exchanges:]
        ),
        sessions=len({turn.session for turn in turns}),
        diff=sum(len(text) for turn in turns for text in extract_blocks(turn.prompt, "diff")),
    )


def build_modules(count):
    return {f"m{number}.py": render_numbered_lines(20) for number in range(count)}


def build_findings(count, path):
    return [build_finding(f"{Path(path).stem}_{line}", path, line) for line in range(1, count + 1)]


async def measure_first_review(scenario, files, expected_findings=(), *, by_command=False):
    await scenario.create_repository(
        {"README.md": "Widgets\n"}, settings=f"review: {{debounce: {DEBOUNCE}}}"
    )
    pull = await scenario.maintainer.open_pull("topic", build_modules(files))
    ask = (
        scenario.post_command("/janitor review", pull)
        if by_command
        else scenario.maintainer.label(pull, "janitor:review")
    )
    return pull, await measure_cost(scenario, pull, ask, expected_findings)


async def run(report):
    with tempfile.TemporaryDirectory() as directory:
        async with start_harness(Path(directory)) as harness:
            async with harness.start_scenario() as scenario:
                await measure_clean_reviews(scenario, report)
            async with harness.start_scenario() as scenario:
                await measure_tested_review(scenario, report)
            async with harness.start_scenario() as scenario:
                _, single = await measure_first_review(
                    scenario, 3, build_findings(1, "m0.py"), by_command=True
                )
            async with harness.start_scenario() as scenario:
                _, large = await measure_first_review(scenario, 300, build_findings(10, "m0.py"))
            async with harness.start_scenario() as scenario:
                pull, small = await measure_first_review(scenario, 3, build_findings(10, "m0.py"))
                push = scenario.maintainer.push(
                    "topic", {"m0.py": "fixed = 1\n", "new.py": render_numbered_lines(20)}
                )
                again = await measure_cost(scenario, pull, push, build_findings(10, "new.py"))
                assert [thread.resolved for thread in pull.threads] == [True] * 10 + [False] * 10

    report.record_figure("1 finding", single.sessions, "sessions", at_most=2)
    report.record_figure("10 findings", small.sessions, "sessions", at_most=2)
    report.record_figure(
        "GitHub calls: label, 3 files, 10 findings", small.calls, "calls", at_most=MAX_API_CALLS
    )
    report.record_figure(
        "GitHub calls: label, 300 files, 10 findings", large.calls, "calls", at_most=MAX_API_CALLS
    )
    report.record_figure(
        "GitHub calls: difference between those two",
        abs(large.calls - small.calls),
        "calls",
        at_most=0,
    )
    report.record_figure(
        "GitHub calls: command, 1 finding", single.calls, "calls", at_most=MAX_API_CALLS
    )
    report.record_figure(
        "GitHub calls: push that fixes 10 findings and brings 10, besides replies",
        again.calls - 10,  # Each resolved thread gets one reply.
        "calls",
        at_most=MAX_API_CALLS,
    )
    await measure_testing_overhead(report)


async def measure_tested_review(scenario, report):
    await scenario.create_repository(PROJECT)
    pull = await scenario.maintainer.open_pull("topic", {"cart.py": FIXED_CART})
    cost = await measure_cost(scenario, pull, scenario.maintainer.label(pull, "janitor:review"))
    assert list_review_checks(pull)[-1].title == "Clean."
    report.record_figure("Clean pull request, with tests", cost.sessions, "sessions", at_most=1)
    report.record_figure(
        "GitHub calls: clean pull request, with tests", cost.calls, "calls", at_most=MAX_API_CALLS
    )


async def measure_testing_overhead(report):
    """Compare `janitor review` on toolz with and without `review.verify`, for an instant agent."""
    files = read_project_files(download_sdist("toolz", "1.2.0"))
    source = files["toolz/itertoolz.py"].decode()
    overheads = []
    with tempfile.TemporaryDirectory() as directory, serve_package_index() as index:
        async with open_shell(Path(directory)) as shell:
            script_review(shell.model)
            repo = shell.create_checkout(files)
            sandbox = index.build_sandbox_settings().model_dump(mode="json")

            async def run_review(*, verify):
                config = shell.write_config(sandbox=sandbox, review={"verify": verify})
                done = await shell.run("review", "--json", *config, *TOOLZ_COMMANDS)
                assert done.code == 0, done
                return json.loads(done.out)

            for round_index in range(OVERHEAD_ROUND_COUNT + 1):
                changed = source.replace("sum(1 for i in seq)", f"sum(1 for _{round_index} in seq)")
                write_files(repo.path, {"toolz/itertoolz.py": changed})
                tested = await run_review(verify=True)
                untested = await run_review(verify=False)
                test_seconds = tested["verification"]["suite"]["after"]["seconds"]
                if round_index:  # The first round caches the installation and the base's results.
                    overheads.append(tested["seconds"] - untested["seconds"] - test_seconds)
    report.record_figure("toolz: one test run, with coverage", test_seconds, "s")
    report.record_figure(
        "toolz: time that testing adds beyond that run", statistics.median(overheads), "s"
    )


async def measure_clean_reviews(scenario, report):
    pull, first = await measure_first_review(scenario, 50)
    report.record_figure("Clean pull request", first.sessions, "sessions", at_most=1)

    await scenario.maintainer.push("main", {"NEWS": "Later\n"})
    rebase = await measure_cost(
        scenario, pull, scenario.maintainer.push("topic", build_modules(50), force=True)
    )
    report.record_figure("Unchanged rebase", rebase.sessions, "sessions", at_most=0)

    push = await measure_cost(
        scenario,
        pull,
        scenario.maintainer.push("topic", {"m7.py": render_numbered_lines(20, line_9="nine = 0")}),
    )
    assert push.diff
    report.record_figure(
        "One-line push to 50 files: share of the first diff",
        100 * push.diff / first.diff,
        "%",
        at_most=20,
    )
