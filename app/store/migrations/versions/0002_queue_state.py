"""Moves the state that only the queue had into the main tables, so that it can be rebuilt."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

UNFINISHED_WORKFLOWS_SQL = (
    "SELECT workflow_uuid FROM {table} "
    "WHERE name = 'work' AND status IN ('ENQUEUED', 'DELAYED', 'PENDING')"
)

inbox = sa.table(
    "inbox",
    sa.column("id"),
    sa.column("dispatched", sa.Boolean()),
    sa.column("handled", sa.Boolean()),
    sa.column("received_at", sa.DateTime(timezone=True)),
)
job = sa.table("job", sa.column("id"), sa.column("state"), sa.column("reported", sa.Boolean()))


def upgrade() -> None:
    op.add_column(
        "inbox", sa.Column("handled", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.add_column(
        "job", sa.Column("reported", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.add_column(
        "worker", sa.Column("uses_queue", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.add_column(
        "spending", sa.Column("cache_written", sa.Integer(), nullable=False, server_default="0")
    )
    op.add_column("spending", sa.Column("model", sa.String()))
    op.add_column("spending", sa.Column("effort", sa.String()))
    op.add_column("patch", sa.Column("head", sa.String(), nullable=False, server_default=""))
    op.add_column(
        "patch",
        sa.Column("is_subject_diff", sa.Boolean(), nullable=False, server_default=sa.false()),
    )
    op.create_index("ix_outbox_kind", "outbox", ["kind", "created_at"])

    # A timer that is not due yet is unhandled even if the queue has lost it.
    is_due = inbox.c.received_at <= datetime.now(UTC)
    op.execute(inbox.update().where(inbox.c.dispatched, is_due).values(handled=True))
    op.execute(job.update().where(job.c.state == "ended").values(reported=True))
    for workflow_id in _list_unfinished_workflow_ids(op.get_bind()):
        row_id, queue_name, _ = workflow_id.split("-", 2)
        if queue_name == "quick":
            op.execute(inbox.update().where(inbox.c.id == int(row_id)).values(handled=False))
        else:
            op.execute(job.update().where(job.c.id == int(row_id)).values(reported=False))

    op.create_index("ix_inbox_handled", "inbox", ["handled"])
    op.create_index("ix_job_reported", "job", ["reported"])
    _add_case_snooze_column()


def _list_unfinished_workflow_ids(connection: sa.Connection) -> list[str]:
    """Return an empty list if the queue is missing or unreadable."""
    if connection.dialect.name != "sqlite":
        if not sa.inspect(connection).has_table("workflow_status", schema="dbos"):
            return []
        query = UNFINISHED_WORKFLOWS_SQL.format(table="dbos.workflow_status")
        return list(connection.exec_driver_sql(query).scalars())

    queue_file = Path(connection.engine.url.database or "").with_suffix(".queues.db").absolute()
    try:
        with closing(sqlite3.connect(f"{queue_file.as_uri()}?mode=rw", uri=True)) as queue:
            return [
                row[0]
                for row in queue.execute(UNFINISHED_WORKFLOWS_SQL.format(table="workflow_status"))
            ]
    except sqlite3.DatabaseError:
        return []


def _add_case_snooze_column() -> None:
    op.add_column("case", sa.Column("snoozed_until", sa.DateTime(timezone=True), nullable=True))
    op.create_index("ix_case_snoozed", "case", ["snoozed_until"])
    case = sa.table(
        "case",
        sa.column("repository_id"),
        sa.column("number"),
        sa.column("owner"),
        sa.column("value", sa.JSON()),
        sa.column("snoozed_until", sa.DateTime(timezone=True)),
    )
    # A snoozed case belongs to people.
    for row in op.get_bind().execute(case.select().where(case.c.owner == "people")).all():
        if text := row.value.get("snoozed_until"):
            update = case.update().filter_by(repository_id=row.repository_id, number=row.number)
            op.execute(update.values(snoozed_until=datetime.fromisoformat(text)))
