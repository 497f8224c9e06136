"""The differences between SQLite and PostgreSQL."""

import sqlite3
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, Protocol

import sqlalchemy
from sqlalchemy import URL, Connection, Engine, Insert
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError
from sqlmodel import Session, SQLModel

from app.core.errors import JanitorError
lazy from app.store.postgres_text import register_text_sanitizer

# The advisory lock that serializes transactions. It is "jani" in ASCII.
TRANSACTION_LOCK_ID = 0x6A616E69
# A process that hangs in a transaction must not block the others.
IDLE_TRANSACTION_TIMEOUT_SECONDS = 7
POSTGRES_DEFAULTS = {
    "application_name": "janitor",
    "connect_timeout": "5",
    # These detect a network partition on both busy and idle connections.
    "tcp_user_timeout": "10000",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "options": (
        f"-c idle_in_transaction_session_timeout={IDLE_TRANSACTION_TIMEOUT_SECONDS}s "
        "-c timezone=UTC"
    ),
}


class DatabaseDialect(Protocol):
    SIZE_QUERY: str  # Returns the database's size in bytes.
    OPEN_FAILURE_REMEDY: str
    url: URL

    def create_engine(self) -> Engine: ...

    def create_read_only_engine(self) -> Engine:
        """Return an engine whose transactions each read one snapshot and cannot write."""

    def serialize_transaction(self, connection: Connection) -> Callable[[], bool]:
        """Wait until no other transaction is running.

        Return a function that reports whether this transaction has written.
        """

    def is_outage(self, error: DBAPIError) -> bool:
        """Return whether the same transaction may succeed later."""

    def lock_exclusively(self, connection: Connection) -> None:
        """Block all other transactions, for a long one such as a migration."""

    def find_corruption(self, connection: Connection) -> str | None: ...


class SqliteDialect:
    SIZE_QUERY = "SELECT page_count * page_size FROM pragma_page_count(), pragma_page_size()"
    OPEN_FAILURE_REMEDY = (
        "Check its path and permissions. If it is damaged, move it away with its -wal and -shm "
        "files, then restore it from a backup or start with an empty database."
    )
    OUTAGE_ERROR_CODES = (
        sqlite3.SQLITE_FULL,
        sqlite3.SQLITE_IOERR,
        sqlite3.SQLITE_BUSY,
        sqlite3.SQLITE_CANTOPEN,
    )

    def __init__(self, url: URL) -> None:
        self.url = url

    def create_engine(self) -> Engine:
        def set_pragmas(connection: Any, _: object) -> None:
            for pragma in ("busy_timeout=30000", "journal_mode=WAL", "synchronous=FULL"):
                connection.execute(f"PRAGMA {pragma}")

        engine = sqlalchemy.create_engine(self.url)
        sqlalchemy.event.listen(engine, "connect", set_pragmas)
        return engine

    def create_read_only_engine(self) -> Engine:
        engine = sqlalchemy.create_engine(self.url)
        sqlalchemy.event.listen(
            engine, "connect", lambda driver, _: driver.execute("PRAGMA query_only=ON")
        )
        # The driver begins a transaction only before a write.
        sqlalchemy.event.listen(
            engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN")
        )
        return engine

    def serialize_transaction(self, connection: Connection) -> Callable[[], bool]:
        """No lock is needed, because only one thread of one process writes to the file."""
        driver: Any = connection.connection.driver_connection
        initial_changes = driver.total_changes
        return lambda: bool(driver.total_changes != initial_changes)

    def is_outage(self, error: DBAPIError) -> bool:
        return getattr(error.orig, "sqlite_errorcode", 0) & 0xFF in self.OUTAGE_ERROR_CODES

    def lock_exclusively(self, connection: Connection) -> None:
        # Without an explicit BEGIN, the driver commits each DDL statement separately.
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def find_corruption(self, connection: Connection) -> str | None:
        result = connection.exec_driver_sql("PRAGMA quick_check(1)").scalar()
        return None if result == "ok" else " ".join(str(result).split())


class PostgresDialect:
    SIZE_QUERY = "SELECT pg_database_size(current_database())"
    OPEN_FAILURE_REMEDY = (
        "Check JANITOR_DATABASE_URL, and that the server is running and has that database."
    )
    # The driver reports these errors as operational, but a retry cannot succeed.
    PROGRAM_LIMIT_SQLSTATE_CLASS = "54"

    def __init__(self, url: URL) -> None:
        self.url = url.set(
            drivername="postgresql+psycopg", query={**POSTGRES_DEFAULTS, **url.query}
        )

    def create_engine(self) -> Engine:
        try:
            engine = sqlalchemy.create_engine(self.url, pool_pre_ping=True)
        except ModuleNotFoundError as error:
            raise JanitorError(
                "PostgreSQL's driver is not installed.",
                "Install Janitor with its `postgres` extra.",
            ) from error
        sqlalchemy.event.listen(engine, "connect", register_text_sanitizer)
        return engine

    def create_read_only_engine(self) -> Engine:
        return self.create_engine().execution_options(
            isolation_level="REPEATABLE READ", postgresql_readonly=True
        )

    def serialize_transaction(self, connection: Connection) -> Callable[[], bool]:
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({TRANSACTION_LOCK_ID})")
        return lambda: bool(
            connection.exec_driver_sql("SELECT pg_current_xact_id_if_assigned()::text").scalar()
        )

    def is_outage(self, error: DBAPIError) -> bool:
        sqlstate = getattr(error.orig, "sqlstate", None) or ""
        is_transient = isinstance(error, OperationalError) and not sqlstate.startswith(
            self.PROGRAM_LIMIT_SQLSTATE_CLASS
        )
        return is_transient or error.connection_invalidated

    def lock_exclusively(self, connection: Connection) -> None:
        self.serialize_transaction(connection)
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '5min'")

    def find_corruption(self, connection: Connection) -> str | None:
        """Return None, because the server checks its own files."""
        return None


def create_insert(dialect: str, table: type[SQLModel]) -> postgresql.Insert | sqlite.Insert:
    """Return the dialect's INSERT, which supports `on_conflict_do_*`."""
    return sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)


def upsert_rows(
    db: Session, table: type[SQLModel], rows: Sequence[Mapping[str, Any]], *, overwrite: bool = True
) -> None:
    """Insert `rows`. On a key conflict, update the row if `overwrite`, or else skip it."""
    if rows:
        connection = db.connection()
        connection.execute(
            _create_upsert(connection.dialect.name, table, overwrite=overwrite), rows
        )


@cache
def _create_upsert(dialect: str, table: type[SQLModel], *, overwrite: bool) -> Insert:
    statement = create_insert(dialect, table)
    if not overwrite:
        return statement.on_conflict_do_nothing()
    updates = {
        column.name: statement.excluded[column.name]
        for column in statement.table.columns
        if not column.primary_key
    }
    return statement.on_conflict_do_update(
        index_elements=list(statement.table.primary_key), set_=updates
    )


def parse_database_url(text: str) -> DatabaseDialect:
    remedy = "Write it as postgresql://user:password@host/name or sqlite:////path/to/file."
    try:
        url = sqlalchemy.make_url(text.strip())
    except (ArgumentError, ValueError) as error:
        raise JanitorError("JANITOR_DATABASE_URL is not a database URL.", remedy) from error
    backend = url.get_backend_name().lower()
    if backend in ("postgres", "postgresql"):
        return PostgresDialect(url)
    if backend == "sqlite" and url.database and url.database != ":memory:":
        return SqliteDialect(url.set(drivername="sqlite"))
    raise JanitorError(
        "JANITOR_DATABASE_URL must name a PostgreSQL database or a SQLite file.", remedy
    )
