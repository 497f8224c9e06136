"""Queries on the jobs and deferred requests that have to be enqueued again."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from sqlmodel import Session, col, delete, select, update

from app.store.tables.deferred import DeferredRequestRow
from app.store.tables.jobs import JobRow

# A job that has ended has a `wake_at` only if its report is still to be posted.
_IS_JOB_WAITING = (col(JobRow.wake_at).is_not(None), col(JobRow.state).in_(("waiting", "ended")))


def mark_due(filters: Mapping[str, int], due_at: datetime, db: Session) -> bool:
    """Set `wake_at` on the waiting work that matches `filters`. Returns whether any row matched.

    Running jobs are included, so that a job which is about to wait does not miss the wakeup.
    """
    update_jobs = update(JobRow).where(col(JobRow.state).in_(("waiting", "running")))
    row_counts = [
        db.exec(statement.filter_by(**filters).values(wake_at=due_at)).rowcount
        for statement in (update_jobs, update(DeferredRequestRow))
    ]
    return any(row_counts)


def set_start_time(job_id: int, start_at: datetime, db: Session) -> None:
    db.exec(update(JobRow).filter_by(id=job_id, state="queued").values(wake_at=start_at))


def save_deferred_request(row: DeferredRequestRow, db: Session) -> None:
    db.merge(row)


def list_due(
    timestamp: datetime, db: Session
) -> tuple[Sequence[JobRow], Sequence[DeferredRequestRow]]:
    """Return the jobs and the deferred requests that are due at `timestamp`."""
    jobs = (
        select(JobRow)
        .where(*_IS_JOB_WAITING, col(JobRow.wake_at) <= timestamp)
        .order_by(col(JobRow.id))
    )
    requests = select(DeferredRequestRow).where(col(DeferredRequestRow.wake_at) <= timestamp)
    return db.exec(jobs).all(), db.exec(requests).all()


def consume_wakeups_and_get_next_time(
    jobs: Sequence[JobRow], requests: Sequence[DeferredRequestRow], db: Session
) -> datetime | None:
    """Clear the wakeups of `jobs` and `requests`, and return the time of the next one, if any.

    A row that has changed since it was read keeps its wakeup.
    """
    for job in jobs:
        update_if_unchanged = update(JobRow).filter_by(
            id=job.id, state=job.state, wake_at=job.wake_at
        )
        db.exec(
            update_if_unchanged.values(wake_at=None, state="ended" if job.outcome else "queued")
        )
    for request in requests:
        db.exec(
            delete(DeferredRequestRow).filter_by(
                repository_id=request.repository_id, key=request.key, wake_at=request.wake_at
            )
        )
    queries = (
        select(JobRow.wake_at).where(*_IS_JOB_WAITING).order_by(col(JobRow.wake_at)),
        select(DeferredRequestRow.wake_at)
        .where(col(DeferredRequestRow.wake_at).is_not(None))
        .order_by(col(DeferredRequestRow.wake_at)),
    )
    wake_times = [db.exec(query.limit(1)).first() for query in queries]
    return min(filter(None, wake_times), default=None)


def mark_reported(job_id: int, db: Session) -> None:
    """Mark an ended job as reported, unless its `wake_at` shows that the report was postponed."""
    db.exec(update(JobRow).filter_by(id=job_id, state="ended", wake_at=None).values(reported=True))


def list_jobs_to_requeue(db: Session) -> Sequence[JobRow]:
    is_report_postponed = (col(JobRow.state) == "ended") & col(JobRow.wake_at).is_not(None)
    query = (
        select(JobRow)
        .filter_by(reported=False)
        .where(col(JobRow.state) != "waiting", ~is_report_postponed)
    )
    return db.exec(query.order_by(col(JobRow.id))).all()
