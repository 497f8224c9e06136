"""Notifies subscribers of each commit that wrote to the database."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

from app.store.signals import COMMIT_SIGNAL, SignalBus


@dataclass(frozen=True)
class CommitWatcher:
    signals: SignalBus

    @property
    def version(self) -> int:
        return self.signals.version

    def watch(self, timeout_seconds: float | None = None) -> AsyncIterator[int]:
        """Yield `version` immediately, after each commit, and after `timeout_seconds` idle."""
        return (self.version async for _ in self.signals.watch(COMMIT_SIGNAL, timeout_seconds))
