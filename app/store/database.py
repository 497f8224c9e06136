"""Opens the database and runs transactions off the event loop."""

import asyncio
import copy
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Protocol, Self

import sqlalchemy
from sqlalchemy.exc import DBAPIError
from sqlmodel import Session

from app.core.errors import JanitorError
from app.store.commit_signals import CommitWatcher
from app.store.dialects import PostgresDialect, parse_database_url
from app.store.locks import NamedLocks
from app.store.schema import SchemaManager
from app.store.serial_executor import SerialExecutor
from app.store.signals import COMMIT_SIGNAL, SignalBus

type Transaction[T] = Callable[[Session], T]


class DatabaseUnavailableError(JanitorError):
    """The database is unreachable or its disk is full. The transaction itself is valid."""


class WriteLease(Protocol):
    """A worker's permission to write, which can expire."""

    id: str

    def require_valid(self) -> None: ...

    async def run_fenced[T](
        self, run_once: Callable[[Transaction[T]], Awaitable[T]], transaction: Transaction[T]
    ) -> T: ...


class Database:
    def __init__(self, url: str) -> None:
        self.dialect = parse_database_url(url)
        self.url = self.dialect.url
        # Converting a URL to a string hides its password.
        self.name = str(self.url.set(drivername=self.url.get_backend_name(), query={}))
        self.is_shared = isinstance(self.dialect, PostgresDialect)  # With other processes.
        self.file = None if self.is_shared else Path(self.url.database or "")
        self.engine = self.dialect.create_engine()
        self.schema = SchemaManager(self.dialect, self.engine, self.name)
        self.signals = SignalBus()
        self.commits = CommitWatcher(self.signals)
        self.locks = NamedLocks(self.run if self.is_shared else None, self.signals)
        self._lease: WriteLease | None = None
        self._executor = SerialExecutor("database")

    @classmethod
    def from_file(cls, file: Path) -> Self:
        return cls(sqlalchemy.URL.create("sqlite", database=str(file)).render_as_string())

    @classmethod
    def from_url_or_default(cls, url: str | None, state_dir: Path) -> Self:
        """Open `url` or, without one, the SQLite file in `state_dir`."""
        return cls(url) if url else cls.from_file(state_dir / "janitor.db")

    @property
    def exists(self) -> bool:
        """False if connecting would create the SQLite file."""
        return self.file is None or self.file.exists()

    def with_lease(self, lease: WriteLease) -> Self:
        """Return a view that retries during outages, and refuses to run once `lease` is lost."""
        view = copy.copy(self)
        view._lease = lease
        view.locks = self.locks.with_lease(lease.id, view.run)
        return view

    def require_lease(self) -> None:
        """Raise if the lease is lost. Call it just before a side effect such as a GitHub write."""
        if self._lease:
            self._lease.require_valid()

    async def run[T](self, transaction: Transaction[T], *, urgent: bool = False) -> T:
        """Run `transaction`, serialized across all processes. Returned rows stay readable.

        An outage raises DatabaseUnavailableError or, with a lease, causes a retry.
        """
        run_once = partial(self.run_once, urgent=urgent)
        if self._lease:
            return await self._lease.run_fenced(run_once, transaction)
        return await run_once(transaction)

    async def run_once[T](self, transaction: Transaction[T], *, urgent: bool = False) -> T:
        loop = asyncio.get_running_loop()

        def run_in_session() -> T:
            with Session(self.engine, expire_on_commit=False) as session, session.begin():
                has_written = self.dialect.serialize_transaction(session.connection())
                result = transaction(session)
                session.flush()
                has_changes = has_written()
            if has_changes:
                loop.call_soon_threadsafe(self.signals.send, COMMIT_SIGNAL)
            return result

        with self.translate_outages():
            return await self._executor.call(run_in_session, urgent=urgent)

    @contextmanager
    def translate_outages(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            if self.dialect.is_outage(error):
                cause = str(error.orig).partition("\n")[0]
                raise DatabaseUnavailableError(
                    f"The database is not available: {cause}."
                ) from error
            raise

    def close(self) -> None:
        self._executor.close()
        self.engine.dispose()
