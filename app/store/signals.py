"""Wakes the subscribers of a topic. A signal has no payload: the state is in the database."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

COMMIT_SIGNAL = "commit"  # A transaction has written something.


class SignalBus:
    def __init__(self) -> None:
        # Incremented on each commit. It starts from the clock, so a restart repeats no value.
        self.version = time.time_ns() // 1000
        self.relay: Callable[[str], None] | None = None  # Forwards a topic to other processes.
        self._events: dict[str, asyncio.Event] = {}

    def send(self, topic: str) -> None:
        self.send_locally(topic)
        if self.relay:
            self.relay(topic)

    def send_locally(self, topic: str) -> None:
        if topic == COMMIT_SIGNAL:
            self.version += 1
        if event := self._events.pop(topic, None):
            event.set()

    def wake_all_subscribers(self) -> None:
        """Compensate for lost signals, except COMMIT_SIGNAL, whose loss only delays a page."""
        for topic in self._events.keys() - {COMMIT_SIGNAL}:
            self.send_locally(topic)

    def subscribe(self, topic: str) -> asyncio.Event:
        """Return an event that the next signal sets. Subscribe before reading, to miss none."""
        return self._events.setdefault(topic, asyncio.Event())

    async def watch(self, topic: str, timeout_seconds: float | None = None) -> AsyncIterator[None]:
        """Yield now, after each signal, and after `timeout_seconds` without one.

        Signals that arrive between two iterations are coalesced.
        """
        while True:
            signal = self.subscribe(topic)
            yield
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout_seconds):
                    await signal.wait()
