"""Queries that maintain the table of artifacts, and delete the rows that depend on one."""

import secrets
from collections.abc import Sequence

from sqlmodel import Session, col, delete, insert, select, update

from app.store.tables.artifacts import ArtifactRow
from app.store.tables.jobs import CheckpointRow, GitObjectRow, JobRow
from app.store.tables.transcripts import PatchRow, TranscriptRow


def find_artifact(artifact_id: str, db: Session) -> ArtifactRow | None:
    return db.get(ArtifactRow, artifact_id)


def list_artifacts_outside(directory_ids: set[str], db: Session) -> Sequence[ArtifactRow]:
    """Return the artifacts that are in none of the state directories `directory_ids`."""
    return db.exec(select(ArtifactRow).where(col(ArtifactRow.home).not_in(directory_ids))).all()


def list_dependent_work_artifacts(mirror: ArtifactRow, db: Session) -> Sequence[ArtifactRow]:
    return db.exec(
        select(ArtifactRow).filter_by(
            kind="work", home=mirror.home, repository_id=mirror.repository_id
        )
    ).all()


def list_checkpointed_work_ids(repository_id: int | None, db: Session) -> set[str]:
    query = select(JobRow.work).filter_by(repository_id=repository_id)
    return set(db.exec(query.where(col(JobRow.work).in_(select(CheckpointRow.work)))))


def replace_artifacts(
    changed_rows: Sequence[ArtifactRow], deleted_ids: Sequence[str], db: Session
) -> None:
    ids = [*deleted_ids, *(row.id for row in changed_rows)]
    db.exec(delete(ArtifactRow).where(col(ArtifactRow.id).in_(ids)))
    if changed_rows:
        db.connection().execute(insert(ArtifactRow), [row.model_dump() for row in changed_rows])


def delete_artifact(artifact_id: str, db: Session) -> None:
    db.exec(delete(ArtifactRow).filter_by(id=artifact_id))


def mark_for_removal(artifact_id: str, db: Session) -> None:
    db.exec(update(ArtifactRow).filter_by(id=artifact_id).values(unwanted=True))


def delete_transcript(job_id: int, db: Session) -> None:
    for table in (TranscriptRow, PatchRow):
        db.exec(delete(table).filter_by(job_id=job_id))


def discard_resume_state(work_id: str, db: Session) -> None:
    """Make a retry of `work_id` find neither checkpoints nor writes, since its commits are gone."""
    for table in (CheckpointRow, GitObjectRow):
        db.exec(delete(table).filter_by(work=work_id))
    db.exec(update(JobRow).filter_by(work=work_id).values(work=secrets.token_hex(8)))


def is_used_by_active_job(artifact: ArtifactRow, db: Session) -> bool:
    query = select(JobRow.id).filter_by(ended_at=None)
    match artifact.kind:
        case "cache":
            return False
        case "work":
            query = query.filter_by(work=artifact.name)
        case "transcript":
            query = query.filter_by(id=artifact.job_id)
        case _:
            query = query.filter_by(repository_id=artifact.repository_id)
    return db.exec(query).first() is not None


def get_activity_fingerprint(db: Session) -> object:
    """Return a value that changes when a job starts or ends, or a removal is requested."""
    newest_job_id = db.exec(select(JobRow.id).order_by(col(JobRow.id).desc()).limit(1)).first()
    running_job_ids = set(db.exec(select(JobRow.id).filter_by(state="running")))
    marked_artifact_ids = set(db.exec(select(ArtifactRow.id).filter_by(unwanted=True)))
    return newest_job_id, running_job_ids, marked_artifact_ids
