"""The tables of deferred requests and of alerts."""

from datetime import datetime

from sqlalchemy import BigInteger
from sqlmodel import Field, SQLModel

from app.core.clock import now
from app.core.requests import JobRequest
from app.store.tables.columns import create_json_column

# The first part of an alert's key. A job's alert has the job's ID as its last part.
CASE_ALERT_PREFIX = "case "  # It duplicates the `needs_person` of its case.
HELD_ALERT_PREFIX = "held"
FAILED_ALERT_PREFIX = "failed"


class DeferredRequestRow(SQLModel, table=True):
    """A request whose handler was deferred. It is enqueued again when the deferral ends."""

    __tablename__ = "sleeper"

    repository_id: int = Field(primary_key=True, sa_type=BigInteger)
    key: str = Field(primary_key=True)  # Equivalent requests have the same key.
    request: JobRequest = Field(sa_column=create_json_column(JobRequest))
    wake_at: datetime | None = Field(default=None, index=True)


class AlertRow(SQLModel, table=True):
    """Something that needs a person's attention, and the state of its attention hook calls."""

    __tablename__ = "need"

    repository_id: int = Field(primary_key=True, sa_type=BigInteger)
    key: str = Field(primary_key=True)
    repository: str
    bot: str
    number: int | None
    url: str
    reason: str
    created_at: datetime = Field(default_factory=now)
    met_at: datetime | None = Field(default=None, index=True)  # When the alert was resolved.
    calls: int = 0
    # The next hook call. None after success, or after the last attempt.
    call_at: datetime | None = Field(default_factory=now, index=True)
    trouble: str = ""  # Why the latest hook call failed.
