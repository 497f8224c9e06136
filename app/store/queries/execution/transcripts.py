"""Queries that store a job's transcript and diff."""

from collections.abc import Sequence

from sqlmodel import Session, col, delete, select

from app.store.tables.transcripts import PatchRow, TranscriptRow


def append_and_trim_entries(
    job_id: int, entries: Sequence[TranscriptRow], max_entries: int, db: Session
) -> None:
    """Insert `entries`, and delete all but the job's newest `max_entries`."""
    db.add_all(entries)
    db.flush()
    newest_first = (
        select(TranscriptRow.id).filter_by(job_id=job_id).order_by(col(TranscriptRow.id).desc())
    )
    db.exec(
        delete(TranscriptRow).where(col(TranscriptRow.id).in_(newest_first.offset(max_entries)))
    )


def save_patch(patch: PatchRow, db: Session) -> None:
    db.merge(patch)
