"""The inbox table, which holds every accepted request."""

from datetime import datetime
from typing import Any

from sqlmodel import Field, SQLModel

from app.core.clock import now
from app.core.requests import Request
from app.store.tables.columns import create_json_column


def _get_inserted_dispatched(insertion: Any) -> bool:
    return bool(insertion.get_current_parameters()["dispatched"])


class InboxRow(SQLModel, table=True):
    """A request, stored before its delivery is acknowledged."""

    __tablename__ = "inbox"
    # Workflow ids contain the row's id, so an id must never be reused.
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: int = Field(default=None, primary_key=True)
    key: str = Field(unique=True)  # A redelivery has the same key.
    topic: str = Field(index=True)
    sender: str
    # Set to NULL once only the key is needed, for deduplication.
    request: Request = Field(sa_column=create_json_column(Request, nullable=True))
    lasting: bool = False  # The key must be retained for longer than GitHub redelivers.
    received_at: datetime = Field(default_factory=now)  # For a timer: its due time.
    dispatched: bool = Field(default=False, index=True)
    # A row that is inserted as dispatched is handled with its predecessor, and is never queued
    # itself.
    handled: bool = Field(
        default=None, index=True, sa_column_kwargs={"default": _get_inserted_dispatched}
    )
