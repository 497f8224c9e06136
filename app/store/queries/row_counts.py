"""Counts of stored deliveries and jobs, for `janitor status`."""

from pydantic import Field
from sqlalchemy import inspect
from sqlmodel import Session, col, func, select

from app.core.model import Model
from app.store.tables.inbox import InboxRow
from app.store.tables.jobs import JobRow

DELIVERY_KEY_PREFIX = "delivery "  # Starts the inbox key of each request from a webhook delivery.


class DeliveryCounts(Model):
    stored: int = 0  # Deliveries that produced a request, excluding redeliveries.


class JobCounts(Model):
    queued: int = 0
    waiting: int = 0
    running: int = 0
    ended: int = 0


class RowCounts(Model):
    deliveries: DeliveryCounts = Field(default_factory=DeliveryCounts)
    jobs: JobCounts = Field(default_factory=JobCounts)


def count_rows(db: Session) -> RowCounts:
    if not inspect(db.connection()).has_table(JobRow.__tablename__):
        return RowCounts()  # The first migration has not run yet.
    first_rows = select(func.count()).where(col(InboxRow.key).like(f"{DELIVERY_KEY_PREFIX}%/0"))
    by_state = select(col(JobRow.state), func.count()).group_by(JobRow.state)
    return RowCounts(
        deliveries=DeliveryCounts(stored=db.exec(first_rows).one()),
        jobs=JobCounts(**dict(db.exec(by_state).all())),
    )
