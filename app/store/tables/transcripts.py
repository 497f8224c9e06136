"""The tables of agent transcripts and job patches. Secrets are redacted before storage."""

from datetime import datetime

from sqlmodel import Field, SQLModel


class TranscriptRow(SQLModel, table=True):
    __tablename__ = "transcript"

    id: int = Field(default=None, primary_key=True)
    job_id: int = Field(index=True)
    at: datetime
    stage: str
    kind: str
    text: str


class PatchRow(SQLModel, table=True):
    """A job's change as of its latest stage."""

    __tablename__ = "patch"

    job_id: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    added: int
    removed: int
    text: str
    head: str = ""  # The commit that the diff leads to. Empty if it is unknown.
    is_subject_diff: bool = False  # The job changed nothing, and this is its pull request's diff.
