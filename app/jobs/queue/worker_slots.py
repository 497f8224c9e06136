"""Allocates the service's `max_workers` slots among the queued agent jobs."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from sqlmodel import Session

from app.domain.limits.slot_allocation import SlotRequest
from app.settings.layers import SettingsResolver
from app.store.lease import WorkerLease
from app.store.queries.jobs import PREEMPTION_SIGNAL
from app.store.queries.queue import worker_slots as slot_queries

SLOTS_SIGNAL = "seats"


class WorkerSlots:
    """One worker's slot requests. All workers share a table, so any of them allocates for all."""

    def __init__(self, lease: WorkerLease, settings: SettingsResolver) -> None:
        self._worker_id = lease.id
        self._database = lease.database
        self._settings = settings
        self._grant_events: dict[int, asyncio.Event] = {}  # By the id of the waiting job.

    @asynccontextmanager
    async def acquire_slot(self, request: SlotRequest) -> AsyncIterator[None]:
        """Wait until `request` is granted, and hold the slot until the context exits."""
        granted = asyncio.Event()
        self._grant_events[request.job_id] = granted
        try:
            await self._database.run(
                partial(slot_queries.insert_slot_request, self._worker_id, request)
            )
            self._database.signals.send(SLOTS_SIGNAL)
            await granted.wait()
            yield
        finally:
            self._grant_events.pop(request.job_id, None)
            await asyncio.shield(self._release_slot(request))

    async def run_forever(self) -> None:
        """Reallocate the slots whenever any worker requests or releases one."""
        signals = self._database.signals
        async for _ in signals.watch(SLOTS_SIGNAL):
            grant_events = dict(self._grant_events)
            if not grant_events:
                continue
            changes = await self._database.run(self._grant_slots)
            for job_id in changes.local_job_ids & grant_events.keys():
                grant_events[job_id].set()
            self._grant_events = {
                job_id: event for job_id, event in self._grant_events.items() if not event.is_set()
            }
            if changes.started_job_ids - changes.local_job_ids:
                signals.send(SLOTS_SIGNAL)
            if changes.has_preemptions:
                signals.send(PREEMPTION_SIGNAL)

    def _grant_slots(self, db: Session) -> slot_queries.SlotChanges:
        return slot_queries.grant_and_preempt_slots(
            self._worker_id, self._settings.service.max_workers, db
        )

    async def _release_slot(self, request: SlotRequest) -> None:
        await self._database.run(
            partial(slot_queries.delete_slot_request, self._worker_id, request.job_id)
        )
        self._database.signals.send(SLOTS_SIGNAL)
