"""Starts and stops jobs, for every kind of request."""

import asyncio
import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from app.core.outcome import Outcome
from app.github.errors import GitHubRefusedError
from app.jobs.context.discussion_loader import fetch_initial_checkpoints
from app.jobs.context.request_context import RequestContext
from app.jobs.execution.job_runner import JobRunner
from app.jobs.execution.restored_jobs import ALREADY_REPORTED_OUTCOME
from app.jobs.execution.status_reporters import StatusCommentReporter
from app.jobs.queue.command_order import CommandOrder
from app.jobs.queue.job_scheduler import JobScheduler
from app.store.queries.jobs import JobStore
from app.store.tables.inbox import InboxRow
from app.store.tables.jobs import JobRow

MAX_SEARCHED_JOBS = 20


class JobController:
    def __init__(self, job_scheduler: JobScheduler, job_store: JobStore, runner: JobRunner) -> None:
        self.job_store = job_store
        self.job_scheduler = job_scheduler
        self._runner = runner

    async def start_job(
        self,
        entry: InboxRow,
        context: RequestContext,
        command_order: CommandOrder,
        *,
        resuming: JobRow | None = None,
        delay: float | None = None,
    ) -> None:
        request = context.request
        checkpoints = {} if resuming else await fetch_initial_checkpoints(context)
        job = await self.job_store.insert_job(
            JobRow(
                id=entry.id,
                key=entry.key,
                work=resuming.work
                if resuming
                else hashlib.sha256(entry.key.encode()).hexdigest()[:16],
                repository_id=request.repository.id,
                topic=request.topic,
                request=request,
                by_auto=context.bot_settings.auto and not request.is_user_initiated,
            ),
            checkpoints,
        )
        # After the insert: a concurrent `stop` either lists this job, or is found here.
        if stop := await command_order.find_newer_stop():
            await self.stop_jobs([job], stop.outcome)
            return
        await self.job_scheduler.enqueue_job(job, delay=delay)
        if (
            reporter := self._runner.create_reporter_unless_silent(context)
        ) and job.is_visible_on_github:
            if context.throttle.command.check_name:
                await self._create_earlier_reports(job)
            await reporter.create_report(job)
        if reporter or request.is_user_initiated:  # A case tracks the jobs that it started.
            await context.request_case_update(f"job {job.id} queued")
        await self._update_previous_attempt(job, context)

    async def _update_previous_attempt(self, job: JobRow, context: RequestContext) -> None:
        """Remove the advice to retry from the status comment of the attempt that `job` repeats."""
        recent_jobs = await self.job_store.list_latest(job.topic, MAX_SEARCHED_JOBS)
        attempts = [other for other in recent_jobs if other.command == job.request.command]
        previous = next((other for other in attempts if other.id < job.id), None)
        if previous is None or previous.outcome in (None, ALREADY_REPORTED_OUTCOME):
            return
        if not (previous.outcome and previous.outcome.verdict.is_resumable):
            return
        writer = context.writer.with_scope(previous.key)
        reporter = self._runner.create_reporter_unless_silent(
            replace(context, request=previous.request, writer=writer)
        )
        if isinstance(reporter, StatusCommentReporter) and await writer.get_result("status"):
            progress = previous.progress.replace(retried_by=job.id)
            await self.job_store.update_job(previous, progress=progress)
            with suppress(GitHubRefusedError):
                await reporter.update_report(previous)

    async def _create_earlier_reports(self, job: JobRow) -> None:
        """Create earlier automatic jobs' check runs first, because GitHub uses the newest run."""
        for earlier_job in await self.job_store.list_active(topic=job.topic):
            if (
                earlier_job.id < job.id
                and earlier_job.is_visible_on_github
                and not earlier_job.request.is_user_initiated
            ):
                await self._runner.create_report(earlier_job)

    async def stop_jobs(self, jobs: Sequence[JobRow], outcome: Outcome) -> None:
        """Stop `jobs` and wait for their reports, so none arrives after a replacement job's."""

        async def stop_job(job: JobRow) -> None:
            await self.job_store.cancel_job(job.id, outcome)
            await self._runner.report_job(await self.job_store.get_job(job.id))

        await asyncio.gather(*map(stop_job, jobs))
