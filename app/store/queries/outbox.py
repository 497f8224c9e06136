"""Queries on the outbox, which records each write to GitHub."""

from collections.abc import Sequence
from datetime import datetime

from pydantic import JsonValue
from sqlalchemy import bindparam
from sqlmodel import Session, select

from app.store.dialects import upsert_rows
from app.store.tables.outbox import OutboxRow

_SELECT_BY_KEY = select(OutboxRow).filter_by(key=bindparam("key"))


def find_outbox_row(db: Session, key: str) -> OutboxRow | None:
    return db.exec(_SELECT_BY_KEY, params={"key": key}).first()


def save_outbox_row(db: Session, row: OutboxRow) -> None:
    upsert_rows(db, OutboxRow, [row.model_dump()])


def list_receipts_since(
    repository_id: int, since: datetime, db: Session
) -> Sequence[tuple[str, JsonValue]]:
    """Return the key and the receipt of each write recorded since `since`."""
    query = select(OutboxRow).where(
        OutboxRow.repository_id == repository_id, OutboxRow.created_at >= since
    )
    return [(row.key, row.receipt) for row in db.exec(query)]
