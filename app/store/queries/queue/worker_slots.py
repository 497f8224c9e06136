"""Queries on the table of requested and granted worker slots."""

from typing import Any, NamedTuple

from sqlalchemy import Row
from sqlmodel import Session, col, delete, select, update

from app.domain.limits.slot_allocation import SlotRequest, allocate_slots
from app.store.queries.jobs import build_preemption_update
from app.store.tables.cluster import WorkerSlotRow


class SlotChanges(NamedTuple):
    local_job_ids: set[int]  # The jobs that hold a slot on the calling worker.
    started_job_ids: set[int]  # The jobs that were just granted a slot, on any worker.
    has_preemptions: bool


def insert_slot_request(worker_id: str, request: SlotRequest, db: Session) -> None:
    db.merge(
        WorkerSlotRow(
            worker=worker_id,
            job=request.job_id,
            key=request.key,
            asked=request.is_user_initiated,
            scans=request.is_scan,
        )
    )


def delete_slot_request(worker_id: str, job_id: int, db: Session) -> None:
    db.exec(delete(WorkerSlotRow).filter_by(worker=worker_id, job=job_id))


def grant_and_preempt_slots(worker_id: str, max_workers: int, db: Session) -> SlotChanges:
    """Allocate the slots of all workers, and flag the jobs that must be preempted."""
    # Core rows are cheaper than ORM objects, and a burst of requests produces thousands.
    rows = db.connection().execute(select(WorkerSlotRow)).all()
    running = [_to_slot_request(row) for row in rows if row.granted]
    waiting = [_to_slot_request(row) for row in rows if not row.granted]
    to_start, to_preempt = allocate_slots(running, waiting, max_workers)
    started_job_ids = {request.job_id for request in to_start}
    if started_job_ids:
        db.exec(
            update(WorkerSlotRow)
            .where(col(WorkerSlotRow.job).in_(started_job_ids))
            .values(granted=True)
        )
    if to_preempt:
        db.exec(build_preemption_update([request.job_id for request in to_preempt]))
    local_job_ids = {
        row.job
        for row in rows
        if row.worker == worker_id and (row.granted or row.job in started_job_ids)
    }
    return SlotChanges(local_job_ids, started_job_ids, has_preemptions=bool(to_preempt))


def _to_slot_request(row: Row[Any]) -> SlotRequest:
    return SlotRequest(row.job, row.key, row.asked, row.scans)
