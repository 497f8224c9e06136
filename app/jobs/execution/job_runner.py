"""Handles the job queues: runs one job to its outcome, or defers it."""

import asyncio
import time
from contextlib import AsyncExitStack, suppress
from datetime import datetime, timedelta
from typing import ClassVar
from weakref import WeakSet

import structlog

from app.agents.session import FailureKind, UsageLimitError
from app.core.bot import BotRegistry
from app.core.clock import now
from app.core.deferral import (
    Deferral,
    JobDeferredError,
    create_outage_deferral,
    format_utc_time,
    get_retry_delay,
)
from app.core.errors import JanitorError, OutageError
from app.core.outcome import Outcome, Verdict
from app.core.record import Record
from app.github.errors import GitHubRefusedError, GitHubUnavailableError
from app.jobs.alerts.job_alerts import sync_job_alerts
from app.jobs.context.request_context import RequestContext, RequestContextFactory
from app.jobs.delivery.github_job import GitHubJob
from app.jobs.execution.restored_jobs import ALREADY_REPORTED_OUTCOME, find_lost_outcome
from app.jobs.execution.status_messages import VERDICT_LABELS, format_next_step
from app.jobs.execution.status_reporters import StatusReporter, create_reporter
from app.jobs.execution.transcript_recorder import TranscriptRecorder
from app.jobs.job import create_failure_outcome
from app.jobs.limits.budget_enforcer import BudgetEnforcer
from app.jobs.limits.throttle import OpenPullRequestLimiter
from app.jobs.queue.job_scheduler import JobScheduler
from app.jobs.queue.worker_slots import WorkerSlots
from app.jobs.stages.progress_tracker import ProgressTracker
from app.jobs.stages.resources import JobResourceFactory
from app.settings.layers import SettingsResolver
from app.settings.sections.agents import AgentProfile
from app.store.database import Database
from app.store.queries.cases import TimelineEvent
from app.store.queries.jobs import PREEMPTION_SIGNAL, JobStore
from app.store.queries.records import RecordStore
from app.store.queries.timeline import RequestTimeline
from app.store.tables.jobs import JobRow
from app.system import disk_space
from app.system.logging import get_log_context
from app.text.markdown import format_code

MAX_SETTINGS_AGE_SECONDS = 2  # Lets a job reuse the settings that its request has just read.
PROGRESS_DEBOUNCE_SECONDS = 1  # Stage changes within this time share one edit of the report.
PAST_RESET_RETRY_DELAY = timedelta(seconds=30)  # For a usage limit whose reset time has passed.
INVALID_SETTINGS_RETRY_DELAY = timedelta(minutes=10)  # A push wakes the job sooner.
UNKNOWN_RESET_RETRY_DELAY = timedelta(minutes=30)
PREEMPTED_REASON = "It was preempted, and will resume from its last finished stage."
DISK_FULL_NOTE = "The disk filled up while this ran, so a stage was done again."

log = structlog.get_logger()


class ProfileUsageLimit(Record):
    """An agent profile whose provider has reported that its usage limit is reached."""

    KIND: ClassVar[str] = "parked profile"

    until: datetime
    is_out_of_credit: bool = False

    def get_deferral(self, profile: str) -> Deferral | None:
        if self.until <= now():
            return None
        reset_time = format_utc_time(self.until)
        reason = f"The agent profile `{profile}` is at its usage limit until {reset_time}."
        if self.is_out_of_credit:
            reason = (
                f"The agent profile `{profile}` is out of credit. "
                f"Add credit in the provider's console; the job tries again at {reset_time}."
            )
        return Deferral(reason=reason, until=self.until)


class JobRunner:
    def __init__(
        self,
        registry: BotRegistry,
        settings: SettingsResolver,
        database: Database,
        context_factory: RequestContextFactory,
        resource_factory: JobResourceFactory,
        job_scheduler: JobScheduler,
        worker_slots: WorkerSlots,
    ) -> None:
        self._registry = registry
        self._settings = settings
        self._database = database
        self._job_store = JobStore(database)
        self._records = RecordStore(database, RecordStore.SERVICE_ID)
        self._context_factory = context_factory
        self._resource_factory = resource_factory
        self._job_scheduler = job_scheduler
        self._worker_slots = worker_slots
        self._pull_limiter = OpenPullRequestLimiter(database.locks, job_scheduler)
        self._job_tasks: dict[int, asyncio.Task[None]] = {}
        # A second cancellation would interrupt a task's cleanup.
        self._cancelled_tasks: WeakSet[asyncio.Task[None]] = WeakSet()

    async def run_job(self, job_id: int) -> None:
        """Run the job. JobScheduler enqueues it again if it waits or its report is postponed."""
        with structlog.contextvars.bound_contextvars(job=job_id):
            task = asyncio.create_task(self._run_with_slot(job_id))
            self._job_tasks[job_id] = task
            try:
                await asyncio.wait([task])
            finally:  # At shutdown the job's row is unchanged, so it resumes at the next start.
                self._cancel_task_once(task)
                await asyncio.wait([task])
                del self._job_tasks[job_id]
            if task.cancelled():  # It was preempted or stopped. A stopped job remains ended.
                await self._job_store.mark_waiting(
                    job_id, Deferral(reason=PREEMPTED_REASON, until=now())
                )
            else:
                task.result()
            job = await self._job_store.get_job(job_id)
            await self.report_job(job)
            if not job.outcome:
                await self._job_scheduler.enqueue_due_work_and_reset_timer()

    async def watch_preemptions(self) -> None:
        """Cancel the task of each job that is stopped or preempted. Never ends."""
        async for _ in self._database.signals.watch(PREEMPTION_SIGNAL):
            if job_tasks := dict(self._job_tasks):
                for job_id in await self._job_store.list_interrupted_ids(job_tasks):
                    self._cancel_task_once(job_tasks[job_id])

    def _cancel_task_once(self, task: asyncio.Task[None]) -> None:
        if task not in self._cancelled_tasks:
            self._cancelled_tasks.add(task)
            task.cancel()

    async def report_job(self, job: JobRow) -> None:
        """Publish the job's state to GitHub and the bots, or retry later if GitHub is down."""
        with structlog.contextvars.bound_contextvars(
            job=job.id, **get_log_context(job.key, job.request)
        ):
            try:
                await self._publish_report(job)
            except GitHubUnavailableError:
                due_since = job.ended_at or job.progress.outage_since or job.created_at
                await self._job_store.schedule_report_retry(
                    job.id, now() + get_retry_delay(now() - due_since)
                )
                await self._job_scheduler.enqueue_due_work_and_reset_timer()
            except JanitorError as error:
                log.warning("could not report the outcome", cause=error.cause)

    async def _publish_report(self, job: JobRow) -> None:
        if job.outcome and job.is_visible_on_github:
            bot = self._registry.get_bot_for_command(job.request.command).key
            verdict_label = VERDICT_LABELS[job.outcome.verdict]
            event = TimelineEvent(
                who=bot,
                what=verdict_label,
                why=f"{format_code(job.request.command)}: {job.outcome.headline}",
            )
            await RequestTimeline(self._database, job.request, job.key).log_event("ended", event)
        context = await self._create_report_context(job)
        try:
            needs_report = job.is_visible_on_github and job.outcome != ALREADY_REPORTED_OUTCOME
            if needs_report and (reporter := self.create_reporter_unless_silent(context)):
                await reporter.update_report(job)
        finally:
            await _publish_job_state(job, context)

    async def create_report(self, job: JobRow) -> None:
        if reporter := self.create_reporter_unless_silent(await self._create_report_context(job)):
            await reporter.create_report(job)

    async def _create_report_context(self, job: JobRow) -> RequestContext:
        return await self._context_factory.create_context(
            job.request, job.key, as_of=job.created_at.timestamp() - MAX_SETTINGS_AGE_SECONDS
        )

    def create_reporter_unless_silent(self, context: RequestContext) -> StatusReporter | None:
        request = context.request
        if request.subject is None or self._registry.commands[request.command].silent:
            return None
        options = self._settings.resolve_options(request.command, context.settings, request.options)
        return create_reporter(
            context.writer, self._registry.commands[request.command], request.subject, options
        )

    async def _run_with_slot(self, job_id: int) -> None:
        async with self._job_store.lock_job(job_id):
            job = await self._job_store.get_job(job_id)
            # The binding lasts for as long as this task.
            structlog.contextvars.bind_contextvars(**get_log_context(job.key, job.request))
            if job.outcome is not None:
                return
            async with AsyncExitStack() as stack:
                if self._registry.commands[job.request.command].needs_agent:
                    slot_request = self._job_scheduler.build_slot_request(job)
                    await stack.enter_async_context(self._worker_slots.acquire_slot(slot_request))
                running_job = await self._job_store.mark_running(job_id)
                await self._run_and_store_result(
                    running_job, was_deferred=bool(job.progress.current)
                )

    async def _run_and_store_result(self, job: JobRow, *, was_deferred: bool) -> None:
        if job.outcome:
            return
        result = await self._get_result(job, was_deferred=was_deferred)
        if isinstance(result, Deferral):
            log.info("job waits", reason=result.reason)
            await self._job_store.mark_waiting(job.id, result)
        else:
            log.info("job ended", verdict=result.verdict.value, headline=result.headline)
            await self._job_store.mark_ended(job.id, result)

    async def _get_result(self, job: JobRow, *, was_deferred: bool) -> Outcome | Deferral:
        try:
            return await self._attempt_job(job, was_deferred=was_deferred)
        except JobDeferredError as error:
            return error.deferral
        except OutageError as outage:
            return await self._handle_outage(outage, job)
        except JanitorError as error:
            return create_failure_outcome(error)
        except Exception:
            log.exception("job crashed")
            return Outcome(
                verdict=Verdict.FAILED,
                headline="Janitor had an internal error.",
                next_step=f"The operator can find it in the log, under job {job.id}.",
            )

    async def _handle_outage(self, outage: OutageError, job: JobRow) -> Outcome | Deferral:
        """Defer `job`, or fail it if it has filled the disk twice.

        If the disk has free space again after the job's cleanup, the job itself may have filled it.
        """
        if (
            isinstance(outage, disk_space.DiskFullError)
            and disk_space.get_free_bytes(self._resource_factory.directory)
            >= disk_space.MIN_FREE_BYTES
        ):
            if DISK_FULL_NOTE in job.progress.notes:
                return Outcome(
                    verdict=Verdict.FAILED,
                    headline="The job needs more space than Janitor's disk has.",
                    next_step="The operator can free disk space.",
                    costs_attempt=False,
                )
            notes = (*job.progress.notes, DISK_FULL_NOTE)
            await self._job_store.update_job(job, progress=job.progress.replace(notes=notes))
        outage_since = job.progress.with_outage(outage.dependency, now()).outage_since
        return create_outage_deferral(outage, outage_since or now(), now())

    async def _attempt_job(self, job: JobRow, *, was_deferred: bool) -> Outcome:
        context = await self._context_factory.create_context(
            job.request, job.key, as_of=time.time() - MAX_SETTINGS_AGE_SECONDS
        )
        if outcome := await find_lost_outcome(
            job, context.writer, self.create_reporter_unless_silent(context)
        ):
            return outcome
        if settings_error := context.settings_error:
            reason = f"{settings_error}\n\nThe job starts when the default branch has a valid file."
            raise JobDeferredError(
                Deferral(reason=reason, until=now() + INVALID_SETTINGS_RETRY_DELAY)
            )
        if job.by_auto and not (job.started_at or context.bot_settings.auto):
            cause = f"`{context.bot.key}.auto` was disabled before this started."
            return Outcome(verdict=Verdict.SUPERSEDED, headline=cause, costs_attempt=False)
        profile_name = context.bot_settings.agent or context.settings.agent
        profile = self._settings.service.get_profile(profile_name)
        budget_enforcer = BudgetEnforcer(
            job,
            context.bot.key,
            profile_name,
            repository_budget=context.settings.budget.repository,
            service_budget=self._settings.service.service_budget,
        )
        agent = profile if self._registry.commands[job.request.command].needs_agent else None
        deferral = await context.throttle.get_deferral()
        if deferral is None and agent:
            deferral = await self._check_budgets(budget_enforcer)
        if deferral:
            raise JobDeferredError(deferral)
        disk_space.require_free_space(self._resource_factory.directory)
        async with self._pull_limiter.reserve_slot(context.throttle, context.github, job.work):
            log.info("job started")
            event = TimelineEvent(
                who=context.bot.key, what="started", why=format_code(job.request.command)
            )
            await context.timeline.log_event("started", event)
            if job.started_at is None:
                await self._job_store.update_job(job, started_at=now())
                # A locked issue accepts no comment, but the job still runs.
                with suppress(GitHubRefusedError):
                    await asyncio.shield(self.create_report(job))
            if was_deferred:
                await context.request_case_update(f"job {job.id} goes on {now().isoformat()}")
            try:
                return await self._run_bot(job, context, agent, budget_enforcer)
            except UsageLimitError as error:
                usage_limit = ProfileUsageLimit(
                    until=error.resets_at or now() + UNKNOWN_RESET_RETRY_DELAY,
                    is_out_of_credit=error.kind is FailureKind.OUT_OF_CREDIT,
                )
                await self._records.put(usage_limit, profile_name)
                short_deferral = Deferral(reason=error.cause, until=now() + PAST_RESET_RETRY_DELAY)
                raise JobDeferredError(
                    usage_limit.get_deferral(profile_name) or short_deferral
                ) from error

    async def _check_budgets(self, budget_enforcer: BudgetEnforcer) -> Deferral | None:
        """Check the usage limit and, for a new job, the budgets. Others are checked per turn."""
        usage_limit = await self._records.get(ProfileUsageLimit, budget_enforcer.profile)
        if usage_limit and (deferral := usage_limit.get_deferral(budget_enforcer.profile)):
            return deferral
        if budget_enforcer.job.started_at:
            return None
        return await self._database.run(
            lambda db: budget_enforcer.get_deferral(db, new_session=True)
        )

    async def _run_bot(
        self,
        job: JobRow,
        context: RequestContext,
        agent: AgentProfile | None,
        budget_enforcer: BudgetEnforcer,
    ) -> Outcome:
        command = self._registry.commands[job.request.command]
        assert command.run, "only commands with `run` are queued"
        progress_event = asyncio.Event()
        progress_event.set()
        transcript = TranscriptRecorder(
            self._database, job, self._resource_factory.sanitizer.redact
        )

        def on_progress() -> None:
            progress_event.set()
            transcript.request_flush()

        tracker = ProgressTracker(
            self._job_store,
            job,
            context.settings.budget.job,
            on_progress,
            budget_enforcer,
        )
        tracker.earlier_cost = await self._job_store.sum_earlier_costs(job)
        progress_task = asyncio.create_task(self._report_progress(job, context, progress_event))
        try:
            async with (
                disk_space.detect_full_disk(self._resource_factory.directory, trust_success=True),
                transcript.record_in_background(),
                self._resource_factory.open_resources(
                    tracker,
                    context.settings,
                    context.bot_settings,
                    agent,
                    transcript.record_activity,
                    default_effort=context.bot.effort,
                    mounts_repository=command.mounts_repository,
                    is_agent_optional=command.is_agent_optional,
                ) as resources,
            ):
                transcript.job = GitHubJob(resources, context)
                return await transcript.job.run_bot(
                    command.run, OutageError, UsageLimitError, JobDeferredError
                )
        finally:
            progress_task.cancel()

    async def _report_progress(
        self, job: JobRow, context: RequestContext, progress_event: asyncio.Event
    ) -> None:
        async def update_report(reporter: StatusReporter) -> None:
            with suppress(JanitorError):  # Progress updates are best effort.
                await reporter.update_report(job)

        while reporter := self.create_reporter_unless_silent(context):
            await progress_event.wait()
            await asyncio.sleep(PROGRESS_DEBOUNCE_SECONDS)
            progress_event.clear()
            # A cancelled edit could still reach GitHub after the final report.
            await asyncio.shield(update_report(reporter))
            await asyncio.sleep(reporter.update_interval_seconds)


async def _publish_job_state(job: JobRow, context: RequestContext) -> None:
    if job.state == "waiting":
        await context.request_case_update(
            f"job {job.id} waits after {job.cost.turns} turns: {job.progress.current[:200]}"
        )
    if job.outcome is None:
        return
    command = context.registry.commands[job.request.command]
    next_step = format_next_step(job.outcome)
    await sync_job_alerts(context.alert_sender, job, command, job.outcome, next_step)
    await context.publish_event(
        f"job {job.id} ended", "job", job.request.subject, job.request.command
    )
