"""The end-to-end harness: a real service, a simulated GitHub and a scripted model.

    async def test_help_posts_comment(scenario):
        await scenario.create_repository({"a.py": "..."}, settings="test: ./check")
        issue = await scenario.maintainer.open_issue("Tidy up")
        await scenario.maintainer.comment(issue, "/janitor help")
        await scenario.assert_writes("eyes", "comment")

`assert_writes` waits until the service is idle. A write that no `assert_writes` call lists fails
the test.
"""

import asyncio
import itertools
import os
import sqlite3
import time
from contextlib import ExitStack, asynccontextmanager, closing
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

lazy import psycopg  # Slow to import, and few tests need it.
lazy from psycopg.types.json import set_json_loads

from app.demo.github import SimulatedGitHub
from app.demo.model import ScriptedModel
from app.demo.service_process import ServiceProcess
from tests.support.openapi import find_openapi_violations
from tests.support.preloaded import enable_forking

# Each test has its own owner and installation, because rate limits are per installation.
OWNERS = [f"acme{number}" for number in range(1000)]

WRITE_NAMES = {
    "issues/create-comment": "comment",
    "pulls/create": "pull",
    "pulls/create-review": "review",
    "pulls/create-reply-for-review-comment": "reply",
    "checks/create": "check",
    "git:push": "push",
}
# `assert_writes` ignores in-place edits of earlier writes, label creation and case labels.
IGNORED_OPERATIONS = {
    "issues/update-comment",
    "checks/update",
    "issues/create-label",
    "issues/add-labels",
    "issues/remove-label",
}


class ServiceHarness:
    def __init__(self, service):
        self.service = service
        self._owners = itertools.cycle(OWNERS)

    @asynccontextmanager
    async def start_scenario(self):
        scenario = Scenario(self.service, next(self._owners))
        try:
            yield scenario
            await scenario.assert_writes()
            assert not scenario.model.unused_patterns, "the model script has unused steps"
            assert "Traceback" not in scenario.log
        finally:
            self.service.github.faults.clear()
            problems = [*scenario.model.problems, *scenario.github.problems]
            scenario.github.problems.clear()
            scenario.model.reset()
            await scenario.uninstall_app()
            # Pytest shows the log on a failure. Benchmarks do not need it.
            if "PYTEST_CURRENT_TEST" in os.environ:
                print(scenario.log)
            assert not problems


@asynccontextmanager
async def start_harness(
    directory,
    config=None,
    variables=None,
    *,
    database_url=None,
    workers=None,
    forked=False,
    **github_options,
):
    variables = {"JANITOR_ALLOWED_OWNERS": ",".join(OWNERS), **(variables or {})}
    # Many tests share one service, so raise its budget.
    config = {"service_budget": {"day": {"sessions": 100_000}}, **(config or {})}
    async with (
        SimulatedGitHub(**{"observer": find_openapi_violations, **github_options}) as github,
        ScriptedModel() as model,
    ):
        service = ServiceProcess(
            github, model, directory, config, variables, database_url=database_url, workers=workers
        )
        for process in (service, *service.workers) if forked else ():
            enable_forking(process)
        async with service.running():
            yield ServiceHarness(service)


class Scenario:
    def __init__(self, service, owner):
        self.service = service
        self.github = service.github
        self.model = service.model
        self.owner = owner
        self._checked_exchange_count = len(self.github.exchanges)
        self._log_start = service.log.stat().st_size

    async def create_repository(self, files=None, *, settings=None, name="widgets", **options):
        """Create `repo`, and its users `maintainer` (write role) and `outsider` (read role)."""
        if settings is not None:
            files = {**(files or {}), ".github/janitor.yml": settings}
        self.repo = await self.github.create_repository(f"{self.owner}/{name}", files, **options)
        self.maintainer = self.repo.add_user("maintainer", role="write")
        self.outsider = self.repo.add_user("outsider", role="read")
        await self.wait_until_idle()
        return self.repo

    async def post_command(self, text, on=None):
        """Comment `text` as the maintainer on `on` or on a new issue, and return the issue."""
        on = on or await self.maintainer.open_issue("Tidy up")
        await self.maintainer.comment(on, text)
        return on

    async def assert_writes(self, *writes):
        """Wait until the service is idle, then assert its `writes` since the last call.

        The order of the writes is ignored.
        """
        await self.wait_until_idle()
        assert sorted(self.take_new_writes()) == sorted(writes)

    async def uninstall_app(self):
        """Uninstall the App, so that this test's timers and jobs cannot affect the next test."""
        site = self.github.site
        if (
            self.service.process.returncode is None
            and site.accounts.get(self.owner) in site.installations
        ):
            await self.github.uninstall(self.owner)
            await self.wait_until_idle(strict=False)
        self.github.problems.clear()
        self.model.reset()

    def take_new_writes(self):
        """Return the names of the writes since the last call."""
        exchanges = self.github.exchanges[self._checked_exchange_count :]
        self._checked_exchange_count = len(self.github.exchanges)
        return [
            _get_write_name(exchange)
            for exchange in exchanges
            if exchange.wrote and exchange.operation not in IGNORED_OPERATIONS
        ]

    async def wait_until_idle(self, timeout=450, *, strict=True):
        """Wait until two consecutive polls find no work. With `strict`, simulator problems fail."""
        deadline = time.monotonic() + timeout
        idle_poll_count = 0
        with ExitStack() as stack:
            # Connections are reused, because connecting takes most of a poll's time.
            get_connection = cache(lambda file: stack.enter_context(self._connect(file)))
            while idle_poll_count < 2:
                await asyncio.sleep(0.02)
                await self.github.webhooks.wait_until_delivered()
                assert not (strict and self.model.problems)
                assert not (strict and self.github.problems)
                assert time.monotonic() < deadline, "the service is still busy"
                is_busy = any(
                    get_connection(file).execute(sql).fetchall()
                    for file, sql in _build_pending_work_queries()
                )
                idle_poll_count = 0 if is_busy else idle_poll_count + 1

    def query(self, sql, file="janitor.db"):
        with self._connect(file) as database:
            return database.execute(sql).fetchall()

    def _connect(self, file):
        if (url := self.service.variables.get("JANITOR_DATABASE_URL", "")).startswith("postgres"):
            database = psycopg.connect(
                url, options="-c search_path=public,dbos -c timezone=UTC", autocommit=True
            )
            set_json_loads(bytes.decode, database)  # Return JSON as text, like SQLite.
            return database
        directory = Path(url.removeprefix("sqlite:///")).parent if url else self.service.state
        return closing(sqlite3.connect(directory / file, timeout=30))

    def take_log(self):
        """Return `log`, and reset it to empty."""
        log = self.log
        self._log_start = self.service.log.stat().st_size
        return log

    @property
    def log(self):
        return self.service.log.read_bytes()[self._log_start :].decode()


def _build_pending_work_queries():
    """Return (database file, SQL) pairs that select pending work, except work due later."""
    due = f"wake_at <= '{datetime.now(UTC):%Y-%m-%d %H:%M:%S.%f}'"
    unqueued = (
        "SELECT 1 FROM inbox WHERE dispatched = false"
        f" UNION SELECT 1 FROM job WHERE {due} AND state IN ('waiting', 'ended')"
        f" UNION SELECT 1 FROM sleeper WHERE {due}"
    )
    # This condition matches DBOS's partial index.
    pending = "SELECT 1 FROM workflow_status WHERE status IN ('ENQUEUED', 'PENDING')"
    return ("janitor.db", unqueued), ("janitor.queues.db", pending)


def _get_write_name(exchange):
    if exchange.operation.startswith("reactions/"):
        return "eyes"
    if exchange.operation == "graphql":
        return "eyes" if "addReaction" in exchange.request["query"] else "mutation"
    return WRITE_NAMES.get(exchange.operation, exchange.operation)
