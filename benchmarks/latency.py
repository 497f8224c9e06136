"""Times a comment to its 👀 and to the first model request, against bare git and Codex."""

import asyncio
import base64
import json
import statistics
import tempfile
import time
from pathlib import Path

from app.agents.programs import codex as codex_setup
from app.settings.sections.agents import AgentProfile
from tests.support.packages import download_sdist, read_project_files
from tests.support.scenario import Scenario, start_harness
from tests.support.scripts.refactor import NO_CHANGE_PLAN

ROUNDS = 20
PROJECTS = [("toolz", "1.2.0"), ("django", "5.2.7")]
LARGE = 2000  # files, from which the targets hold


async def run(report):
    for project in PROJECTS:
        files = read_project_files(download_sdist(*project))
        with tempfile.TemporaryDirectory() as directory:
            async with start_harness(Path(directory), observer=None) as harness:
                scenario = Scenario(harness.service, "acme0")
                await scenario.create_repository(
                    files, settings="verify: ci"
                )  # no dependencies, as the baselines have none
                scenario.model.respond_always("# Plan", NO_CHANGE_PLAN)
                rounds = await _measure(scenario, Path(directory))

        median = {name: statistics.median(times) * 1000 for name, times in rounds.items()}
        eyes = statistics.quantiles(rounds["eyes"], n=20, method="inclusive")[-1] * 1000
        bare = median["worktree"] + median["codex"]
        fresh = median["clone"] + median["codex"]
        target = 150 if len(files) >= LARGE else None
        print(f"  {project[0]}, {len(files):,} files, {ROUNDS} rounds; medians unless it says p95")
        report.record_figure("comment to 👀, p95", eyes, "ms", at_most=target)
        report.record_figure("comment to first model request", median["request"], "ms")
        report.record_figure("bare `git worktree add`", median["worktree"], "ms")
        report.record_figure("fresh shallow clone", median["clone"], "ms")
        report.record_figure("bare Codex, start to first request", median["codex"], "ms")
        report.record_figure(
            "first request, beyond worktree + Codex", median["request"] - bare, "ms", at_most=target
        )
        report.record_figure(
            "first request, as a share of clone + Codex (aim: 0.5)", median["request"] / fresh
        )


async def _measure(scenario, directory):
    """The contenders take turns, after one round to warm the mirror and the caches."""
    credentials = base64.b64encode(
        f"x-access-token:{scenario.github.create_token(scenario.owner)}".encode()
    ).decode()
    clone = ("-c", f"http.extraHeader=Authorization: Basic {credentials}", "clone", "--quiet")
    await _time_git(directory, *clone, "--bare", scenario.repo.clone_url, "bare.git")
    rounds = {}
    for number in range(ROUNDS + 1):
        eyes, request = await _time_command(scenario)
        times = {
            "eyes": eyes,
            "request": request,
            "worktree": await _time_git(
                directory / "bare.git", "worktree", "add", "--detach", f"../tree{number}", "main"
            ),
            "codex": await _time_bare_codex(
                scenario, directory / f"home{number}", directory / f"tree{number}"
            ),
            "clone": await _time_git(
                directory, *clone, "--depth=1", scenario.repo.clone_url, f"clone{number}"
            ),
        }
        await (
            await asyncio.create_subprocess_exec(
                "rm", "-r", f"tree{number}", f"clone{number}", cwd=directory
            )
        ).wait()
        for name, seconds in times.items() if number else ():
            rounds.setdefault(name, []).append(seconds)
    return rounds


async def _time_command(scenario):
    issue = await scenario.maintainer.open_issue("Tidy up")
    turns = len(scenario.model.turns)
    started_at = time.perf_counter()
    await scenario.maintainer.comment(issue, "/janitor refactor")
    turn = await scenario.model.wait_for_turn(count=turns + 1)
    await scenario.assert_writes("eyes", "comment")
    eyes = next(
        call for call in reversed(scenario.github.calls) if call.operation.startswith("reactions/")
    )
    return eyes.finished - started_at, turn.started - started_at


async def _time_git(directory, *arguments):
    started_at = time.perf_counter()
    quiet = {"stdout": asyncio.subprocess.DEVNULL, "stderr": asyncio.subprocess.DEVNULL}
    process = await asyncio.create_subprocess_exec("git", *arguments, cwd=directory, **quiet)
    assert await process.wait() == 0, arguments
    return time.perf_counter() - started_at


async def _time_bare_codex(scenario, home, tree):
    """Time Codex with Janitor's configuration, but with no sandbox and no gateway."""
    home.mkdir()
    codex_setup.create_launch_spec(AgentProfile(model="scripted")).write_home_files(home)
    [config] = home.rglob("config.toml")
    provider = "model_providers.gateway"
    options = (f'{provider}.base_url="{scenario.model.url}/v1"', f'{provider}.env_key="DUMMY_KEY"')
    turns = len(scenario.model.turns)

    started_at = time.perf_counter()
    codex = await asyncio.create_subprocess_exec(
        codex_setup.find_binary(None),
        *(word for option in options for word in ("-c", option)),
        "app-server",
        env={"HOME": str(home), "CODEX_HOME": str(config.parent), "DUMMY_KEY": scenario.model.key},
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
    )

    async def call(method, **params):
        codex.stdin.write(
            json.dumps({"id": method, "method": method, "params": params}).encode() + b"\n"
        )
        while (response := json.loads(await codex.stdout.readline())).get("id") != method:
            pass
        return response["result"]

    try:
        await call("initialize", clientInfo={"name": "benchmark", "version": "1"})
        codex.stdin.write(b'{"method": "initialized"}\n')
        thread = await call(
            "thread/start", cwd=str(tree), approvalPolicy="never", sandbox="danger-full-access"
        )
        await call(
            "turn/start",
            threadId=thread["thread"]["id"],
            input=[{"type": "text", "text": "# Plan"}],
        )
        return (await scenario.model.wait_for_turn(count=turns + 1)).started - started_at
    finally:
        codex.kill()
        await codex.wait()
