"""The outbox table, which holds every write to GitHub."""

from datetime import datetime

from pydantic import JsonValue
from sqlalchemy import JSON, BigInteger, Index
from sqlmodel import Field, SQLModel

from app.core.clock import now


class OutboxRow(SQLModel, table=True):
    """A write to GitHub, which is pending until it has a receipt."""

    __tablename__ = "outbox"
    __table_args__ = (Index("ix_outbox_kind", "kind", "created_at"),)

    key: str = Field(primary_key=True)
    repository_id: int = Field(sa_type=BigInteger, index=True)
    kind: str
    # Set to NULL once only the key is needed, for deduplication.
    content: JsonValue = Field(sa_type=JSON, nullable=True)
    receipt: JsonValue = Field(default=None, sa_type=JSON)
    created_at: datetime = Field(default_factory=now)
