"""Queries on the workers that hold a lease."""

from sqlmodel import Session, col, func, select

from app.store.tables.cluster import LEASE_DURATION, WorkerRow


def list_live_workers(db: Session) -> list[WorkerRow]:
    workers = db.exec(select(WorkerRow, func.now()).order_by(col(WorkerRow.started_at)))
    return [
        worker
        for worker, database_time in workers
        if not worker.renewed_at or database_time - worker.renewed_at < LEASE_DURATION
    ]
