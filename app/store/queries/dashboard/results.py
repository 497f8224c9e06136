"""Queries on the pull requests that jobs opened, and on the models that did the work."""

from collections.abc import Collection
from datetime import date
from typing import Literal, NamedTuple

from sqlalchemy import BindParameter, ColumnElement, bindparam, select
from sqlmodel import Session, col, func

from app.domain.cases import CaseStage
from app.domain.records.pulls.outcome import PullOutcome, PullState
from app.store.queries.opened_pulls import (
    PULL_REQUEST_WRITE_KIND,
    get_receipt_number,
    get_work_id,
)
from app.store.queries.statistics import RepositoryFilter, get_midnight
from app.store.tables.cases import CaseRow
from app.store.tables.jobs import JobRow
from app.store.tables.outbox import OutboxRow
from app.store.tables.records import RecordRow
from app.store.tables.spending import SpendingRow


class PullResult(NamedTuple):
    work: str
    command: str  # Of the job that opened it. Empty if that job is no longer stored.
    state: PullState | Literal["unknown"]


def list_pull_results(db: Session, since: date, scope: RepositoryFilter) -> list[PullResult]:
    """Return the pull requests that Janitor has opened since `since`."""
    writes = select(col(OutboxRow.key), col(OutboxRow.repository_id), col(OutboxRow.receipt))
    writes = writes.filter_by(kind=PULL_REQUEST_WRITE_KIND, **scope)
    writes = writes.where(col(OutboxRow.created_at) >= get_midnight(since))
    works_by_pull = {
        (repository_id, number): get_work_id(key)
        for key, repository_id, receipt in db.connection().execute(writes)
        if (number := get_receipt_number(receipt))
    }
    jobs = select(col(JobRow.work), col(JobRow.command))
    jobs = jobs.where(col(JobRow.work).in_(_bind_list(works_by_pull.values())))
    commands = dict(db.connection().execute(jobs).tuples().all())
    states = _read_recorded_states(db, since, scope)
    if unrecorded_pulls := works_by_pull.keys() - states.keys():
        states |= _read_case_states(db, unrecorded_pulls)
    return [
        PullResult(work, commands.get(work, ""), states.get(pull, "unknown"))
        for pull, work in works_by_pull.items()
    ]


def _read_recorded_states(
    db: Session, since: date, scope: RepositoryFilter
) -> dict[tuple[int, int], PullState]:
    query = select(col(RecordRow.repository_id), col(RecordRow.value))
    query = query.filter_by(kind=PullOutcome.KIND, **scope)
    rows = db.connection().execute(query.where(col(RecordRow.updated_at) >= get_midnight(since)))
    outcomes = ((repository_id, PullOutcome.model_validate(value)) for repository_id, value in rows)
    return {(repository_id, outcome.number): outcome.state for repository_id, outcome in outcomes}


def _read_case_states(
    db: Session, pulls: Collection[tuple[int, int]]
) -> dict[tuple[int, int], PullState]:
    """Derive the states of `pulls` from their cases. Old versions stored no PullOutcome."""
    query = select(
        col(CaseRow.repository_id), col(CaseRow.number), col(CaseRow.stage), col(CaseRow.merged_at)
    ).where(
        col(CaseRow.repository_id).in_(_bind_list([repository_id for repository_id, _ in pulls])),
        col(CaseRow.number).in_(_bind_list([number for _, number in pulls])),
    )
    states: dict[tuple[int, int], PullState] = {}
    for repository_id, number, stage, merged_at in db.connection().execute(query):
        if (repository_id, number) not in pulls:
            continue
        if merged_at:
            states[repository_id, number] = "merged"
        else:
            states[repository_id, number] = "closed" if CaseStage(stage).is_finished else "open"
    return states


def get_main_models_by_work(db: Session, works: Collection[str]) -> dict[str, str]:
    return _get_main_models(db, "work", col(JobRow.work).in_(_bind_list(works)))


def get_main_models_by_topic(db: Session, topics: Collection[str], bot: str) -> dict[str, str]:
    is_in_topics = col(JobRow.topic).in_(_bind_list(topics))
    return _get_main_models(db, "topic", is_in_topics & (col(SpendingRow.bot) == bot))


def _get_main_models(
    db: Session, job_column: str, condition: ColumnElement[bool]
) -> dict[str, str]:
    """Return the model that used the most tokens, for each value of `job_column`."""
    columns = getattr(JobRow, job_column), col(SpendingRow.model)
    tokens = func.sum(SpendingRow.input + SpendingRow.output + SpendingRow.estimated)
    query = select(*columns).join(SpendingRow, col(SpendingRow.job_id) == JobRow.id)
    query = query.where(condition).group_by(*columns).order_by(tokens)
    return {key: model or "" for key, model in db.connection().execute(query)}  # The last wins.


def _bind_list[T](values: Collection[T]) -> BindParameter[list[T]]:
    """Inline `values`, which may exceed the database's limit on parameters."""
    return bindparam(None, list(set(values)), literal_execute=True, expanding=True)
