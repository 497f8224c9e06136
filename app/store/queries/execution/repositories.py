"""Queries on known repositories, and on records across repositories."""

from collections.abc import Sequence

from sqlmodel import Session, select

from app.core.requests import Repository
from app.store.queries.records import RecordStore
from app.store.tables.records import RecordRow
from app.store.tables.repositories import RepositoryRow


def find_repository(repository_id: int, db: Session) -> RepositoryRow | None:
    return db.get(RepositoryRow, repository_id)


def save_repository(row: RepositoryRow, db: Session) -> None:
    db.merge(row)


def register_repository(repository: Repository, db: Session) -> RepositoryRow:
    """Return the row of `repository`, after creating it or adding a new name to it."""
    name = repository.full_name.lower()
    row = db.get(RepositoryRow, repository.id)
    if row is None:
        row = RepositoryRow(id=repository.id, names=[name], shadowed=[])
        db.add(row)
    elif name not in row.names:
        row.names = [name, *row.names]
    return row


def list_repository_ids_with_record(kind: str, db: Session) -> set[int]:
    return set(db.exec(select(RecordRow.repository_id).filter_by(kind=kind)))


def list_record_rows(kind: str, db: Session) -> Sequence[RecordRow]:
    return db.exec(select(RecordRow).filter_by(kind=kind)).all()


def find_service_record_row(kind: str, db: Session) -> RecordRow | None:
    return db.get(RecordRow, (RecordStore.SERVICE_ID, kind, ""))
