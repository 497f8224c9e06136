"""Decides when to poll, and which installations."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial

import structlog

from app.core.app_definition import AppDefinition
from app.core.clock import now
from app.github.app import GitHubApp
from app.github.reads.etag_cache import EtagCache
from app.jobs.ingest.polling.cursor import MAX_LISTING_LAG
from app.jobs.ingest.polling.installation_poller import InstallationPoller, log_poll_errors
from app.jobs.ingest.polling.mode import IngestMode
from app.jobs.ingest.polling.repository_poller import RepositoryPoller
from app.jobs.queue.inbox import Inbox
from app.settings.layers import SettingsResolver
from app.store.database import Database
from app.store.queries.records import RecordStore

MAX_CONSECUTIVE_FAILED_DELIVERIES = 3  # After these, the webhook counts as broken.

log = structlog.get_logger()


@dataclass
class _InstallationState:
    """Each installation is polled by its own tasks, so its rate limit delays no other."""

    poller: InstallationPoller
    swept_at: float | None = None
    poll_task: asyncio.Task[None] | None = None
    scan_task: asyncio.Task[None] | None = None


@dataclass
class Poller:
    app: GitHubApp
    app_definition: AppDefinition
    settings: SettingsResolver
    database: Database
    inbox: Inbox
    is_allowed_owner: Callable[[str], Awaitable[bool]]
    has_secret: bool
    is_polling: bool = field(default=True, init=False)
    _installations: dict[int, _InstallationState] = field(default_factory=dict, init=False)
    _etag_cache: EtagCache = field(default_factory=EtagCache, init=False)
    _started_at: datetime = field(default_factory=now, init=False)

    async def run_forever(self) -> None:
        """Poll every `poll_seconds` while no webhooks arrive, or else every `sweep_seconds`."""
        mode_checked_at = time.monotonic()
        # Webhooks get time to arrive first, and the delivery log covers what a restart missed.
        if self.has_secret:
            with log_poll_errors():
                await self._choose_mode()
            await asyncio.sleep(self.settings.service.poll_seconds)
        async with asyncio.TaskGroup() as tasks:
            while True:
                with log_poll_errors():
                    if self.is_polling or self._is_sweep_due(mode_checked_at):
                        await self._choose_mode()
                    if self.is_polling or self._is_sweep_due(mode_checked_at):
                        await self._list_installations()
                        mode_checked_at = time.monotonic()
                for state in self._installations.values():
                    if _is_finished(state.poll_task):
                        state.poll_task = tasks.create_task(self._poll_installation(state, tasks))
                await asyncio.sleep(self.settings.service.poll_seconds)

    def _is_sweep_due(self, last_run_at: float | None) -> bool:
        return (
            last_run_at is None
            or time.monotonic() - last_run_at >= self.settings.service.sweep_seconds
        )

    async def _choose_mode(self) -> None:
        """Poll unless GitHub's log shows that deliveries arrive. Using both repeats nothing."""
        deliveries = (
            await self.app.list_latest_deliveries(MAX_CONSECUTIVE_FAILED_DELIVERIES)
            if self.has_secret
            else []
        )
        delivery_times = [
            delivery.delivered_at for delivery in deliveries if delivery.is_successful
        ]
        event_times = [state.poller.latest_event_at for state in self._installations.values()]
        # A disabled webhook leaves its last deliveries in the log, and adds none.
        should_poll = not delivery_times or any(
            at > max(delivery_times) + MAX_LISTING_LAG for at in filter(None, event_times)
        )
        if should_poll != self.is_polling:
            log.info(
                "no webhook deliveries received; polling started"
                if should_poll
                else "webhook deliveries received; polling stopped"
            )
        self.is_polling = should_poll
        mode = IngestMode(polling=should_poll)
        records = RecordStore(self.database, RecordStore.SERVICE_ID)
        if mode != await records.get(IngestMode):
            await records.put(mode)

    async def _list_installations(self) -> None:
        allowed_installations = {
            installation.id: installation
            for installation in await self.app.poll_installations(self._etag_cache)
            if not installation.suspended_at
            and await self.is_allowed_owner(installation.account.login)
        }
        for installation_id in self._installations.keys() - allowed_installations.keys():
            state = self._installations[installation_id]
            for task in filter(None, (state.poll_task, state.scan_task)):
                task.cancel()
            await state.poller.update_repositories([], now())
            del self._installations[installation_id]
        create_poller = partial(RepositoryPoller, self.app_definition, self.inbox, self.database)
        for installation_id, installation in allowed_installations.items():
            if installation_id in self._installations:
                self._installations[installation_id].poller.installation = installation
            else:
                poller = InstallationPoller(
                    installation, self.app, self.database, self.inbox, create_poller
                )
                self._installations[installation_id] = _InstallationState(poller)

    async def _poll_installation(self, state: _InstallationState, tasks: asyncio.TaskGroup) -> None:
        poller = state.poller
        is_sweep_due = self._is_sweep_due(state.swept_at)
        if self.is_polling or is_sweep_due:
            # A new repository was added after the last poll, and may already have a command.
            last_poll_time = now() - timedelta(seconds=self.settings.service.poll_seconds)
            with log_poll_errors():
                await poller.refresh_repositories(max(self._started_at, last_poll_time))
        if is_sweep_due:
            state.swept_at = time.monotonic()
            poller.schedule_sweep()
        if self.is_polling:
            poller.schedule_poll()
        await poller.poll_due_repositories()
        if _is_finished(state.scan_task):
            scans = poller.scan_due_repositories(is_polling=self.is_polling)
            state.scan_task = tasks.create_task(scans)


def _is_finished(task: asyncio.Task[None] | None) -> bool:
    return task is None or task.done()
