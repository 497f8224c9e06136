"""Queries on the inbox table."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, Row, Text, bindparam, cast, or_
from sqlmodel import Session, col, func, select, update

from app.store.tables.inbox import InboxRow

DISPATCH_BATCH_SIZE = 200

type UndispatchedRow = Row[int, str, datetime]  # The row's `id`, `topic` and `received_at`.

# These statements are built once, because every delivery runs them.
_SELECT_UNDISPATCHED = (
    select(InboxRow.id, InboxRow.topic, InboxRow.received_at)
    .filter_by(dispatched=False)
    .order_by(col(InboxRow.id))
    .limit(DISPATCH_BATCH_SIZE)
)
_MARK_DISPATCHED = (
    update(InboxRow)
    .where(col(InboxRow.id).in_(bindparam("ids", expanding=True)))
    .values(dispatched=True)
)
_MARK_HANDLED = update(InboxRow).where(col(InboxRow.id) == bindparam("row_id")).values(handled=True)
_SELECT_LAST_ID = select(func.max(InboxRow.id))
_SELECT_BY_ID = select(InboxRow).filter_by(id=bindparam("id"))
_SELECT_BY_KEYS = (
    select(InboxRow)
    .where(col(InboxRow.key).in_(bindparam("keys", expanding=True)))
    .order_by(col(InboxRow.id))
)


def get_row(row_id: int, db: Session) -> InboxRow:
    return db.exec(_SELECT_BY_ID, params={"id": row_id}).one()


def list_by_keys(keys: list[str], db: Session) -> Sequence[InboxRow]:
    return db.exec(_SELECT_BY_KEYS, params={"keys": keys}).all()


def is_empty(db: Session) -> bool:
    return db.exec(select(InboxRow.id).limit(1)).first() is None


def advance_dispatch_batch(dispatched_ids: list[int], db: Session) -> Sequence[UndispatchedRow]:
    """Mark `dispatched_ids` as dispatched, and return the next batch of undispatched rows."""
    if dispatched_ids:
        db.connection().execute(_MARK_DISPATCHED, {"ids": dispatched_ids})
    return db.connection().execute(_SELECT_UNDISPATCHED).all()


def mark_handled(row_id: int, db: Session) -> None:
    db.connection().execute(_MARK_HANDLED, {"row_id": row_id})


def is_handled(row_id: int, db: Session) -> bool:
    return db.exec(select(InboxRow.handled).filter_by(id=row_id)).one()


def reset_dispatch_flags(db: Session) -> int:
    """Make the dispatcher enqueue exactly the unhandled requests, and return their count."""
    db.exec(update(InboxRow).filter_by(handled=False, dispatched=True).values(dispatched=False))
    db.exec(update(InboxRow).filter_by(handled=True, dispatched=False).values(dispatched=True))
    return db.exec(select(func.count()).select_from(InboxRow).filter_by(handled=False)).one()


def list_received_since(
    topic: str, since: datetime, key_prefix: str, db: Session
) -> Sequence[InboxRow]:
    query = (
        select(InboxRow)
        .filter_by(topic=topic)
        .where(col(InboxRow.received_at) >= since, col(InboxRow.key).startswith(key_prefix))
    )
    return db.exec(query).all()


def count_preceding_commands(
    row: InboxRow, window: timedelta, command: str | None, db: Session
) -> int:
    query = (
        select(func.count())
        .select_from(InboxRow)
        .filter_by(topic=row.topic, sender=row.sender)
        .where(col(InboxRow.id) < row.id, col(InboxRow.received_at) > row.received_at - window)
    )
    if command:
        query = query.where(_build_command_filter([command]))
    return db.exec(query).one()


def find_unhandled_commands(
    commands: Collection[str], after_id: int, db: Session
) -> tuple[int, Sequence[InboxRow]]:
    """Return the newest row's id, and the unhandled rows after `after_id` for any of `commands`."""
    query = select(InboxRow).where(
        col(InboxRow.id) > after_id, ~col(InboxRow.handled), _build_command_filter(commands)
    )
    rows = db.exec(query.order_by(col(InboxRow.id))).all()
    return db.exec(_SELECT_LAST_ID).one() or after_id, rows


def _build_command_filter(commands: Collection[str]) -> ColumnElement[bool]:
    """Match the JSON as text, because PostgreSQL's operators fail on a document with a NUL.

    Quotes in a request's strings are escaped, so no text can imitate the key.
    """
    document = cast(col(InboxRow.request), Text)
    return or_(*(document.contains(f'"command": "{command}"') for command in commands))
