"""The table of cached issues."""

from datetime import datetime

from sqlalchemy import BigInteger
from sqlmodel import Field, SQLModel


class IssueRow(SQLModel, table=True):
    __tablename__ = "issue"

    repository_id: int = Field(primary_key=True, sa_type=BigInteger)
    number: int = Field(primary_key=True)
    title: str
    body: str
    state: str  # "open", or "closed" with GitHub's reason if it is known.
    updated_at: datetime  # By GitHub's clock.
    # Deleted or transferred. The row is kept so that a stale read cannot restore the issue.
    gone: bool = False
