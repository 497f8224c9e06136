"""The tables of cases and timeline events."""

from datetime import datetime

from sqlalchemy import BigInteger, Index
from sqlmodel import Field, SQLModel

from app.core.clock import now
from app.domain.cases import Case
from app.store.tables.columns import create_json_column


class CaseRow(SQLModel, table=True):
    """A case. The other columns duplicate fields of `value`, for queries."""

    __tablename__ = "case"
    __table_args__ = (
        Index("ix_case_board", "repository_id", "stage", "since"),
        # A covering index for searches.
        Index("ix_case_stage", "stage", "since", "repository_id", "number", "words"),
        Index("ix_case_owner", "owner", "since", "repository_id"),
        Index("ix_case_needs_person", "needs_person", "since"),
        Index("ix_case_snoozed", "snoozed_until"),
        Index("ix_case_linked", "repository_id", "linked"),
        Index("ix_case_merged", "repository_id", "merged_at"),
    )

    repository_id: int = Field(primary_key=True, sa_type=BigInteger)
    number: int = Field(primary_key=True)
    title: str
    stage: str
    words: str  # Case-folded text for searching.
    owner: str
    needs_person: bool
    snoozed_until: datetime | None = None
    linked: int | None
    merged_at: datetime | None
    since: datetime  # When it reached this stage and owner.
    value: Case = Field(sa_column=create_json_column(Case))

    @property
    def topic(self) -> str:
        """The `topic` of the case's requests and jobs."""
        return f"{self.repository_id}#{self.number}"

    @classmethod
    def from_case(cls, repository_id: int, case: Case, since: datetime) -> CaseRow:
        return cls(
            repository_id=repository_id,
            number=case.number,
            title=case.title,
            stage=case.stage,
            words=f"{case.title} {case.author} #{case.number}".casefold(),
            owner=case.owner,
            needs_person=case.needs_person,
            snoozed_until=case.effective_snooze_end,
            linked=case.linked,
            merged_at=case.merged_at,
            since=since,
            value=case,
        )


class TimelineEventRow(SQLModel, table=True):
    """One timeline event. Ids increase with time."""

    __tablename__ = "event"
    __table_args__ = (
        Index("ix_event_repository", "repository_id", "id"),
        Index("ix_event_case", "repository_id", "number", "id"),
    )

    id: int = Field(default=None, primary_key=True)
    at: datetime = Field(default_factory=now, index=True)
    repository_id: int = Field(sa_type=BigInteger)
    number: int | None  # None for a repository-wide event.
    who: str
    what: str
    why: str
    # The key of the request or job that caused it.
    cause: str | None = Field(default=None, index=True)
    # Prevents a duplicate when a request is replayed.
    key: str | None = Field(default=None, unique=True)
