"""Aggregates of spending, finished cases and review findings. Days are in UTC."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, time
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Date, String, case, cast, select
from sqlmodel import Session, col, func

from app.core.model import Model
from app.domain.cases import CaseStage
from app.store.tables.cases import CaseRow
from app.store.tables.records import RecordRow
from app.store.tables.spending import SpendingRow

# Has the key `repository_id`, or is empty for all repositories.
RepositoryFilter = Mapping[str, int]
REVIEW_RECORD_KIND = "reviews"  # The kind of `ReviewRecord`.


class SpendingTotals(Model):
    sessions: int = 0
    agent_minutes: float = 0
    tokens: int | None = 0  # Uncached input plus output. None if any response reported no usage.
    reported_tokens: int = 0
    estimated_tokens: int = 0  # Charged to budgets for responses with no usage.
    cost: float | None = 0  # None if any token count or price is unknown.
    known_cost: float = 0  # Of the sessions whose tokens and prices are all known.
    unpriced_tokens: int = 0  # Including cached tokens.

    def to_amounts(self) -> SpendingAmounts:
        return SpendingAmounts(
            self.sessions,
            self.agent_minutes * 60,
            self.reported_tokens,
            self.estimated_tokens,
            self.known_cost,
            self.unpriced_tokens,
        )


class SpendingAmounts(NamedTuple):
    """The additive values that determine a SpendingTotals."""

    sessions: int = 0
    seconds: float = 0
    reported: int = 0
    estimated: int = 0
    known_cost: float = 0
    unpriced: int = 0

    def to_totals(self) -> SpendingTotals:
        known_cost = round(self.known_cost, 6)
        return SpendingTotals(
            sessions=self.sessions,
            agent_minutes=round(self.seconds / 60, 1),
            tokens=None if self.estimated else self.reported,
            reported_tokens=self.reported,
            estimated_tokens=self.estimated,
            cost=None if self.estimated or self.unpriced else known_cost,
            known_cost=known_cost,
            unpriced_tokens=self.unpriced,
        )


_BILLABLE_TOKENS = SpendingRow.input + SpendingRow.output + SpendingRow.cached
_AMOUNT_SUMS = (  # In the order of the fields of SpendingAmounts.
    func.sum(SpendingRow.sessions),
    func.sum(SpendingRow.seconds),
    func.sum(SpendingRow.input + SpendingRow.output),
    func.sum(SpendingRow.estimated),
    func.sum(case((col(SpendingRow.estimated) == 0, func.coalesce(SpendingRow.cost, 0)), else_=0)),
    func.sum(case((col(SpendingRow.cost).is_(None), _BILLABLE_TOKENS), else_=0)),
)


def sum_spending(
    db: Session, group_column: str, since: date, scope: RepositoryFilter, limit: int | None = None
) -> dict[Any, SpendingTotals]:
    """Return the totals for each value of `group_column`, highest token count first."""
    group = getattr(SpendingRow, group_column)
    # With two bounds, SQLite uses the index on `day`.
    period = col(SpendingRow.day).between(since, date.max)
    query = select(group, *_AMOUNT_SUMS).filter_by(**scope).where(period).group_by(group)
    tokens = func.sum(SpendingRow.input + SpendingRow.output + SpendingRow.estimated)
    rows = db.connection().execute(query.order_by(tokens.desc()).limit(limit))
    return {key: SpendingAmounts._make(amounts).to_totals() for key, *amounts in rows}


def sum_job_spending(db: Session, job_id: int) -> SpendingTotals:
    query = select(*_AMOUNT_SUMS).filter_by(job_id=job_id).group_by(col(SpendingRow.job_id))
    return SpendingAmounts(*(db.connection().execute(query).first() or ())).to_totals()


def subtract_spending(total: SpendingTotals, parts: Iterable[SpendingTotals]) -> SpendingTotals:
    """Return the remainder of `total` without `parts`. Rounding never makes it negative."""
    columns = zip(total.to_amounts(), *(part.to_amounts() for part in parts), strict=True)
    return SpendingAmounts._make(max(0, first - sum(rest)) for first, *rest in columns).to_totals()


def count_finished_cases(
    db: Session, since: date, scope: RepositoryFilter
) -> Counter[tuple[date, str]]:
    """Count the finished cases by the day on which they ended, and by stage."""
    is_finished = col(CaseRow.stage).in_([stage for stage in CaseStage if stage.is_finished])
    group_columns = func.date(CaseRow.since, type_=Date), col(CaseRow.stage)
    query = (
        select(*group_columns, func.count())
        .select_from(CaseRow)
        .filter_by(**scope)
        .group_by(*group_columns)
    )
    rows = db.connection().execute(
        query.where(is_finished, col(CaseRow.since) >= get_midnight(since))
    )
    return Counter({(day, stage): count for day, stage, count in rows})


class _StoredFinding(msgspec.Struct):
    state: str = "open"


class _StoredReviews(msgspec.Struct):
    findings: tuple[_StoredFinding, ...] = ()


class FindingOutcome(NamedTuple):
    day: date  # When the review record of its pull request last changed.
    topic: str  # Of its pull request.
    state: str


def list_finding_outcomes(
    db: Session, since: date, scope: RepositoryFilter
) -> list[FindingOutcome]:
    """Return one item for each posted finding whose record has changed since `since`."""
    query = select(
        func.date(RecordRow.updated_at, type_=Date),
        col(RecordRow.repository_id),
        col(RecordRow.key),
        cast(RecordRow.value, String),
    ).select_from(RecordRow)
    is_recent = col(RecordRow.updated_at) >= get_midnight(since)
    is_posted = col(RecordRow.key).not_like("shadow %")
    rows = db.connection().execute(
        query.filter_by(kind=REVIEW_RECORD_KIND, **scope).where(is_recent, is_posted)
    )
    decoder = msgspec.json.Decoder(_StoredReviews)  # It skips the other fields, which are large.
    return [
        FindingOutcome(day, f"{repository_id}#{number}", finding.state)
        for day, repository_id, number, text in rows
        for finding in decoder.decode(text).findings
    ]


def get_midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)
