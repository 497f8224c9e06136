"""Stores jobs and their state transitions."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from datetime import datetime
from functools import cache, partial
from typing import Any

from sqlalchemy import Update, bindparam
from sqlmodel import Session, col, delete, or_, select, update
from sqlmodel.sql.expression import SelectOfScalar

from app.core.clock import now
from app.core.deferral import Deferral
from app.core.model import Model
from app.core.outcome import Outcome
from app.domain.usage import JobCost
from app.store.database import Database
from app.store.queries.metrics import ENDED_JOBS_COUNTER, POSTPONEMENTS_COUNTER, increment_counter
from app.store.queries.opened_pulls import OpenedPull, list_opened_pulls
from app.store.tables.jobs import CheckpointRow, GitObjectRow, JobRow, JobState

PREEMPTION_SIGNAL = "recall"  # Sent when a job that may be running was stopped or preempted.
SELECT_LATEST_JOBS = (
    select(JobRow)
    .filter_by(topic=bindparam("topic"))
    .order_by(col(JobRow.id).desc())
    .limit(bindparam("limit"))
)


class JobStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def insert_job(
        self, job: JobRow, checkpoints: Mapping[str, Model] | None = None
    ) -> JobRow:
        """Store `job` and its initial `checkpoints`, which are given by name.

        Return the stored job, which already exists if its request is replayed after a crash.
        """
        rows = [
            CheckpointRow(
                work=job.work,
                name=name,
                job_id=job.id,
                head="",
                result=result.model_dump(mode="json"),
            )
            for name, result in (checkpoints or {}).items()
        ]

        def insert_rows(db: Session) -> JobRow:
            if stored_job := db.get(JobRow, job.id):
                return stored_job
            for row in rows:
                db.merge(row)
            return db.merge(job)

        return await self._database.run(insert_rows)

    async def get_job(self, job_id: int) -> JobRow:
        return await self._database.run(lambda db: db.get_one(JobRow, job_id))

    async def mark_running(self, job_id: int) -> JobRow:
        def get_changes(job: JobRow) -> dict[str, Any]:
            started_at = job.started_at
            if started_at is None and job.request.is_user_initiated:
                started_at = now()
            return {
                "started_at": started_at,
                "wake_at": None,
                "progress": job.progress.replace(current=""),
            }

        return await self._transition_job(job_id, "running", get_changes)

    async def mark_waiting(self, job_id: int, deferral: Deferral) -> JobRow:
        """Defer the job. A `wake_at` that was set while it ran overrides `deferral.until`."""

        def get_changes(job: JobRow) -> dict[str, Any]:
            progress = job.progress.with_outage(deferral.outage, now())
            return {
                "wake_at": job.wake_at or deferral.until,
                "recalled": False,
                "progress": progress.replace(current=deferral.reason),
            }

        return await self._transition_job(job_id, "waiting", get_changes)

    async def mark_ended(self, job_id: int, outcome: Outcome) -> JobRow:
        return await self._transition_job(
            job_id, "ended", lambda _: {"outcome": outcome, "ended_at": now(), "wake_at": None}
        )

    def lock_job(self, job_id: int) -> AbstractAsyncContextManager[None]:
        """Return the lock that a worker holds for as long as any part of the job runs."""
        return self._database.locks.hold(f"job {job_id}")

    async def cancel_job(self, job_id: int, outcome: Outcome) -> None:
        """End the job with `outcome`, and wait until its agent has exited, on any worker."""
        await self.mark_ended(job_id, outcome)
        self._database.signals.send(PREEMPTION_SIGNAL)
        async with self.lock_job(job_id):
            pass

    async def preempt_job(self, job_id: int) -> None:
        """Interrupt the job. It is enqueued again, and resumes from its last finished stage."""
        await self._database.run(lambda db: db.exec(build_preemption_update([job_id])))
        self._database.signals.send(PREEMPTION_SIGNAL)

    async def list_interrupted_ids(self, job_ids: Collection[int]) -> Sequence[int]:
        """Return those of `job_ids` that have been ended or preempted."""
        query = select(JobRow.id).where(
            col(JobRow.id).in_(job_ids), (col(JobRow.state) == "ended") | JobRow.recalled
        )
        return await self._database.run(lambda db: db.exec(query).all())

    async def schedule_report_retry(self, job_id: int, retry_at: datetime) -> None:
        """Set the job's `wake_at` to `retry_at`, unless it is already due by then."""
        is_due_later = or_(col(JobRow.wake_at).is_(None), col(JobRow.wake_at) > retry_at)
        query = update(JobRow).filter_by(id=job_id).where(is_due_later).values(wake_at=retry_at)
        await self._database.run(lambda db: db.exec(query))

    async def add_cost[T](
        self, job: JobRow, cost: JobCost, record_spending: Callable[[Session], T]
    ) -> T:
        """Add `cost` to `job` in one transaction with `record_spending`, which raises to refuse."""

        def run_transaction(db: Session) -> T:
            result = record_spending(db)
            stored_job = db.get_one(JobRow, job.id)
            stored_job.cost = stored_job.cost + cost
            # Updated here, because the transaction finishes even if its caller is cancelled.
            job.cost = stored_job.cost
            return result

        return await self._database.run(run_transaction)

    async def _transition_job(
        self, job_id: int, state: JobState, get_changes: Callable[[JobRow], dict[str, Any]]
    ) -> JobRow:
        """Move the job to `state`. A job that has ended is final, and is returned unchanged."""

        def run_transaction(db: Session) -> JobRow:
            job = db.get_one(JobRow, job_id)
            if job.state != "ended":
                job.sqlmodel_update({"state": state, **get_changes(job)})
                if job.outcome:
                    increment_counter(
                        db, ENDED_JOBS_COUNTER, job.request.command, job.outcome.verdict
                    )
                elif state == "waiting" and job.progress.outage:
                    increment_counter(db, POSTPONEMENTS_COUNTER, job.progress.outage)
            return job

        return await self._database.run(run_transaction)

    async def update_job(self, job: JobRow, **changes: Any) -> None:
        job.sqlmodel_update(changes)
        await self._database.run(
            lambda db: db.exec(update(JobRow).filter_by(id=job.id).values(**changes))
        )

    async def list_active(self, **filters: str | int) -> Sequence[JobRow]:
        """Return the jobs that have not ended and whose columns match `filters`, oldest first."""
        return await self._database.run(
            lambda db: db.exec(_build_active_jobs_query(*filters), params=filters).all()
        )

    async def sum_earlier_costs(self, job: JobRow) -> JobCost:
        """Return the cost of the earlier attempts whose stages `job` resumes."""
        query = select(col(JobRow.cost)).filter_by(work=job.work).where(col(JobRow.id) < job.id)
        costs = await self._database.run(lambda db: db.exec(query.order_by(col(JobRow.id))).all())
        return sum(costs, JobCost())

    async def delete_work(self, work: str) -> None:
        """Delete every job with the work id `work`, and its checkpoints and git objects."""
        queries = [
            delete(table).filter_by(work=work) for table in (CheckpointRow, GitObjectRow, JobRow)
        ]
        await self._database.run(lambda db: [db.exec(query) for query in queries])

    async def list_opened_pulls(self, repository_id: int) -> list[OpenedPull]:
        return await self._database.run(partial(list_opened_pulls, repository_id))

    async def list_latest(self, topic: str, limit: int) -> Sequence[JobRow]:
        parameters = {"topic": topic, "limit": limit}
        return await self._database.run(
            lambda db: db.exec(SELECT_LATEST_JOBS, params=parameters).all()
        )


@cache
def _build_active_jobs_query(*columns: str) -> SelectOfScalar[JobRow]:
    query = select(JobRow).filter_by(**{name: bindparam(name) for name in columns})
    return query.where(col(JobRow.state) != "ended").order_by(col(JobRow.id))


def build_preemption_update(job_ids: Collection[int]) -> Update:
    is_preemptible = col(JobRow.state).in_(("queued", "running"))
    return update(JobRow).where(col(JobRow.id).in_(job_ids), is_preemptible).values(recalled=True)
