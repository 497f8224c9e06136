"""Queries for the service's metrics. Their cost does not grow with the history."""

import json
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import text
from sqlmodel import Session, col, func, select

from app.core.clock import now
from app.domain.cases import CaseStage
from app.store.queries.dashboard.alerts import AlertQuery
from app.store.queries.records import RecordStore
from app.store.queries.repositories import list_repository_states
from app.store.queries.workers import list_live_workers
from app.store.tables.cases import CaseRow
from app.store.tables.inbox import InboxRow
from app.store.tables.jobs import JobRow
from app.store.tables.records import RecordRow
from app.store.tables.spending import SpendingRow

# Record kinds. Counting rows instead would make a counter decrease when old rows are deleted.
ENDED_JOBS_COUNTER = "tally of ended jobs"
POSTPONEMENTS_COUNTER = "tally of postponements"
ACTIVE_JOB_STATES = ("queued", "waiting", "running")
OPEN_STAGES = [stage.value for stage in CaseStage if not stage.is_finished]


def increment_counter(db: Session, kind: str, *labels: str) -> None:
    key: dict[str, Any] = {
        "repository_id": RecordStore.SERVICE_ID,
        "kind": kind,
        "key": json.dumps(labels),
    }
    row = db.get(RecordRow, key) or RecordRow(**key, value=0)
    assert isinstance(row.value, int)
    db.add(row.sqlmodel_update({"value": row.value + 1}))


def find_oldest_undispatched(db: Session) -> tuple[int, datetime] | None:
    query = (
        select(InboxRow.id, InboxRow.received_at)
        .filter_by(dispatched=False)
        .order_by(col(InboxRow.id))
    )
    return db.exec(query.limit(1)).first()


@dataclass(frozen=True)
class MetricsSnapshot:
    database_bytes: int
    worker_count: int
    request_count: int
    backlog_count: int
    backlog_since: datetime | None
    jobs_by_state: Counter[str]
    jobs_by_outage: Counter[str]
    outage_start_times: dict[str, datetime]
    ended_counts: dict[tuple[str, ...], Any]
    postponed_counts: dict[tuple[str, ...], Any]
    cases_by_stage: Counter[str]
    open_alert_count: int
    spending_today: list[tuple[Any, ...]]  # Tuples of bot, sessions, seconds and tokens.

    @classmethod
    def read(cls, size_query: str, db: Session) -> MetricsSnapshot:
        is_active = col(JobRow.state).in_(ACTIVE_JOB_STATES)
        jobs = db.exec(select(col(JobRow.state), col(JobRow.progress)).where(is_active)).all()
        outages = [
            (progress.outage_since, progress.outage)
            for _, progress in jobs
            if progress.outage_since
        ]
        is_open = col(CaseRow.stage).in_(OPEN_STAGES)
        stages_query = select(CaseRow.stage, func.count()).where(is_open).group_by(CaseRow.stage)
        backlog_query = select(func.count()).select_from(InboxRow).filter_by(dispatched=False)
        alerts = AlertQuery.for_served_repositories(db, list_repository_states(db))
        oldest_request = find_oldest_undispatched(db)
        return cls(
            database_bytes=db.connection().execute(text(size_query)).scalar_one(),
            worker_count=len(list_live_workers(db)),
            request_count=db.exec(select(func.max(InboxRow.id))).one() or 0,
            backlog_count=db.exec(backlog_query).one(),
            backlog_since=oldest_request[1] if oldest_request else None,
            jobs_by_state=Counter(state for state, _ in jobs),
            jobs_by_outage=Counter(outage for _, outage in outages),
            outage_start_times={outage: since for since, outage in sorted(outages, reverse=True)},
            ended_counts=_read_counters(db, ENDED_JOBS_COUNTER),
            postponed_counts=_read_counters(db, POSTPONEMENTS_COUNTER),
            cases_by_stage=Counter(dict(db.exec(stages_query).all())),
            open_alert_count=alerts.count_rows(),
            spending_today=_sum_spending_today(db),
        )


def _sum_spending_today(db: Session) -> list[tuple[Any, ...]]:
    query = select(
        SpendingRow.bot,
        func.sum(SpendingRow.sessions),
        func.sum(SpendingRow.seconds),
        func.sum(SpendingRow.input + SpendingRow.output + SpendingRow.estimated),
    )
    return list(db.exec(query.filter_by(day=now().date()).group_by(SpendingRow.bot)))


def _read_counters(db: Session, kind: str) -> dict[tuple[str, ...], Any]:
    rows = db.exec(select(RecordRow).filter_by(repository_id=RecordStore.SERVICE_ID, kind=kind))
    return {tuple(json.loads(row.key)): row.value for row in rows}
