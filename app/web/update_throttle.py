"""Limits the rate of live updates, because rendering competes with webhooks for the GIL."""

import asyncio
import time

from app.store.reader import DatabaseReader

# Commits during the interval after one update are coalesced into the next update.
MIN_INTERVAL_SECONDS = 0.1
MAX_INTERVAL_SECONDS = 1.0
READER_TIME_FRACTION = 0.1  # The long-term fraction of time for which the reader may be busy.
BURST_SECONDS = 0.2  # A burst lets the few commits of one change all appear quickly.
MAX_DEFICIT_SECONDS = (MAX_INTERVAL_SECONDS - MIN_INTERVAL_SECONDS) * READER_TIME_FRACTION


class RenderBudget:
    """A token bucket of the database reader's busy time."""

    def __init__(self) -> None:
        self._balance_seconds = BURST_SECONDS
        self._last_time = 0.0
        self._last_busy_seconds = 0.0

    def consume_budget_and_get_delay(self, current_time: float, busy_seconds: float) -> float:
        """Return the extra seconds to wait, given the reader's cumulative `busy_seconds`."""
        refill_seconds = (current_time - self._last_time) * READER_TIME_FRACTION
        available_seconds = min(self._balance_seconds + refill_seconds, BURST_SECONDS)
        used_seconds = busy_seconds - self._last_busy_seconds
        self._balance_seconds = max(available_seconds - used_seconds, -MAX_DEFICIT_SECONDS)
        self._last_time = current_time
        self._last_busy_seconds = busy_seconds
        return max(-self._balance_seconds / READER_TIME_FRACTION, 0)


class UpdateThrottle:
    def __init__(self, reader: DatabaseReader) -> None:
        self._reader = reader
        self._budget = RenderBudget()
        self._sleep_task: asyncio.Task[None] | None = None

    async def wait_for_next_update(self) -> None:
        """Wake all callers together, so that tabs fetch the same version and share a rendering."""
        if self._sleep_task is None or self._sleep_task.done():
            self._sleep_task = asyncio.create_task(self._sleep())
        await asyncio.shield(self._sleep_task)

    async def _sleep(self) -> None:
        await asyncio.sleep(MIN_INTERVAL_SECONDS)
        await asyncio.sleep(
            self._budget.consume_budget_and_get_delay(time.monotonic(), self._reader.busy_seconds)
        )
