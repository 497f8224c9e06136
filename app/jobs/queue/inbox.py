"""Stores requests before their delivery is acknowledged, and dispatches them to the quick queue."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from sqlalchemy.exc import SQLAlchemyError
from sqlmodel import Session

from app.core.clock import now
from app.core.errors import JanitorError
from app.core.requests import JobRequest, Request
from app.jobs.queue.names import QueueBackend, QueueName
from app.store.database import Database, DatabaseUnavailableError
from app.store.dialects import upsert_rows
from app.store.lease import LeaseLostError
from app.store.queries.queue import inbox as inbox_queries
from app.store.queries.row_counts import DELIVERY_KEY_PREFIX
from app.store.tables.inbox import InboxRow

EVENT_BATCH_PAGE_SIZE = 8
IDLE_PROBE_SECONDS = 0.001
MAX_IDLE_WAIT_SECONDS = 0.5
# Consecutive probes that must find the event loop idle before a long backlog advances by one row.
MAX_IDLE_PROBES = 10
ARRIVAL_SIGNAL = "arrival"


class DeliveryNotStoredError(JanitorError):
    """The requests were not stored, so the delivery must not be acknowledged."""


class Inbox:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._pending_inserts: list[tuple[list[dict[str, Any]], asyncio.Future[None]]] = []
        self._commit_task: asyncio.Task[None] | None = None

    async def add_requests(
        self,
        key: str,
        requests: Sequence[Request],
        *,
        due: datetime | None = None,
        retain_key: bool = False,
    ) -> None:
        """Store `requests` durably, once per `key`, to be processed now or at `due`.

        The key is kept for as long as GitHub redelivers or, with `retain_key`, for over a year.
        """
        if not requests:
            return
        rows = [
            {
                "key": f"{key}/{index}",
                "topic": request.topic,
                "sender": request.sender.login
                if isinstance(request, JobRequest) and request.is_explicit_command
                else "",
                "request": request,
                "received_at": due or now(),
                "lasting": retain_key,
                # Only the first row of an event batch is enqueued. See `get_event_batch`.
                "dispatched": index > 0 and _is_same_batch(requests[index - 1], request),
            }
            for index, request in enumerate(requests)
        ]
        committed = asyncio.get_running_loop().create_future()
        self._pending_inserts.append((rows, committed))
        if self._commit_task is None or self._commit_task.done():
            self._commit_task = asyncio.create_task(self._commit_pending_inserts())
        await committed

    async def add_delivery(self, guid: str, requests: Sequence[Request]) -> None:
        await self.add_requests(DELIVERY_KEY_PREFIX + guid, requests)

    async def _commit_pending_inserts(self) -> None:
        """Commit in groups: the rows that arrive during one transaction share the next."""
        while self._pending_inserts:
            batch = self._pending_inserts
            self._pending_inserts = []
            rows = [row for caller_rows, _ in batch for row in caller_rows]
            # This generator is lazy, so it skips callers that are cancelled during the commit.
            futures = (future for _, future in batch if not future.cancelled())
            try:
                insert_rows = partial(upsert_rows, table=InboxRow, rows=rows, overwrite=False)
                await self._database.run(insert_rows, urgent=True)  # GitHub awaits the response.
            except (DatabaseUnavailableError, SQLAlchemyError) as error:
                message = f"The database could not store the delivery ({type(error).__name__})."
                for future in futures:
                    future.set_exception(DeliveryNotStoredError(message))
            except LeaseLostError:
                for future in futures:
                    future.cancel()
            else:
                for future in futures:
                    future.set_result(None)
                self._database.signals.send(ARRIVAL_SIGNAL)

    async def dispatch_forever(self, queues: QueueBackend) -> None:
        """Enqueue each new row. That is idempotent, so a crash before marking repeats nothing."""
        rows: Sequence[inbox_queries.UndispatchedRow] = ()
        while True:
            arrival = self._database.signals.subscribe(ARRIVAL_SIGNAL)
            dispatched_ids = [row.id for row in rows]
            rows = await self._database.run(
                partial(inbox_queries.advance_dispatch_batch, dispatched_ids)
            )
            for index, (row_id, topic, due_at) in enumerate(rows):
                if index > 0:
                    await _wait_for_idle_loop(min(len(rows) - 1, MAX_IDLE_PROBES))
                delay = max((due_at - now()).total_seconds(), 0) or None
                await queues.enqueue(QueueName.QUICK, row_id, topic, delay=delay)
            if not rows:
                await arrival.wait()

    async def get_event_batch(self, row_id: int) -> list[InboxRow]:
        """Return the row `row_id`, and the following rows for other subscribers of its event.

        They share one queue item, because a queue item costs more than most handlers do.
        """
        return await self._database.run(partial(_load_event_batch, row_id))

    async def watch_commands(self, commands: Collection[str]) -> AsyncIterator[InboxRow]:
        """Yield each unhandled request for one of `commands` as soon as it is stored, forever."""
        last_id = 0
        async for _ in self._database.signals.watch(ARRIVAL_SIGNAL):
            last_id, rows = await self._database.run(
                partial(inbox_queries.find_unhandled_commands, commands, last_id)
            )
            for row in rows:
                yield row

    @asynccontextmanager
    async def lock_request(self, row_id: int) -> AsyncIterator[bool]:
        """Keep other tasks from handling the row. Yields whether it is already handled."""
        async with self._database.locks.hold(f"request {row_id}"):
            yield await self._database.run(partial(inbox_queries.is_handled, row_id))

    async def list_received_since(
        self, topic: str, since: datetime, *, key_prefix: str = ""
    ) -> Sequence[InboxRow]:
        return await self._database.run(
            partial(inbox_queries.list_received_since, topic, since, key_prefix)
        )

    async def count_preceding_commands(
        self, row: InboxRow, window: timedelta, *, command: str | None = None
    ) -> int:
        """Count the commands with the sender and topic of `row` in the `window` before it.

        If `command` is given, only commands of that name count.
        """
        return await self._database.run(
            partial(inbox_queries.count_preceding_commands, row, window, command)
        )


async def _wait_for_idle_loop(probe_count: int) -> None:
    """Wait until `probe_count` consecutive short sleeps end on time.

    This keeps a backlog in the inbox. In the event loop it would delay responses to new deliveries.
    """
    with suppress(TimeoutError):
        async with asyncio.timeout(MAX_IDLE_WAIT_SECONDS):
            idle_count = 0
            while idle_count < probe_count:
                started_at = time.monotonic()
                await asyncio.sleep(IDLE_PROBE_SECONDS)
                is_idle = time.monotonic() < started_at + 2 * IDLE_PROBE_SECONDS
                idle_count = idle_count + 1 if is_idle else 0


def _is_same_batch(first: Request, second: Request) -> bool:
    are_events = all(
        isinstance(request, JobRequest) and request.event_type for request in (first, second)
    )
    return are_events and first.topic == second.topic


def _load_event_batch(row_id: int, db: Session) -> list[InboxRow]:
    first_row = inbox_queries.get_row(row_id, db)
    key, _, first_index = first_row.key.rpartition("/")
    batch = [first_row]
    following_indexes = itertools.count(int(first_index) + 1)
    for indexes in itertools.batched(following_indexes, EVENT_BATCH_PAGE_SIZE, strict=False):
        page = inbox_queries.list_by_keys([f"{key}/{index}" for index in indexes], db)
        batch += itertools.takewhile(
            lambda row: _is_same_batch(first_row.request, row.request), page
        )
        if batch[-1].key != f"{key}/{indexes[-1]}":
            break
    return batch
