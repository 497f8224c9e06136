"""Runs many cases concurrently under injected faults, and audits the result."""

import asyncio
import random
import statistics
import time
from contextlib import suppress
from dataclasses import dataclass, field

import psutil

from tests.soak import audit
from tests.soak.cases import (
    COMMAND_SETTINGS,
    MERGE_ALL_SETTINGS,
    PIPELINE_SETTINGS,
    TREE,
    SoakCase,
    run_ci,
    script_model,
)
from tests.soak.chaos import CrashInjector
from tests.support.scenario import OWNERS, Scenario, start_harness

# Each entry is one repository, with its own installation because of GitHub's write limits.
REPOSITORY_PLANS = (
    (COMMAND_SETTINGS, ("help", "ask", "build", "build", "merge", "merge", "defect", "late_push")),
    (PIPELINE_SETTINGS, ("run_pipeline", "run_pipeline", "run_pipeline")),
    (COMMAND_SETTINGS, ("release",)),
    (COMMAND_SETTINGS, ("push_lock_file", "move_hunk")),
    (MERGE_ALL_SETTINGS, ("approve_unread",)),
    # These rewrite main, so each needs a repository of its own.
    (COMMAND_SETTINGS, ("rewind_after_review",)),
    (COMMAND_SETTINGS, ("rewind_during_build",)),
)
CONFIG = {"catch_up_seconds": 5}


@dataclass
class SoakRun:
    cases: int
    kills: int
    seed: int
    postgres: object = None
    workers: int = 3  # on PostgreSQL
    may_expire_lease: bool = True  # whether something stays down for longer than a lease lasts
    concurrency: int = 8
    timeout_seconds: float = 600  # seconds that a person waits for one thing
    variables: dict = field(default_factory=dict)
    repository_plans: tuple = REPOSITORY_PLANS

    async def run(self, directory):
        cluster = (
            {"database_url": self.postgres.create_database(), "workers": self.workers}
            if self.postgres
            else {}
        )
        async with start_harness(
            directory, CONFIG, self.variables, observer=None, **cluster
        ) as harness:
            self._rng = random.Random(self.seed)
            self._started_cases = []
            self._memory = [[], [], []]
            self._scenario = scenario = Scenario(harness.service, OWNERS[0])
            self._chaos = CrashInjector(harness.service, self.postgres, self._rng)
            started_at = time.monotonic()
            cases = await self._create_cases()
            script_model(scenario.model, self.seed, cases)
            repositories = list({case.repo: None for case in cases})
            ci = asyncio.create_task(run_ci(repositories))
            try:
                await self._run_with_faults(cases)
                await asyncio.sleep(
                    CONFIG["catch_up_seconds"] + 1
                )  # for the last deliveries that were dropped
                await scenario.wait_until_idle(self.timeout_seconds)
            finally:
                ci.cancel()
            faults = {
                "commands lost": audit.find_lost_commands(cases),
                "duplicate writes": audit.find_duplicate_writes(cases, repositories),
                "uncertified merges": await audit.find_uncertified_merges(repositories, scenario),
                "wrong deliveries": audit.find_wrong_deliveries(cases),
                "agent turns silently repeated": audit.find_unreported_repeats(cases, scenario),
                "processes or worktrees left over": audit.find_orphaned_resources(
                    harness.service, directory
                ),
                "crashes in the log": [
                    line[-1500:] for line in scenario.log.splitlines() if "Traceback" in line
                ],
            }
            counts = {
                "cases": len(cases),
                "commands": sum(len(case.commands) for case in cases),
                "agent turns": len(scenario.model.turns),
                "merges": sum(pull.merged for repo in repositories for pull in repo.pulls),
                "holds retried": sum(
                    comment.body == "/janitor retry" for case in cases for comment in case.commands
                ),
                "502s after the write took effect": sum(
                    write.status == 502 for write in scenario.github.writes
                ),
                **_count_simulated_faults(scenario),
                **self._chaos.done,
                "seconds": round(time.monotonic() - started_at),
            }
            return SoakResult(
                counts, faults, [statistics.median(third or [0]) for third in self._memory]
            )

    async def _create_cases(self):
        github = self._scenario.github
        cases = []
        for number, owner in enumerate(OWNERS):
            settings, kinds = self.repository_plans[number % len(self.repository_plans)]
            repo = await github.create_repository(
                f"{owner}/notes", TREE | {".github/janitor.yml": settings}
            )
            kinds = self._rng.sample(kinds, len(kinds))
            cases += [
                SoakCase(f"soak-{len(cases) + n}", kind, repo, self.timeout_seconds)
                for n, kind in enumerate(kinds)
            ]
            if len(cases) >= self.cases:
                break
        await self._scenario.wait_until_idle(self.timeout_seconds)
        return cases[: self.cases]

    async def _run_with_faults(self, cases):
        waiting = iter(cases)

        async def run_cases():
            for case in waiting:
                self._started_cases.append(case)
                await case.run()

        def list_busy_owners():
            return [case.repo.owner.login for case in self._started_cases[-self.concurrency :]]

        async with asyncio.TaskGroup() as group:
            case_tasks = [
                group.create_task(coroutine)
                for coroutine in (
                    *(run_cases() for _ in range(self.concurrency)),
                    self._inject_crashes(),
                )
            ]
            background_tasks = [
                group.create_task(coroutine)
                for coroutine in (
                    self._chaos.inject_github_faults(list_busy_owners),
                    self._sample_memory(),
                )
            ]
            await asyncio.wait(case_tasks)
            for task in background_tasks:
                task.cancel()
        self._scenario.github.faults.clear()

    async def _inject_crashes(self):
        """Spread crashes over the cases, not over time, so machine speed does not matter."""
        restarts = [self._chaos.restart_database] * (
            1 + self.may_expire_lease if self.postgres else 0
        )
        crashes = [self._chaos.kill] * self.kills + restarts
        self._rng.shuffle(crashes)
        for number, crash in enumerate(crashes):
            while len(self._started_cases) < self.cases * number / len(crashes):  # noqa: ASYNC110
                await asyncio.sleep(0.1)
            await asyncio.sleep(self._rng.uniform(0.5, 3))
            await crash(may_expire_lease=self.may_expire_lease)

    async def _sample_memory(self):
        service = self._scenario.service
        while True:
            await asyncio.sleep(1)
            with suppress(psutil.NoSuchProcess):
                size = psutil.Process([*service.workers, service][0].process.pid).memory_info().rss
                self._memory[(len(self._started_cases) - 1) * 3 // self.cases].append(size / 1e6)


def _count_simulated_faults(scenario):
    exchanges = scenario.github.exchanges
    return {
        "requests rejected for token lag": sum(
            call.path.startswith(("/repositories/", "/installation/"))
            and call.token is not None
            and call.status in (401, 404)
            for call in exchanges
        ),
        "writes rejected for the write limit": sum(
            call.status == 403 and "content creation" in call.response["message"]
            for call in exchanges
        ),
        "in-stream provider errors": sum(
            getattr(turn, "has_stream_error", False) for turn in scenario.model.turns
        ),
    }


@dataclass
class SoakResult:
    counts: dict
    faults: dict
    memory: list  # the median megabytes in each third

    def __str__(self):
        lines = [", ".join(f"{count:,} {what}" for what, count in self.counts.items())]
        for what, errors in self.faults.items():
            lines += [f"{len(errors)} {what}", *(f"    {error}" for error in errors)]
        return "\n".join(
            [*lines, "Memory, by third: " + ", ".join(f"{size:.0f} MB" for size in self.memory)]
        )
