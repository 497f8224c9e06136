import asyncio
import threading
from contextlib import closing

import pytest
from sqlalchemy.exc import DBAPIError
from sqlmodel import delete, select

from app.store.reader import DatabaseReader
from app.store.tables.records import RecordRow


def insert_record(db):
    db.add(RecordRow(repository_id=1, kind="note", key="", value=1))


def list_records(db):
    return db.exec(select(RecordRow)).all()


async def test_commit_version_changes_only_on_write(database):
    version = database.commits.version
    await database.run(list_records)
    assert database.commits.version == version
    await database.run(insert_record)
    assert await anext(database.commits.watch(60)) == version + 1


async def test_reader_keeps_snapshot_during_concurrent_write(database):
    read_started = threading.Event()
    write_finished = threading.Event()

    def read_around_write(db):
        list_records(db)
        read_started.set()
        assert write_finished.wait(60)
        return list_records(db)

    with closing(DatabaseReader(database)) as reader:
        read_task = asyncio.create_task(reader.run(read_around_write))
        await asyncio.to_thread(read_started.wait, 60)
        await database.run(insert_record)
        write_finished.set()
        assert await read_task == []


async def test_reader_rejects_write(database):
    with (
        closing(DatabaseReader(database)) as reader,
        pytest.raises(DBAPIError, match=r"read-?only"),
    ):
        await reader.run(lambda db: db.exec(delete(RecordRow)))
