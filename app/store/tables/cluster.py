"""The tables that coordinate processes: leases, locks, worker slots and shared files."""

from datetime import datetime, timedelta

from sqlmodel import Field, SQLModel

from app.core.clock import now

LEASE_DURATION = timedelta(seconds=20)  # A lease that is not renewed for this long is revoked.


class WorkerRow(SQLModel, table=True):
    """A worker's lease."""

    __tablename__ = "worker"

    id: str = Field(primary_key=True)  # New for each lease.
    home: str  # The id of its state directory.
    host: str
    started_at: datetime = Field(default_factory=now)
    # By the database's clock. None on SQLite, where no other worker can take over.
    renewed_at: datetime | None = None
    uses_queue: bool = False  # The queue is not rebuilt while any worker uses it.


class LockRow(SQLModel, table=True):
    __tablename__ = "lock"

    name: str = Field(primary_key=True)
    holder: str
    until: datetime | None  # The expiry time, for a holder that has no lease.


class WorkerSlotRow(SQLModel, table=True):
    """A job's request for one of the `max_workers` slots."""

    __tablename__ = "seat"

    worker: str = Field(primary_key=True)
    job: int = Field(primary_key=True)
    key: str
    asked: bool
    scans: bool
    granted: bool = False


class SharedFileRow(SQLModel, table=True):
    """A file that is replicated to every machine's state directory."""

    __tablename__ = "file"

    path: str = Field(primary_key=True)
    version: int
    content: bytes | None  # None once the file has been deleted.
