"""Runs the service's background tasks, restarts them, and tracks which are failing."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager

import structlog

from app.core.errors import JanitorError
from app.system.tasks import cancel_and_wait

BackgroundTask = Callable[[], Awaitable[None]]

SECONDS_PER_DAY = 24 * 3600
RESTART_DELAY_SECONDS = 5
MAX_RETRY_DELAY_SECONDS = 120  # A daily task that fails in an outage is retried this soon.

log = structlog.get_logger()


class TaskSupervisor:
    def __init__(self) -> None:
        self.failing_names: set[str] = set()

    @asynccontextmanager
    async def supervise(self, tasks: Mapping[str, BackgroundTask]) -> AsyncIterator[None]:
        """Run `tasks` during the block. A failed task is in `failing_names` until it restarts."""
        running_tasks = [
            asyncio.create_task(self._run_with_restarts(name, task)) for name, task in tasks.items()
        ]
        try:
            yield
        finally:
            await cancel_and_wait(*running_tasks)

    async def _run_with_restarts(self, name: str, task: BackgroundTask) -> None:
        while True:
            try:
                return await task()
            except JanitorError as error:
                log.warning("background task failed", loop=name, cause=str(error))
            except Exception:
                log.exception("background task crashed", loop=name)
            self.failing_names.add(name)
            try:
                await asyncio.sleep(RESTART_DELAY_SECONDS)
            finally:
                self.failing_names.discard(name)


def repeat_daily(task: BackgroundTask) -> BackgroundTask:
    return repeat_every(lambda: SECONDS_PER_DAY, task)


def repeat_every(get_interval_seconds: Callable[[], float], task: BackgroundTask) -> BackgroundTask:
    """Return a background task that runs `task` now, and then after each interval."""

    async def run_forever() -> None:
        while True:
            try:
                await task()
            except JanitorError as error:
                log.warning("periodic task failed", cause=str(error))
                await asyncio.sleep(min(get_interval_seconds(), MAX_RETRY_DELAY_SECONDS))
            else:
                await asyncio.sleep(get_interval_seconds())

    return run_forever
