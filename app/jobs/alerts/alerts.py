"""Stores alerts about work that needs a person, and sends them to the operator's hook."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

import structlog

from app.core.clock import now
from app.core.errors import JanitorError
from app.domain.records.hook_status import HookStatus
from app.github.reads.repository import RepositoryApi
from app.jobs.alerts.attention_hook import AttentionHook
from app.jobs.queue.timer import WakeupTimer
from app.store.database import Database
from app.store.queries.execution import alerts as alert_queries
from app.store.queries.records import RecordStore
from app.store.tables.deferred import AlertRow

RETRY_DELAYS_SECONDS = (2, 30, 300, 1800)

log = structlog.get_logger()


class AlertStore:
    def __init__(self, database: Database, get_hook: Callable[[], AttentionHook | None]) -> None:
        """`get_hook` returns the hook that is currently configured, if any."""
        self._database = database
        self._get_hook = get_hook
        self._timer = WakeupTimer(database.signals, "needs")

    async def add_alert(self, alert: AlertRow) -> None:
        """Store `alert`, unless its repository already has one with the same key."""
        await self._database.run(partial(alert_queries.insert_if_absent, alert))
        self._timer.notify()

    async def resolve_alerts(self, repository_id: int, key: str) -> None:
        """Resolve the alerts named `key` or `key/...`, and cancel their pending hook calls."""
        await self._database.run(partial(alert_queries.mark_resolved, repository_id, key))

    async def resolve_job_alerts(self, repository_id: int, number: int | None) -> None:
        await self._database.run(
            partial(alert_queries.mark_job_alerts_resolved, repository_id, number)
        )

    async def has_open_alert(self, repository_id: int, bot: str, number: int | None) -> bool:
        return await self._database.run(
            partial(alert_queries.has_open_alert, repository_id, bot, number)
        )

    async def run_forever(self) -> None:
        await self._timer.run_forever(self._send_due_alerts)

    async def _send_due_alerts(self) -> datetime | None:
        """Send every alert that is due, and return the next due time."""
        while True:
            alert = await self._database.run(alert_queries.find_next_to_send)
            if alert is None or alert.call_at is None:
                return None
            if alert.call_at > now():
                return alert.call_at
            await self._send_alert(alert)

    async def _send_alert(self, alert: AlertRow) -> None:
        hook = self._get_hook()
        call_count = alert.calls
        error_message = ""
        retry_at = None
        if alert.calls == 0:
            log.warning("needs a person", url=alert.url, reason=alert.reason)
        if hook:
            call_count += 1
            try:
                await hook(alert)
            except JanitorError as error:
                error_message = error.cause
                if alert.calls < len(RETRY_DELAYS_SECONDS):
                    retry_at = now() + timedelta(seconds=RETRY_DELAYS_SECONDS[alert.calls])
                log.warning(
                    "the attention hook failed",
                    cause=error_message,
                    next_try=retry_at and retry_at.isoformat(),
                )
            status = HookStatus(at=now(), error=error_message)
            await RecordStore(self._database, RecordStore.SERVICE_ID).put(status)
        await self._database.run(
            partial(alert_queries.record_send_attempt, alert, call_count, retry_at, error_message)
        )


@dataclass(frozen=True)
class AlertSender:
    """Raises and resolves alerts for `bot` on the issue or pull request `number`."""

    store: AlertStore
    github: RepositoryApi
    bot: str
    number: int | None

    async def __call__(self, key: str, reason: str, *, number: int | None = None) -> None:
        """Alert the operator, once per `key` in the repository. `number` overrides the subject."""
        repository = self.github.repository
        number = number or self.number
        alert = AlertRow(
            key=key,
            bot=self.bot,
            reason=reason,
            repository_id=repository.id,
            repository=repository.full_name,
            number=number,
            url=f"{self.github.web_url}/issues/{number}" if number else self.github.web_url,
        )
        await self.store.add_alert(alert)

    async def resolve(self, key: str) -> None:
        await self.store.resolve_alerts(self.github.repository.id, key)

    async def resolve_job_alerts(self) -> None:
        """Resolve the alerts for the subject's held and failed jobs."""
        await self.store.resolve_job_alerts(self.github.repository.id, self.number)

    async def has_open_alert(self) -> bool:
        """Return whether `bot` has an open alert on the subject."""
        return await self.store.has_open_alert(self.github.repository.id, self.bot, self.number)
