"""Enqueues new and resumed jobs, and resubmits deferred requests."""

import hashlib
from datetime import datetime, timedelta
from functools import partial

from app.core.bot import BotRegistry
from app.core.clock import now
from app.core.requests import JobRequest
from app.domain.limits.slot_allocation import SlotRequest
from app.jobs.queue.inbox import Inbox
from app.jobs.queue.names import QueueBackend, QueueName
from app.jobs.queue.timer import WakeupTimer
from app.store.database import Database
from app.store.queries.queue import pending_work
from app.store.tables.deferred import DeferredRequestRow
from app.store.tables.jobs import JobRow

WAKE_SIGNAL = "wake"


async def mark_waiting_work_due(database: Database, **filters: int) -> bool:
    """Make the waiting work that matches `filters` due now. Returns whether there was any."""
    has_matches = await database.run(partial(pending_work.mark_due, filters, now()))
    database.signals.send(WAKE_SIGNAL)
    return has_matches


class JobScheduler:
    """Enqueues jobs when they are due. A waiting job is a row with `wake_at`, and has no worker."""

    def __init__(
        self, registry: BotRegistry, queues: QueueBackend, database: Database, inbox: Inbox
    ) -> None:
        self._registry = registry
        self._queues = queues
        self._database = database
        self._inbox = inbox
        self._timer = WakeupTimer(database.signals, WAKE_SIGNAL)

    def build_slot_request(self, job: JobRow) -> SlotRequest:
        """Return a request whose key serializes one bot's jobs on one issue or pull request."""
        command = job.request.command
        is_scan = self._registry.commands[command].is_scan
        # Concurrent scans of one repository would report the same findings.
        scope = job.repository_id if is_scan else job.topic
        key = f"{scope} {self._registry.get_bot_for_command(command).key}"
        return SlotRequest(job.id, key, job.request.is_user_initiated, is_scan)

    async def enqueue_job(
        self, job: JobRow, *, cause: str = "", delay: float | None = None
    ) -> None:
        """Enqueue `job` once per `cause`, to start after `delay` seconds."""
        if delay:  # The start time is stored, so that a rebuilt queue keeps the delay.
            start_at = now() + timedelta(seconds=delay)
            await self._database.run(partial(pending_work.set_start_time, job.id, start_at))
        slot_request = self.build_slot_request(job)
        if self._registry.commands[job.request.command].needs_agent:
            # Each priority has its own partition, so a user's job never waits for an automatic one.
            key = f"{slot_request.key} {slot_request.priority}"
            await self._queues.enqueue(QueueName.AGENT, job.id, key, cause=cause, delay=delay)
        else:
            await self._queues.enqueue(
                QueueName.PLAIN, job.id, slot_request.key, cause=cause, delay=delay
            )

    async def defer_request(self, request: JobRequest, until: datetime | None) -> None:
        """Resubmit `request` at `until` or when woken. It replaces an equivalent deferred one."""
        identity = repr(
            (request.command, request.number, request.text, request.options, request.branch)
        )
        key = hashlib.sha256(identity.encode()).hexdigest()[:16]
        row = DeferredRequestRow(
            repository_id=request.repository.id, key=key, request=request, wake_at=until
        )
        await self._database.run(partial(pending_work.save_deferred_request, row))
        self._timer.notify()

    async def wake_waiting_work(self, **filters: int) -> None:
        if await mark_waiting_work_due(self._database, **filters):
            await self._enqueue_due_work()

    async def enqueue_due_work_and_reset_timer(self) -> None:
        """Call after changing a job's `wake_at`."""
        await self._enqueue_due_work()
        self._timer.notify()

    async def run_forever(self) -> None:
        # The operator's settings may have changed while the service was down.
        await self.wake_waiting_work()
        await self._timer.run_forever(self._enqueue_due_work)

    async def _enqueue_due_work(self) -> datetime | None:
        """Enqueue everything that is due, and return the next due time.

        Each wakeup is keyed by its `wake_at` and cleared only after it is enqueued, so a crash
        neither loses nor repeats it.
        """
        jobs, deferred_rows = await self._database.run(partial(pending_work.list_due, now()))
        for job in jobs:
            await self.enqueue_job(job, cause=f"woken {job.wake_at}")
        for row in deferred_rows:
            await self._inbox.add_requests(
                f"woken {row.repository_id}/{row.key}/{row.wake_at}", [row.request]
            )
        return await self._database.run(
            partial(pending_work.consume_wakeups_and_get_next_time, jobs, deferred_rows)
        )
