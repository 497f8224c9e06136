"""Queries on timeline events and the outbox writes that they refer to."""

from collections.abc import Mapping, Sequence

from sqlmodel import Session, col, select

from app.store.tables.cases import TimelineEventRow
from app.store.tables.outbox import OutboxRow


def list_recent_events(
    db: Session, filters: Mapping[str, int | str], before_id: int | None, limit: int
) -> Sequence[TimelineEventRow]:
    """Return the events whose columns equal `filters`, newest first."""
    event_id = col(TimelineEventRow.id)
    query = select(TimelineEventRow).filter_by(**filters).order_by(event_id.desc()).limit(limit)
    if before_id:
        query = query.where(event_id < before_id)
    return db.exec(query).all()


def list_outbox_writes(db: Session, keys: Sequence[str | None]) -> Sequence[OutboxRow]:
    return db.exec(select(OutboxRow).where(col(OutboxRow.key).in_(keys))).all()
