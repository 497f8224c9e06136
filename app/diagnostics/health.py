"""Checks the path of a webhook delivery: that it can be stored, and that it is dispatched."""

import asyncio
import math
import time
from datetime import datetime, timedelta

from sqlmodel import Session

from app.core.clock import now
from app.store.database import Database, DatabaseUnavailableError
from app.store.queries.health import write_heartbeat
from app.store.queries.metrics import find_oldest_undispatched
from app.system import disk_space

PROBE_TIMEOUT_SECONDS = 3
PROBE_CACHE_SECONDS = 1  # `/healthz` needs no key, so concurrent callers share one probe.
HEARTBEAT_INTERVAL_SECONDS = 10
DISPATCH_STALL_TIMEOUT = timedelta(seconds=60)

DATABASE_TIMEOUT_MESSAGE = "The database does not respond."
DATABASE_DOWN_MESSAGE = "The database is unreachable or read-only."
DISK_FULL_MESSAGE = "The database's disk is full."
DISPATCH_STALLED_MESSAGE = (
    "Stored deliveries are not being dispatched: the dispatcher is stuck, or no worker is running."
)


class HealthProbe:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._probe: asyncio.Task[list[str]] | None = None
        self._probe_started_at = -math.inf
        self._heartbeat_written_at = -math.inf
        self._created_at = now()
        self._head_id: int | None = None  # The oldest undispatched inbox row.
        self._head_since = now()

    async def list_problems(self) -> list[str]:
        """Return a sentence for each problem, with no host name or path in it.

        Only one probe runs at a time, even if the database hangs.
        """
        is_expired = time.monotonic() > self._probe_started_at + PROBE_CACHE_SECONDS
        if self._probe is None or (self._probe.done() and is_expired):
            self._probe = asyncio.create_task(self._run_probe())
            self._probe_started_at = time.monotonic()
        probe = self._probe
        remaining_seconds = self._probe_started_at + PROBE_TIMEOUT_SECONDS - time.monotonic()
        await asyncio.wait([probe], timeout=max(remaining_seconds, 0))
        return probe.result() if probe.done() else [DATABASE_TIMEOUT_MESSAGE]

    async def _run_probe(self) -> list[str]:
        started_at = time.monotonic()
        is_heartbeat_due = started_at > self._heartbeat_written_at + HEARTBEAT_INTERVAL_SECONDS

        def transaction(db: Session) -> tuple[int, datetime] | None:
            if is_heartbeat_due:
                write_heartbeat(db)
            return find_oldest_undispatched(db)

        file = self._database.file
        if file and disk_space.get_free_bytes(file.parent) < disk_space.FULL_DISK_BYTES:
            return [DISK_FULL_MESSAGE]
        try:
            head = await self._database.run(transaction)
        except DatabaseUnavailableError:
            self._heartbeat_written_at = -math.inf
            return [DATABASE_DOWN_MESSAGE]
        if is_heartbeat_due:
            self._heartbeat_written_at = started_at
        return [DISPATCH_STALLED_MESSAGE] if self._detect_stall(head) else []

    def _detect_stall(self, head: tuple[int, datetime] | None) -> bool:
        """Track the inbox's `head`. A long backlog is not a stall while the head keeps changing."""
        if head is None:
            self._head_id = None
            return False
        head_id, received_at = head
        if head_id != self._head_id:
            if self._head_id:
                self._head_since = now()
            else:
                self._head_since = max(min(received_at, now()), self._created_at)
            self._head_id = head_id
        return now() - self._head_since > DISPATCH_STALL_TIMEOUT
