"""Records a job's spending, and enforces the repository's and the service's budgets."""

from dataclasses import dataclass
from datetime import date

from sqlmodel import Session

from app.core.clock import now
from app.core.deferral import Deferral, JobDeferredError
from app.domain.limits.budgets import (
    PeriodLimits,
    get_period_bounds,
    iter_budget_deferrals,
)
from app.domain.usage import JobCost
from app.store.queries.execution.spending import add_spending, get_daily_usage
from app.store.tables.jobs import JobRow


@dataclass(frozen=True)
class BudgetEnforcer:
    """Its methods run in the caller's transaction, so two jobs cannot take the last session."""

    job: JobRow
    bot: str
    profile: str
    repository_budget: PeriodLimits
    service_budget: PeriodLimits

    def get_deferral(self, db: Session, *, new_session: bool) -> Deferral | None:
        """Return the deferral of the exhausted budget that resets last, or None if none is."""
        today = now().date()
        scopes = (
            ("This repository's", self.repository_budget, self.job.repository_id),
            ("The service's", self.service_budget, None),
        )
        deferrals: list[Deferral] = []
        for scope_name, limits, repository_id in scopes:
            daily_usage = get_daily_usage(
                repository_id, _get_earliest_period_start(limits, today), db
            )
            deferrals += iter_budget_deferrals(
                scope_name,
                limits,
                daily_usage,
                today,
                user_initiated=self.job.request.is_user_initiated,
                new_session=new_session,
            )
        return max(deferrals, key=lambda deferral: deferral.until or now(), default=None)

    def record_spending(self, db: Session, session: int, cost: JobCost) -> Deferral | None:
        """Record `cost`, and return the deferral that now forbids another model request, if any.

        If `cost` begins a turn that a budget forbids, raise JobDeferredError and record nothing.
        """
        if cost.turns > 0 and (deferral := self.get_deferral(db, new_session=bool(cost.sessions))):
            raise JobDeferredError(deferral)
        add_spending(db, self.job, session, cost, bot=self.bot, profile=self.profile)
        return None if cost.turns else self.get_deferral(db, new_session=False)


def _get_earliest_period_start(limits: PeriodLimits, today: date) -> date:
    start_dates = (
        get_period_bounds(period, today)[0] for period, _ in limits.iter_limited_periods()
    )
    return min(start_dates, default=today)
