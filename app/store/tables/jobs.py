"""The tables of jobs, their checkpoints and their git objects."""

from datetime import datetime
from typing import Any, Literal

from pydantic import JsonValue
from sqlalchemy import JSON, BigInteger, String
from sqlmodel import Field, SQLModel

from app.core.clock import now
from app.core.outcome import JobProgress, Outcome
from app.core.requests import JobRequest
from app.domain.usage import JobCost
from app.store.tables.columns import create_json_column

JobState = Literal["queued", "waiting", "running", "ended"]


def _copy_from_request(name: str) -> dict[str, Any]:
    """Return column options that copy the request's field `name` on insert.

    Queries use the copy, because SQLite and PostgreSQL have different JSON operators.
    """
    return {"default": lambda context: getattr(context.get_current_parameters()["request"], name)}


class JobRow(SQLModel, table=True):
    """A request that runs as a queued job."""

    __tablename__ = "job"

    # The same as its inbox row's `id`.
    id: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    key: str = Field(index=True)  # The same as its inbox row's `key`.
    # Identifies its checkpoints and git repository. A retry inherits it.
    work: str = Field(index=True)
    repository_id: int = Field(sa_type=BigInteger, index=True)
    topic: str = Field(index=True)
    request: JobRequest = Field(sa_column=create_json_column(JobRequest))
    command: str = Field(default=None, sa_column_kwargs=_copy_from_request("command"))
    number: int | None = Field(default=None, sa_column_kwargs=_copy_from_request("number"))
    by_auto: bool = False  # It is automatic, and its bot's `auto` was on.
    recalled: bool = False  # It is preempted: its worker must return it to the queue.
    state: JobState = Field(default="queued", sa_type=String, index=True)
    progress: JobProgress = Field(
        default_factory=JobProgress, sa_column=create_json_column(JobProgress)
    )
    cost: JobCost = Field(default_factory=JobCost, sa_column=create_json_column(JobCost))
    outcome: Outcome | None = Field(
        default=None, sa_column=create_json_column(Outcome, nullable=True)
    )
    created_at: datetime = Field(default_factory=now)
    # When its deferral is checked again.
    wake_at: datetime | None = Field(default=None, index=True)
    started_at: datetime | None = None  # For an automatic job: when it was no longer deferred.
    ended_at: datetime | None = None
    # It has ended, and its handler has nothing left to post.
    reported: bool = Field(default=False, index=True)

    @property
    def may_be_throttled(self) -> bool:
        """Whether it may be waiting on a limit that applies only to automatic jobs."""
        return (
            not self.request.is_user_initiated
            and self.outcome is None
            and (self.state != "running" or not self.is_visible_on_github)
        )

    @property
    def is_visible_on_github(self) -> bool:
        """Whether it may post. An automatic job posts nothing until it starts."""
        return self.request.is_user_initiated or self.started_at is not None


class CheckpointRow(SQLModel, table=True):
    """A finished stage, or an agent turn that has begun."""

    __tablename__ = "checkpoint"

    work: str = Field(primary_key=True)
    name: str = Field(primary_key=True)
    job_id: int
    starts: int = 1
    head: str | None = None  # The stage's resulting scratch commit. None until it has finished.
    result: JsonValue = Field(default=None, sa_type=JSON)


class GitObjectRow(SQLModel, table=True):
    """The git data of a job's checkpoints, so that any worker can resume the job."""

    __tablename__ = "object"

    work: str = Field(primary_key=True)
    # A file in the job's own `objects/`, or a commit that it fetched.
    name: str = Field(primary_key=True)
    content: bytes | None = None  # None for a fetched commit, which GitHub has.
