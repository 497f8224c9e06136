"""Migration 0002 copies what only the queue knew into the main tables."""

import sqlite3
from contextlib import closing

import pytest
from alembic import command, config

from app.store.database import Database

FINISHED_ID = 1
PENDING_ID = 2
TIMER_ID = 3
WORKFLOWS_SQL = """
CREATE TABLE workflow_status (workflow_uuid TEXT, name TEXT, status TEXT);
INSERT INTO workflow_status VALUES
    ('000000000001-quick-', 'work', 'SUCCESS'),
    ('000000000001-agent-', 'work', 'SUCCESS'),
    ('000000000002-quick-again-1', 'work', 'DELAYED'),
    ('000000000002-agent-woken 2020-01-01', 'work', 'PENDING'),
    ('000000000003-quick-', 'work', 'DELAYED'),
    ('sched-1/scan', 'tick', 'PENDING');
"""
INBOX_SQL = """
INSERT INTO inbox (id, key, topic, sender, lasting, received_at, dispatched)
VALUES ({id}, 'key {id}', '', '', false, '{year}-01-01 00:00:00', true)
"""
JOB_SQL = """
INSERT INTO job
    (id, key, work, repository_id, topic, request, command, by_auto, recalled,
     state, progress, cost, created_at)
VALUES ({id}, '', '', 1, '', '{{}}', '', false, false,
    'ended', '{{}}', '{{}}', '2020-01-01 00:00:00')
"""


@pytest.fixture
def old_database(database_url):
    with closing(Database(database_url)) as database:
        with database.engine.begin() as connection:
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", "app.store:migrations")
            command.upgrade(settings, "0001")
            for row_id, year in ((FINISHED_ID, 2020), (PENDING_ID, 2020), (TIMER_ID, 2999)):
                connection.exec_driver_sql(INBOX_SQL.format(id=row_id, year=year))
            for row_id in (FINISHED_ID, PENDING_ID):
                connection.exec_driver_sql(JOB_SQL.format(id=row_id))
        yield database


def list_ids(database, query):
    with database.engine.connect() as connection:
        return sorted(connection.exec_driver_sql(query).scalars())


def test_migration_marks_unfinished_workflows_as_unfinished_rows(old_database):
    if old_database.file:
        with closing(sqlite3.connect(old_database.file.with_name("janitor.queues.db"))) as queue:
            queue.executescript(WORKFLOWS_SQL)
    else:
        with old_database.engine.begin() as connection:
            connection.exec_driver_sql(
                f"CREATE SCHEMA dbos; SET LOCAL search_path = dbos; {WORKFLOWS_SQL}"
            )

    old_database.schema.migrate()

    assert list_ids(old_database, "SELECT id FROM inbox WHERE NOT handled") == [
        PENDING_ID,
        TIMER_ID,
    ]
    assert list_ids(old_database, "SELECT id FROM job WHERE NOT reported") == [PENDING_ID]


def test_migration_without_readable_queue_keeps_timers(old_database):
    if old_database.file:
        old_database.file.with_name("janitor.queues.db").write_bytes(b"not a database" * 1000)

    old_database.schema.migrate()

    assert list_ids(old_database, "SELECT id FROM inbox WHERE NOT handled") == [TIMER_ID]
