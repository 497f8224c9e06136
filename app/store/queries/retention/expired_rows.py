"""Statements that delete expired rows."""

from datetime import datetime
from typing import Any

from sqlalchemy import Executable, Select, case, null, select
from sqlmodel import Session, col, delete, update

from app.domain.cases import CaseStage
from app.store.tables.cases import CaseRow, TimelineEventRow
from app.store.tables.deferred import AlertRow
from app.store.tables.inbox import InboxRow
from app.store.tables.jobs import CheckpointRow, GitObjectRow, JobRow
from app.store.tables.outbox import OutboxRow
from app.store.tables.spending import SpendingRow

_CASE_ENDED_AT = case(
    (col(CaseRow.stage).is_(None), col(JobRow.ended_at)),
    (
        col(CaseRow.stage).in_([stage for stage in CaseStage if stage.is_finished]),
        col(CaseRow.since),
    ),
)
# When a job and its case, if it has one, had both ended. It is null while either is active, because
# a comparison with null matches neither branch.
RELEASED_AT = case(
    (col(JobRow.ended_at) >= _CASE_ENDED_AT, col(JobRow.ended_at)),
    (col(JobRow.ended_at) < _CASE_ENDED_AT, _CASE_ENDED_AT),
)


def select_jobs_with_cases(*columns: Any) -> Select[Any]:
    is_case_of_job = (col(CaseRow.repository_id) == JobRow.repository_id) & (
        col(CaseRow.number) == JobRow.number
    )
    return select(*columns).select_from(JobRow).outerjoin(CaseRow, is_case_of_job)


def build_expiry_statements(
    *, work_cutoff: datetime, content_cutoff: datetime, history_cutoff: datetime
) -> list[Executable]:
    """Return the statements that delete or clear the data older than each cutoff, in order."""
    is_retained = RELEASED_AT.is_(None) | (work_cutoff < RELEASED_AT)
    retained_work = select_jobs_with_cases(JobRow.work).where(
        col(JobRow.work).in_(select(col(CheckpointRow.work))), is_retained
    )
    is_old_request = col(InboxRow.handled) & (col(InboxRow.received_at) < content_cutoff)
    is_old_write = col(OutboxRow.created_at) < content_cutoff
    return [
        delete(CheckpointRow).where(col(CheckpointRow.work).not_in(retained_work)),
        delete(GitObjectRow).where(col(GitObjectRow.work).not_in(select(col(CheckpointRow.work)))),
        delete(InboxRow).where(
            is_old_request, ~col(InboxRow.lasting) | (col(InboxRow.received_at) < history_cutoff)
        ),
        update(InboxRow)
        .where(is_old_request, col(InboxRow.request).is_not(None))
        .values(request=null()),
        delete(OutboxRow).where(col(OutboxRow.created_at) < history_cutoff),
        update(OutboxRow)
        .where(is_old_write, col(OutboxRow.content).is_not(None))
        .values(content=null()),
        delete(JobRow).where(col(JobRow.ended_at) < history_cutoff),
        delete(SpendingRow).where(col(SpendingRow.day) < history_cutoff.date()),
        delete(TimelineEventRow).where(col(TimelineEventRow.at) < history_cutoff),
        delete(AlertRow).where(col(AlertRow.created_at) < history_cutoff),
    ]


def execute_statement(statement: Executable, db: Session) -> None:
    db.connection().execute(statement)
