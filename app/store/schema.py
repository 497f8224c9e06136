"""Verifies the database and migrates its schema."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources

import sqlalchemy
from sqlalchemy import Connection, Engine
from sqlalchemy.exc import DBAPIError
lazy from alembic import command, config  # Slow to import, and a local run rarely needs it.

from app.core.errors import JanitorError
from app.store.dialects import DatabaseDialect


class SchemaManager:
    def __init__(self, dialect: DatabaseDialect, engine: Engine, name: str) -> None:
        self._dialect = dialect
        self._engine = engine
        self._name = name

    def migrate(self) -> None:
        """Migrate in one transaction, so that a crash leaves the old schema intact.

        If several processes start together, only one migrates.
        """
        if self.is_current():
            return
        with self._begin() as connection:
            self._dialect.lock_exclusively(connection)
            if self._read_revision(connection) != _list_revisions()[-1]:
                alembic_config = config.Config(attributes={"connection": connection})
                alembic_config.set_main_option("script_location", "app.store:migrations")
                command.upgrade(alembic_config, "head")
                connection.exec_driver_sql("DELETE FROM worker")  # Revoke older workers' leases.

    def is_current(self) -> bool:
        """Return whether no migration is pending. Raise JanitorError if the schema is newer."""
        with self._begin() as connection:
            return self._read_revision(connection) == _list_revisions()[-1]

    def verify(self) -> None:
        """Raise JanitorError if the database is corrupt, or `migrate` could not update it."""
        with self._begin() as connection:
            self._read_revision(connection)
            if corruption := self._dialect.find_corruption(connection):
                raise JanitorError(
                    f"The database {self._name} is damaged: {corruption}.",
                    self._dialect.OPEN_FAILURE_REMEDY,
                )

    @contextmanager
    def _begin(self) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                yield connection
        except DBAPIError as error:
            cause = str(error.orig).partition("\n")[0]
            raise JanitorError(
                f"The database {self._name} cannot be opened: {cause}.",
                self._dialect.OPEN_FAILURE_REMEDY,
            ) from error

    def _read_revision(self, connection: Connection) -> str | None:
        if not sqlalchemy.inspect(connection).has_table("alembic_version"):
            return None
        revision: str | None = connection.exec_driver_sql(
            "SELECT version_num FROM alembic_version"
        ).scalar()
        if revision and revision not in _list_revisions():
            raise JanitorError(
                f"The database {self._name} is from a newer Janitor.", "Upgrade Janitor."
            )
        return revision


def _list_revisions() -> list[str]:
    """Return the revisions, oldest first, from file names such as `0001_first_tables.py`."""
    files = (resources.files("app.store") / "migrations" / "versions").iterdir()
    return sorted(file.name.partition("_")[0] for file in files if file.name.endswith(".py"))
