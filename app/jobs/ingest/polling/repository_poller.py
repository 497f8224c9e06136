"""Polls one repository, and stores the requests that webhook handlers create from its events."""

import asyncio
from datetime import datetime, timedelta

from app.core.app_definition import AppDefinition
from app.core.clock import now
from app.core.requests import Actor, JobRequest
from app.github.reads.etag_cache import RequestCounter
from app.github.reads.repository import RepositoryApi
from app.jobs.ingest.deduplication import POLLED_KEY_PREFIX
from app.jobs.ingest.polling.cursor import PollCursor, initialize_cursor
from app.jobs.ingest.polling.event_router import PolledEventRouter
from app.jobs.ingest.polling.listings import ListingReader, ListingState
from app.jobs.ingest.polling.repository_scan import (
    RECENT_ACTIVITY_WINDOW,
    RepositoryScan,
    ScanDepth,
)
from app.jobs.ingest.polling.synthetic_events import SyntheticEvent
from app.jobs.queue.inbox import Inbox
from app.store.database import Database
from app.store.queries.records import RecordStore

ACTIVE_PERIOD = timedelta(minutes=30)  # How long a repository counts as active after a change.
MIN_IDLE_TIME = timedelta(minutes=1)


class RepositoryPoller:
    def __init__(
        self, app_definition: AppDefinition, inbox: Inbox, database: Database, records: RecordStore
    ) -> None:
        self.latest_event_at: datetime | None = None
        self.has_baseline = False  # Whether a first scan has recorded the state to compare with.
        self.lock = asyncio.Lock()  # The caller holds it during a poll or a scan.
        self._app_definition = app_definition
        self._inbox = inbox
        self._router = PolledEventRouter(app_definition, inbox, database)
        self._records = records
        self._listing_state = ListingState()
        self._active_until = now()
        self._check_start_times: dict[str, datetime] = {}  # Of unfinished checks, by listing.
        self._last_activity_at = now()
        self._followed_at = now()  # When checks and reviews were last scanned.
        # This set only saves API calls. The inbox is what prevents duplicates.
        self._submitted_keys: set[str] = set()
        self._has_changed = False  # Since the last sweep.
        self._is_closed = False

    @property
    def request_counter(self) -> RequestCounter:
        return self._listing_state.etag_cache.counter

    @property
    def is_active(self) -> bool:
        """Whether the repository has changed recently, or has a check that is running."""
        return now() < self._active_until or bool(self._check_start_times)

    @property
    def scan_priority(self) -> float:
        """Scanning the highest first makes the interval proportional to the time since activity."""
        idle_time = min(max(now() - self._last_activity_at, MIN_IDLE_TIME), RECENT_ACTIVITY_WINDOW)
        return (now() - self._followed_at) / idle_time

    async def poll_for_changes(self, github: RepositoryApi, pushed_at: datetime | None) -> None:
        """Scan if `pushed_at` or the issue listing has changed. Otherwise it costs one request."""
        if (cursor := await self._load_cursor(github)) is None:
            return
        is_pushed = self.has_baseline and pushed_at != cursor.pushed_at
        if not is_pushed:
            state = self._listing_state.create_working_copy()
            probe = RepositoryScan(github, cursor, ListingReader(github, state), "changes", now())
            if not await probe.has_issue_activity():
                self._listing_state = state
                return
        await self.scan_repository(github, "changes", pushed_at)

    async def scan_repository(
        self, github: RepositoryApi, depth: ScanDepth, pushed_at: datetime | None
    ) -> None:
        """Submit the requests of all new events. `pushed_at` must be read before this call."""
        if (cursor := await self._load_cursor(github)) is None:
            return
        if depth != "changes":
            self._followed_at = now()
        if depth == "full":
            self._listing_state.refused_paths.clear()
        state = self._listing_state.create_working_copy()
        scan = RepositoryScan(github, cursor, ListingReader(github, state), depth, now())
        events = await scan.collect_events()
        await self._submit_events(github, scan, events, cursor)
        new_cursor = scan.cursor.replace(pushed_at=pushed_at)
        if new_cursor != cursor:
            await self._records.put(new_cursor)
        self._listing_state = state
        self._record_activity(scan, events)
        if depth == "full":
            self._submitted_keys.intersection_update(event.key for event in events)

    async def close(self) -> None:
        """Remove the cursor of a repository that has left the installation.

        A running scan would store it again, and a later one would create a new one.
        """
        async with self.lock:
            self._is_closed = True
            await self._records.remove(PollCursor)

    async def _load_cursor(self, github: RepositoryApi) -> PollCursor | None:
        if self._is_closed:
            return None
        cursor = await self._records.get(PollCursor)
        self.has_baseline = cursor is not None and cursor.read_until is not None
        if cursor is None:  # The App was reinstalled.
            self._listing_state = ListingState()
            await initialize_cursor(self._records, now(), github)
        else:
            self._last_activity_at = cursor.last_activity_at
        return cursor

    def _record_activity(self, scan: RepositoryScan, events: list[SyntheticEvent]) -> None:
        self.has_baseline = True
        if scan.has_found_changes:
            self._active_until = now() + ACTIVE_PERIOD
        self._check_start_times = {
            path: started_at
            for path, started_at in (self._check_start_times | scan.check_start_times).items()
            if started_at and now() - started_at < RECENT_ACTIVITY_WINDOW
        }
        self.latest_event_at = max(
            filter(None, (self.latest_event_at, *(event.at for event in events))), default=None
        )

    async def _submit_events(
        self,
        github: RepositoryApi,
        scan: RepositoryScan,
        events: list[SyntheticEvent],
        cursor: PollCursor,
    ) -> None:
        for event in events:
            if event.key not in self._submitted_keys:
                requests = await self._router.build_requests(github, scan, event, cursor)
                await self._inbox.add_requests(
                    f"{POLLED_KEY_PREFIX}{github.repository.id}/{event.key}", requests
                )
                self._submitted_keys.add(event.key)
                self._has_changed = True

    async def enqueue_recheck_requests(self, github: RepositoryApi) -> None:
        """Make bots recheck the state that no listing shows, such as resolved threads."""
        cursor = await self._records.get(PollCursor)
        at = now()
        if not (self._has_changed or (cursor and cursor.pulls)):
            return
        requests = [
            JobRequest(
                command=command.name,
                origin="service",
                installation_id=github.installation_id,
                repository=github.repository,
                sender=Actor(login=github.app.login, is_bot=True),
                at=at,
                event_type="sweep.changed" if self._has_changed else "sweep.idle",
            )
            for command in self._app_definition.registry.list_subscribers("sweep")
        ]
        await self._inbox.add_requests(f"{github.repository.id}/sweep {at.isoformat()}", requests)
        self._has_changed = False
