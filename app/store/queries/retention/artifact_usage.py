"""Queries that measure transcripts, and find the jobs that own artifacts."""

from collections import Counter
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import BindParameter, bindparam, select
from sqlmodel import Session, col, func

from app.store.queries.retention.expired_rows import RELEASED_AT, select_jobs_with_cases
from app.store.tables.jobs import JobRow
from app.store.tables.transcripts import PatchRow, TranscriptRow

ROW_OVERHEAD_BYTES = 64  # The approximate size of a row without its text.


class JobRetentionInfo(NamedTuple):
    """Each field except `released_at` is the JobRow column of the same name."""

    id: int
    work: str
    repository_id: int
    command: str
    number: int | None
    created_at: datetime
    ended_at: datetime | None
    released_at: datetime | None  # None until the job and its case have both ended.


def measure_transcripts(db: Session) -> Counter[int]:
    """Return the size of each job's transcript and diff, counting a character as a byte."""
    return _measure_table(TranscriptRow, db) + _measure_table(PatchRow, db)


def list_owning_jobs(work_ids: set[str], job_ids: set[int], db: Session) -> list[JobRetentionInfo]:
    """Return the jobs that have one of `work_ids` or `job_ids`, oldest first."""
    all_jobs = db.connection().execute(select(col(JobRow.work), col(JobRow.id)))
    matching_ids = [
        job_id for work_id, job_id in all_jobs if work_id in work_ids or job_id in job_ids
    ]
    ids_parameter: BindParameter[list[int]] = bindparam(None, matching_ids, literal_execute=True)
    columns = [getattr(JobRow, name) for name in JobRetentionInfo._fields[:-1]]
    query = select_jobs_with_cases(*columns, RELEASED_AT).where(col(JobRow.id).in_(ids_parameter))
    return [
        JobRetentionInfo._make(row)
        for row in db.connection().execute(query.order_by(col(JobRow.id)))
    ]


def list_active_repository_ids(db: Session) -> set[int]:
    query = select(col(JobRow.repository_id)).where(
        col(JobRow.state).in_(("queued", "waiting", "running"))
    )
    return set(db.connection().scalars(query))


def _measure_table(table: type[TranscriptRow | PatchRow], db: Session) -> Counter[int]:
    job_id = col(table.job_id)
    size = func.sum(func.length(table.text) + ROW_OVERHEAD_BYTES)
    return Counter(dict(db.connection().execute(select(job_id, size).group_by(job_id)).all()))
