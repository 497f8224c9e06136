import importlib
import pkgutil
import subprocess
import sys
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect

from app.core.errors import JanitorError
from app.store import tables
from app.store.database import Database
from app.store.tables.jobs import JobRow


async def test_migrations_match_table_classes(database):
    for module in pkgutil.iter_modules(tables.__path__, "app.store.tables."):
        importlib.import_module(module.name)
    database.schema.migrate()

    differences = await database.run(
        lambda db: compare_metadata(MigrationContext.configure(db.connection()), JobRow.metadata)
    )

    assert differences == []


def test_schema_from_newer_release_is_rejected(database):
    database.schema.verify()
    with database.engine.begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")

    for operation in (database.schema.migrate, database.schema.verify):
        with pytest.raises(JanitorError, match="newer Janitor"):
            operation()


def test_failed_migration_rolls_back(database_url):
    with closing(Database(database_url)) as database:
        with database.engine.begin() as connection:
            connection.exec_driver_sql("CREATE TABLE record (conflicting INTEGER)")

        with pytest.raises(JanitorError, match="already exists"):
            database.schema.migrate()

        assert inspect(database.engine).get_table_names() == ["record"]


def test_concurrent_processes_migrate_once(database_url):
    program = (
        "import sys; from app.store.database import Database; "
        "Database(sys.argv[1]).schema.migrate()"
    )

    processes = [subprocess.Popen([sys.executable, "-Pc", program, database_url]) for _ in range(3)]

    assert [process.wait() for process in processes] == [0, 0, 0]
