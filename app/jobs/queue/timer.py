"""A timer that any process can wake early."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from app.core.clock import now
from app.store.signals import SignalBus

# The monotonic clock stops during system suspend, so the wall clock is rechecked this often.
MAX_SLEEP_SECONDS = 60


@dataclass(frozen=True)
class WakeupTimer:
    """Runs a task at its due time, or earlier when any process signals `topic`."""

    signals: SignalBus
    topic: str

    def notify(self) -> None:
        self.signals.send(self.topic)

    async def run_forever(self, task: Callable[[], Awaitable[datetime | None]]) -> None:
        """Call `task` repeatedly. It returns its next due time, or None to wait for a signal."""
        while True:
            signal = self.signals.subscribe(self.topic)  # Before `task`, so no signal is missed.
            due_at = await task()
            while not signal.is_set():
                remaining_seconds = (due_at - now()).total_seconds() if due_at else math.inf
                if remaining_seconds <= 0:
                    break
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(remaining_seconds, MAX_SLEEP_SECONDS)):
                        await signal.wait()
