import sqlite3
from contextlib import closing

import pytest

from app.store.database import Database
from app.store.queue_storage import QueueStorage


@pytest.fixture
def storage(tmp_path):
    """A queue file of many pages."""
    with closing(Database.from_file(tmp_path / "janitor.db")) as database:
        storage = QueueStorage(database)
        with closing(sqlite3.connect(storage.file)) as connection, connection:
            connection.execute("CREATE TABLE workflow_status (workflow_uuid TEXT)")
            connection.executemany("INSERT INTO workflow_status VALUES (?)", [("x" * 100,)] * 1000)
        yield storage


def test_find_damage_accepts_intact_file(storage):
    assert storage.find_corruption(check_all_pages=True) is None


@pytest.mark.parametrize(
    "corrupt",
    [
        pytest.param(lambda content: b"", id="empty"),
        pytest.param(lambda content: content[: len(content) // 2], id="truncated"),
        pytest.param(
            lambda content: content[: len(content) // 2].ljust(len(content), b"\0"), id="zeroed"
        ),
        pytest.param(lambda content: content[::-1], id="not SQLite"),
    ],
)
def test_find_damage_reports_corrupt_file(storage, corrupt):
    storage.file.write_bytes(corrupt(storage.file.read_bytes()))

    assert storage.find_corruption(check_all_pages=True)


def test_find_damage_does_not_create_missing_file(storage):
    storage.file.unlink()

    assert storage.find_corruption() == "the file is missing"
    assert not storage.file.exists()


def test_find_damage_ignores_postgres_outage(postgres, postgres_url):
    with closing(Database(postgres_url)) as database:
        postgres.crash()
        try:
            assert QueueStorage(database).find_corruption() is None
        finally:
            postgres.start()
