"""`janitor import-sqlite`: copies a stopped service's data from SQLite to PostgreSQL."""

from contextlib import closing
from pathlib import Path

from app.core.errors import JanitorError
from app.settings.environment import Environment
from app.settings.state_directory import lock_state_directory
from app.store.copy_rows import copy_rows
from app.store.database import Database


def import_sqlite(environment: Environment, file: Path | None) -> int:
    """Copy all rows in one transaction, and return their count. The SQLite file is kept."""
    state_dir = environment.state_dir
    source = Database.from_file(file) if file else Database.from_url_or_default(None, state_dir)
    with (
        closing(source),
        closing(Database.from_url_or_default(environment.database_url, state_dir)) as target,
    ):
        if not target.is_shared:
            raise JanitorError(
                "No PostgreSQL database is configured to import into.",
                "Set JANITOR_DATABASE_URL to an empty one.",
            )
        if not source.exists:
            raise JanitorError(
                f"There is no database {source.file}.",
                "Give its path, or the service's --state-dir.",
            )
        with lock_state_directory(state_dir):
            source.schema.verify()
            source.schema.migrate()
            target.schema.migrate()
            with (
                target.translate_outages(),
                source.engine.connect() as source_connection,
                target.engine.begin() as target_connection,
            ):
                target.dialect.lock_exclusively(target_connection)
                # The first worker rebuilds the queue from these rows.
                return copy_rows(source_connection, target_connection)
