"""The table of records that outlive a job."""

from datetime import datetime

from pydantic import JsonValue
from sqlalchemy import JSON, BigInteger, Index
from sqlmodel import Field, SQLModel

from app.core.clock import now


class RecordRow(SQLModel, table=True):
    """State that outlives a job, such as a review's findings or a fix loop's ledger."""

    __tablename__ = "record"
    __table_args__ = (
        Index("ix_record_kind", "kind", "key"),
        Index("ix_record_latest", "kind", "updated_at"),
    )

    repository_id: int = Field(primary_key=True, sa_type=BigInteger)  # 0 for a service-wide record.
    kind: str = Field(primary_key=True)
    key: str = Field(primary_key=True)
    value: JsonValue = Field(sa_type=JSON)
    updated_at: datetime = Field(default_factory=now)
