"""The table of each agent session's usage and cost."""

from datetime import date, datetime

from sqlalchemy import BigInteger, Index
from sqlmodel import Field, SQLModel

from app.core.clock import now


class SpendingRow(SQLModel, table=True):
    """One session's usage on one UTC day. A session that spans midnight has a second row."""

    __tablename__ = "spending"
    __table_args__ = (Index("ix_spending_day_repository", "day", "repository_id"),)

    job_id: int = Field(primary_key=True)
    session: int = Field(primary_key=True)  # The session's ordinal within the job.
    day: date = Field(primary_key=True)
    repository_id: int = Field(sa_type=BigInteger)
    bot: str
    profile: str
    began_at: datetime = Field(default_factory=now)
    sessions: int = 0  # 1 in a session's first row, and otherwise 0.
    input: int = 0  # This and the next four columns are a `TokenUsage`.
    cached: int = 0
    cache_written: int = Field(default=0, sa_column_kwargs={"server_default": "0"})
    output: int = 0
    estimated: int = 0
    seconds: float = 0
    cost: float | None = None  # None if the model's prices are unknown.
    # This and `effort` are those of the session's latest request.
    model: str | None = None
    effort: str | None = None
