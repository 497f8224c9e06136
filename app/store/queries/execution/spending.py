"""Queries that record agent usage and total it by day."""

from datetime import date
from typing import Any

from sqlalchemy import BigInteger, Date, bindparam, text
from sqlmodel import Session

from app.core.clock import now
from app.domain.limits.budgets import BudgetUsage
from app.domain.usage import JobCost
from app.store.tables.jobs import JobRow
from app.store.tables.spending import SpendingRow

_SELECT_DAILY_USAGE = (
    text(
        """
        SELECT day, sum(input + output + estimated), sum(sessions), sum(seconds) / 60,
            coalesce(sum(cost), 0), sum(cached)
        FROM spending
        WHERE day >= :since AND repository_id = coalesce(:repository, repository_id)
        GROUP BY day
        """
    )
    .bindparams(bindparam("since", type_=Date), bindparam("repository", type_=BigInteger))
    .columns(day=Date)
)


def get_daily_usage(repository_id: int | None, since: date, db: Session) -> dict[date, BudgetUsage]:
    """Return the usage per day of one repository, or of the service if `repository_id` is None."""
    rows = db.connection().execute(
        _SELECT_DAILY_USAGE, {"since": since, "repository": repository_id}
    )
    return {day: BudgetUsage(*amounts) for day, *amounts in rows}


def add_spending(
    db: Session,
    job: JobRow,
    session: int,
    cost: JobCost,
    *,
    bot: str,
    profile: str,
) -> None:
    """Add `cost` to today's row for agent session number `session` of `job`."""
    key: dict[str, Any] = {"job_id": job.id, "session": session, "day": now().date()}
    row = db.get(SpendingRow, key)
    if row is None:
        row = SpendingRow(**key, repository_id=job.repository_id, bot=bot, profile=profile)
    amounts = {"sessions": cost.sessions, "seconds": cost.agent_seconds, **dict(cost.usage)}
    row.sqlmodel_update(
        {name: max(getattr(row, name) + amount, 0) for name, amount in amounts.items()}
    )
    if cost.money is not None:
        row.cost = (row.cost or 0) + cost.money
    if cost.model:
        row.model = cost.model
        row.effort = cost.effort
    db.add(row)
    db.flush()
