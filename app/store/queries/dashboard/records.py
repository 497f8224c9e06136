"""Queries on records of one kind across repositories, and on the size of the database."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import String, cast
from sqlmodel import Session, col, select
from sqlmodel.sql.expression import SelectOfScalar

from app.store.queries.dashboard.pagination import paginate
from app.store.queries.statistics import RepositoryFilter
from app.store.tables.records import RecordRow


def list_record_json(db: Session, kind: str) -> Sequence[str]:
    """Return the unparsed JSON of each repository's record of `kind` with the empty key."""
    return db.exec(select(cast(RecordRow.value, String)).filter_by(kind=kind, key="")).all()


def get_record_values_by_repository(
    db: Session, scope: RepositoryFilter, kind: str
) -> dict[int, Any]:
    query = select(RecordRow.repository_id, RecordRow.value).filter_by(**scope, kind=kind)
    return dict(db.exec(query).all())


def list_recent_records(
    db: Session, scope: RepositoryFilter, kind: str, limit: int
) -> Sequence[RecordRow]:
    return db.exec(_select_recent_records(scope, kind).limit(limit)).all()


def list_record_page(
    db: Session, scope: RepositoryFilter, kind: str, page: int, page_size: int
) -> Sequence[RecordRow]:
    """Return one page of records, newest first, plus one row if a next page exists."""
    return db.exec(paginate(_select_recent_records(scope, kind), page, page_size)).all()


def find_repository_record_row(
    db: Session, repository_id: int, kind: str, key: str
) -> RecordRow | None:
    return db.get(RecordRow, (repository_id, kind, key))


def find_record_row(db: Session, kind: str, key: str) -> RecordRow | None:
    """Return the record with `kind` and `key` in any repository."""
    return db.exec(select(RecordRow).filter_by(kind=kind, key=key)).first()


def measure_database_bytes(db: Session, size_query: str) -> int:
    """Run the dialect's `size_query`."""
    return int(db.connection().exec_driver_sql(size_query).scalar_one())


def _select_recent_records(scope: RepositoryFilter, kind: str) -> SelectOfScalar[RecordRow]:
    query = select(RecordRow).filter_by(kind=kind, **scope)
    return query.order_by(col(RecordRow.updated_at).desc())
