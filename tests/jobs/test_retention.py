from datetime import timedelta

import pytest

from app.core.clock import now
from app.jobs.queue.inbox import Inbox
from app.jobs.retention.policy import delete_expired_rows
from app.store.tables.deferred import AlertRow
from app.store.tables.inbox import InboxRow
from app.store.tables.jobs import CheckpointRow, JobRow
from app.store.tables.outbox import OutboxRow
from app.store.tables.spending import SpendingRow
from tests.support import rows

UNFINISHED = {"timer", "timer's request", "job 2", "checkpoint 2"}
KEYS = {"follow-up", "write", "job 1", "spending", "alert"}
CONTENT = {"delivery", "delivery's request", "follow-up's request", "write's content"}


@pytest.mark.parametrize(
    ("days", "expected"),
    [
        (6, UNFINISHED | KEYS | CONTENT | {"checkpoint 1"}),
        (8, UNFINISHED | KEYS | CONTENT),
        (31, UNFINISHED | KEYS),
        (402, UNFINISHED),
    ],
)
async def test_delete_expired_rows_keeps_data_for_its_period(database, days, expected):
    inbox_columns = {"topic": "", "sender": "", "request": rows.make_request(), "dispatched": True}
    all_rows = [
        InboxRow(key="delivery", **inbox_columns),
        InboxRow(key="follow-up", lasting=True, **inbox_columns),
        InboxRow(
            key="timer", lasting=True, received_at=now() + timedelta(days=500), **inbox_columns
        ),
        OutboxRow(
            key="once",
            repository_id=1,
            kind="Comment",
            content={"body": "Hello."},
            receipt={"id": 1},
        ),
        rows.make_job_row(1, state="ended", ended_at=now()),
        rows.make_job_row(2, state="waiting"),
        *(CheckpointRow(work=work, name="plan", job_id=int(work)) for work in "12"),
        SpendingRow(
            job_id=1, session=1, day=now().date(), repository_id=1, bot="ask", profile="default"
        ),
        rows.make_alert_row(),
    ]
    await database.run(lambda db: db.add_all(all_rows))

    await delete_expired_rows(database, now() + timedelta(days=days))

    name_getters = {
        InboxRow: lambda row: [row.key, row.request and f"{row.key}'s request"],
        OutboxRow: lambda row: [row.receipt and "write", row.content and "write's content"],
        JobRow: lambda row: [f"job {row.id}"],
        CheckpointRow: lambda row: [f"checkpoint {row.work}"],
        SpendingRow: lambda _: ["spending"],
        AlertRow: lambda _: ["alert"],
    }
    remaining = {
        name
        for table, get_names in name_getters.items()
        for row in await rows.load_rows(database, table)
        for name in get_names(row)
    }
    assert remaining - {None} == expected


async def test_inbox_key_deduplicates_after_request_is_cleared(database):
    await Inbox(database).add_requests("once", [rows.make_request()], retain_key=True)
    await database.run(lambda db: db.get_one(InboxRow, 1).sqlmodel_update({"dispatched": True}))
    await delete_expired_rows(database, now() + timedelta(days=100))

    await Inbox(database).add_requests("once", [rows.make_request()], retain_key=True)

    assert [row.dispatched for row in await rows.load_rows(database, InboxRow)] == [True]
