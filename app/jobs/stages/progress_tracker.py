"""Records a running job's progress and cost, and enforces its budgets."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from sqlmodel import Session

from app.agents.session import ModelConfigurationError, UsageLimitError
from app.core.clock import now
from app.core.deferral import Deferral, JobDeferredError
from app.core.errors import BudgetExceededError, OutageError
from app.domain.limits.budgets import BudgetUsage, JobLimits, find_reached_limit
from app.domain.usage import JobCost
from app.jobs.limits.budget_enforcer import BudgetEnforcer
from app.store.queries.jobs import JobStore
from app.store.tables.jobs import JobRow

JOB_BUDGET_REMEDY = (
    "A retry resumes from the last finished stage with a new budget; "
    "the operator can raise `budget.job`."
)


class ProgressTracker:
    def __init__(
        self,
        job_store: JobStore,
        job: JobRow,
        limits: JobLimits,
        on_progress: Callable[[], None],
        budget_enforcer: BudgetEnforcer | None = None,
    ) -> None:
        """A local run has no `budget_enforcer`, so only `limits` apply to it."""
        self.job = job
        self.earlier_cost = JobCost()  # Of the attempts that `job` resumes. No limit counts it.
        self._job_store = job_store
        self._limits = limits
        self._on_progress = on_progress
        self._budget_enforcer = budget_enforcer
        self._deferral: Deferral | None = None  # From the latest recorded spending.
        self._session_numbers: dict[object, int] = {}
        self._current_session_number = 0
        # For each session with a running turn, the monotonic time up to which it is charged.
        self._charged_until: dict[object, float] = {}
        self._response_count = 0

    async def begin_stage(self, stage: str) -> None:
        await self._update_progress(current=stage)

    async def finish_stage(self, stage: str) -> None:
        if stage not in self.job.progress.finished:
            self.job.progress = self.job.progress.with_outage("", now())
            await self._update_progress(finished=(*self.job.progress.finished, stage), current="")

    async def report_outage(self, outage: OutageError) -> None:
        """Record that the job waits for `outage` to end, in the middle of its current stage."""
        self.job.progress = self.job.progress.with_outage(outage.dependency, now())
        await self.add_note(
            f"{outage.cause} `{self.job.progress.current}` resumes "
            "automatically, and keeps its progress."
        )

    async def add_note(self, text: str) -> None:
        if text not in self.job.progress.notes:
            await self._update_progress(notes=(*self.job.progress.notes, text))

    def check_budget_remaining(self, *, new_session: bool = False) -> None:
        """Raise if the job has reached one of its own limits, or a shared budget defers it."""
        cost = self.job.cost
        usage = BudgetUsage(
            tokens=cost.usage.tokens,
            sessions=cost.sessions,
            minutes=cost.agent_seconds / 60,
            cost=cost.money or 0,
            cached_tokens=cost.usage.cached,
        )
        if limit := find_reached_limit(self._limits, usage, new_session=new_session):
            raise BudgetExceededError(f"The job reached its limit of {limit}.", JOB_BUDGET_REMEDY)
        if self._deferral and self._deferral.until and self._deferral.until > now():
            raise JobDeferredError(self._deferral)

    async def add_response_cost(self, cost: JobCost) -> None:
        """Charge `cost` to the job, with the elapsed time if the model responded."""
        seconds = 0.0
        if cost.usage.input or cost.usage.output:
            self._response_count += 1
            seconds = self._collect_elapsed_seconds()
        await self._charge_cost(cost.replace(agent_seconds=seconds))

    @asynccontextmanager
    async def track_turn(self, session: object) -> AsyncIterator[None]:
        """Count one agent turn of `session`, and cancel it at the job's time limit.

        Tests, setup and model outages do not count toward that limit. A turn that ends in an
        outage, a usage limit or a configuration error before the model's first response is
        refunded.
        """
        is_new_session = session not in self._session_numbers
        self.check_budget_remaining(new_session=is_new_session)
        if is_new_session:
            last_number = max([self.job.cost.sessions, *self._session_numbers.values()])
            self._session_numbers[session] = last_number + 1
        self._current_session_number = self._session_numbers[session]
        new_session_count = 1 if is_new_session else 0
        await self._charge_cost(JobCost(turns=1, sessions=new_session_count))

        self._charged_until[session] = time.monotonic()
        initial_response_count = self._response_count
        outage_cost = None
        deadline = asyncio.timeout(self._limits.minutes * 60 - self.job.cost.agent_seconds)
        try:
            async with deadline:
                yield
        except TimeoutError as error:
            if not deadline.expired():
                raise
            cause = f"The job reached its limit of {self._limits.minutes:g} minutes."
            raise BudgetExceededError(cause, JOB_BUDGET_REMEDY) from error
        except OutageError, ModelConfigurationError, UsageLimitError:
            if self._response_count == initial_response_count:
                outage_cost = JobCost(turns=-1, sessions=-new_session_count)
            else:
                outage_cost = JobCost()
            raise
        finally:
            seconds = self._collect_elapsed_seconds()
            del self._charged_until[session]
            await self._charge_cost(outage_cost or JobCost(agent_seconds=seconds))

    def _collect_elapsed_seconds(self) -> float:
        """Return the uncharged time of all running turns, and mark it as charged."""
        timestamp = time.monotonic()
        seconds = sum(timestamp - since for since in self._charged_until.values())
        self._charged_until = dict.fromkeys(self._charged_until, timestamp)
        return seconds

    async def _update_progress(self, **changes: Any) -> None:
        progress = self.job.progress.model_copy(update=changes)
        await self._job_store.update_job(self.job, progress=progress)
        self._on_progress()

    async def _charge_cost(self, cost: JobCost) -> None:
        session_number = self._current_session_number

        def record_spending(db: Session) -> Deferral | None:
            if self._budget_enforcer is None:
                return None
            return self._budget_enforcer.record_spending(db, session_number, cost)

        self._deferral = await self._job_store.add_cost(self.job, cost, record_spending)
