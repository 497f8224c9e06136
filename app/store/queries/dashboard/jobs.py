"""Queries on jobs, their transcripts and their checkpoints."""

from collections.abc import Collection, Sequence

from sqlalchemy import ColumnElement
from sqlmodel import Session, col, func, select

from app.core.outcome import Outcome
from app.core.requests import JobRequest
from app.store.queries.metrics import ACTIVE_JOB_STATES
from app.store.queries.statistics import RepositoryFilter
from app.store.tables.inbox import InboxRow
from app.store.tables.jobs import JobRow
from app.store.tables.transcripts import PatchRow, TranscriptRow


def find_job(db: Session, job_id: int) -> JobRow | None:
    return db.get(JobRow, job_id)


def find_patch(db: Session, job_id: int) -> PatchRow | None:
    return db.get(PatchRow, job_id)


def list_running_jobs(db: Session, scope: RepositoryFilter) -> Sequence[JobRow]:
    query = select(JobRow).filter_by(**scope, state="running").order_by(col(JobRow.id))
    return db.exec(query).all()


def list_active_topics(db: Session) -> Sequence[str]:
    """Return the topics that have a job which has not ended."""
    return db.exec(select(JobRow.topic).where(col(JobRow.state).in_(ACTIVE_JOB_STATES))).all()


def list_active_jobs(db: Session, topics: Collection[str]) -> Sequence[JobRow]:
    query = select(JobRow).where(col(JobRow.topic).in_(topics), JobRow.state != "ended")
    return db.exec(query).all()


def count_pending_jobs_by_command(db: Session, scope: RepositoryFilter) -> dict[str, int]:
    """Count the jobs that are queued or waiting."""
    command = col(JobRow.command)
    query = select(command, func.count()).select_from(JobRow).filter_by(**scope)
    query = query.where(col(JobRow.state).in_(("queued", "waiting"))).group_by(command)
    return dict(db.exec(query).all())


def get_latest_outcomes(db: Session, topics: Collection[str]) -> dict[str, Outcome | None]:
    """Return the outcome of each topic's latest job, which is None while that job is active."""
    latest_ids = select(func.max(JobRow.id)).where(col(JobRow.topic).in_(topics))
    is_latest = col(JobRow.id).in_(latest_ids.group_by(JobRow.topic))
    return dict(db.exec(select(JobRow.topic, col(JobRow.outcome)).where(is_latest)).all())


def list_recent_jobs(db: Session, topic: str, limit: int) -> Sequence[JobRow]:
    query = select(JobRow).filter_by(topic=topic).order_by(col(JobRow.id).desc()).limit(limit)
    return db.exec(query).all()


def sum_topic_tokens(db: Session, topic: str) -> int:
    costs = db.exec(select(col(JobRow.cost)).filter_by(topic=topic))
    return sum(cost.usage.tokens for cost in costs)


def get_job_ids_by_key(db: Session, keys: Collection[str | None]) -> dict[str, int]:
    query = select(JobRow.key, JobRow.id).where(col(JobRow.key).in_(keys))
    return dict(db.exec(query).all())


def get_requests_by_job_id(db: Session, job_ids: Collection[int]) -> dict[int, JobRequest]:
    jobs = db.exec(select(JobRow).where(col(JobRow.id).in_(job_ids)))
    return {job.id: job.request for job in jobs}


def find_next_attempt_id(db: Session, job: JobRow) -> int | None:
    """Return the ID of the first later job with the same topic and command as `job`."""
    query = select(JobRow.id).filter_by(topic=job.topic, command=job.command)
    query = query.where(col(JobRow.id) > job.id).order_by(col(JobRow.id))
    return db.exec(query.limit(1)).first()


def list_transcript_rows(
    db: Session, job_id: int, until_id: int | None, limit: int
) -> Sequence[TranscriptRow]:
    """Return the rows up to and including `until_id`, newest first."""
    query = select(TranscriptRow).filter_by(job_id=job_id).order_by(col(TranscriptRow.id).desc())
    if until_id is not None:
        query = query.where(col(TranscriptRow.id) <= until_id)
    return db.exec(query.limit(limit)).all()


def build_key_prefix_condition(key_prefix: str) -> ColumnElement[bool]:
    """Match the inbox keys that have a UUID after `key_prefix`, with a range that uses the index.

    The upper bound is a letter, because a locale's collation sorts punctuation before digits.
    """
    return col(InboxRow.key).between(key_prefix, f"{key_prefix}z")


def list_requests_with_jobs(
    db: Session, key_prefix: str, topic: str | None, limit: int
) -> Sequence[tuple[InboxRow, JobRow | None]]:
    """Return the inbox rows under `key_prefix`, newest first, each with its job if it has one."""
    query = select(InboxRow, JobRow).outerjoin(JobRow, col(JobRow.id) == InboxRow.id)
    query = query.where(build_key_prefix_condition(key_prefix))
    query = query.where(col(InboxRow.request).is_not(None))
    if topic is not None:
        query = query.where(InboxRow.topic == topic)
    return db.exec(query.order_by(col(InboxRow.received_at).desc()).limit(limit)).all()
