"""Reports GitHub's outages and rate limits, so that the dashboard can show them."""

from collections.abc import Awaitable, Callable
from datetime import timedelta

from app.core.clock import now
from app.core.deferral import MAX_RETRY_DELAY
from app.domain.records.github_disruption import GitHubDisruption

DisruptionListener = Callable[[GitHubDisruption], Awaitable[None]]

# Work that waits is retried within this time, which renews the record if the outage continues.
OUTAGE_RECORD_LIFETIME = MAX_RETRY_DELAY + timedelta(minutes=1)


class DisruptionMonitor:
    def __init__(self, listener: DisruptionListener | None = None) -> None:
        self._listener = listener
        self._outage: GitHubDisruption | None = None

    async def record_disruption(self, disruption: GitHubDisruption) -> None:
        if self._listener:
            await self._listener(disruption)

    async def record_outage(self, cause: str) -> None:
        since = self._outage.since if self._outage else now()
        until = now() + OUTAGE_RECORD_LIFETIME
        self._outage = GitHubDisruption(kind="outage", cause=cause, since=since, until=until)
        await self.record_disruption(self._outage)

    async def record_success(self) -> None:
        """End the current outage, if any. A rate limit ends at its own time."""
        if outage := self._outage:
            self._outage = None
            await self.record_disruption(outage.replace(until=now()))
