"""Queries on one job: its stages, its pull request and its models."""

from collections.abc import Sequence

from sqlmodel import Session, col, select

from app.store.queries.opened_pulls import PULL_REQUEST_WRITE_KIND, get_receipt_number
from app.store.tables.jobs import CheckpointRow, JobRow
from app.store.tables.outbox import OutboxRow
from app.store.tables.spending import SpendingRow


def list_finished_stages(db: Session, job: JobRow) -> list[CheckpointRow]:
    """Return the checkpoints of `job.progress.finished`, in that order. Others are internal."""
    query = select(CheckpointRow).filter_by(work=job.work)
    rows = db.exec(query.where(col(CheckpointRow.name).in_(job.progress.finished)))
    return sorted(rows, key=lambda row: job.progress.finished.index(row.name))


def find_opened_pull_number(db: Session, job: JobRow) -> int | None:
    """Return the last pull request that `job`, or another attempt at its work, opened."""
    query = select(col(OutboxRow.receipt)).filter_by(
        kind=PULL_REQUEST_WRITE_KIND, repository_id=job.repository_id
    )
    query = query.where(col(OutboxRow.key).contains(f"/{job.work}/", autoescape=True))
    return max(filter(None, map(get_receipt_number, db.exec(query))), default=None)


def list_job_models(db: Session, job_id: int) -> Sequence[tuple[str | None, str | None]]:
    """Return each model and effort that the job's sessions used, in order of first use."""
    query = select(SpendingRow.model, SpendingRow.effort).filter_by(job_id=job_id)
    return list(dict.fromkeys(db.exec(query.order_by(col(SpendingRow.session)))))


def find_latest_repository_job(db: Session, repository_id: int, command: str) -> JobRow | None:
    """Return the newest job of `command` that belongs to no issue or pull request."""
    query = select(JobRow).filter_by(topic=f"{repository_id}#", command=command)
    return db.exec(query.order_by(col(JobRow.id).desc()).limit(1)).first()
