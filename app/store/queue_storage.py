"""The queue's own storage: a SQLite file beside the database, or a schema of its PostgreSQL."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from sqlalchemy import inspect

from app.store.database import Database, DatabaseUnavailableError

QUEUE_FILE_SUFFIX = ".queues.db"
QUEUE_SCHEMA = "dbos"
QUEUE_TABLE = "workflow_status"
DAMAGE_ERROR_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


class QueueStorage:
    """The queue's SQLite file or PostgreSQL schema.

    The queue can be rebuilt from the main database, so it can be discarded when no worker uses it.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        # SQLite has one writer at a time, so the queue gets a file of its own.
        self.file = database.file and database.file.with_suffix(QUEUE_FILE_SUFFIX)

    @property
    def url(self) -> str:
        if self.file:
            return f"sqlite:///{self.file}"
        return self._database.url.render_as_string(hide_password=False)

    def reset(self) -> None:
        """Discard the queue. DBOS creates its tables again at launch."""
        if self.file is None:
            with self._database.translate_outages(), self._database.engine.begin() as connection:
                connection.exec_driver_sql(f"DROP SCHEMA IF EXISTS {QUEUE_SCHEMA} CASCADE")
            return
        for suffix in ("-wal", "-shm", "-journal", ""):
            Path(f"{self.file}{suffix}").unlink(missing_ok=True)
        with closing(sqlite3.connect(self.file)) as connection:
            connection.execute("PRAGMA journal_mode=WAL")  # DBOS does not set it.

    def find_corruption(self, *, check_all_pages: bool = False) -> str | None:
        """Return why the queue is unusable, or None. An outage or a lock is not corruption."""
        if self.file:
            return _find_file_damage(self.file, check_all_pages=check_all_pages)
        with suppress(DatabaseUnavailableError), self._database.translate_outages():
            if not inspect(self._database.engine).has_table(QUEUE_TABLE, schema=QUEUE_SCHEMA):
                return f"no such table: {QUEUE_SCHEMA}.{QUEUE_TABLE}"
        return None


def _find_file_damage(file: Path, *, check_all_pages: bool) -> str | None:
    if not file.exists():
        return "the file is missing"
    try:
        with closing(
            sqlite3.connect(f"{file.absolute().as_uri()}?mode=rw", uri=True)
        ) as connection:
            connection.execute(f"SELECT 1 FROM {QUEUE_TABLE} LIMIT 1").fetchall()
            if check_all_pages and connection.execute("PRAGMA quick_check(1)").fetchone() != (
                "ok",
            ):
                return "the file failed SQLite's integrity check"
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF in DAMAGE_ERROR_CODES:
            return str(error)
    return None
