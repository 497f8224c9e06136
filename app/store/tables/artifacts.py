"""The table of stored artifacts, as of the latest scan."""

from datetime import datetime
from typing import Literal

from sqlalchemy import BigInteger, String
from sqlmodel import Field, SQLModel

ArtifactKind = Literal["work", "transcript", "cache", "mirror", "embargo"]


class ArtifactRow(SQLModel, table=True):
    __tablename__ = "exhibit"

    id: str = Field(primary_key=True)
    kind: ArtifactKind = Field(sa_type=String)
    name: str  # Its directory's name or, for a transcript, its job's id.
    # None for a cache.
    repository_id: int | None = Field(default=None, sa_type=BigInteger, index=True)
    job_id: int | None = None
    number: int | None = None  # The number of its job's case.
    command: str = ""
    home: str = ""  # The id of its state directory. Empty if all machines share it.
    unwanted: bool = False  # Another machine has requested its deletion.
    size: int = Field(sa_type=BigInteger, index=True)  # In bytes.
    used_at: datetime
    why: str
    in_use: bool = False
    expires_at: datetime | None = None  # None while no expiry applies.
