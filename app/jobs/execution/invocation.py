"""The argument of a command's handler, which runs without an agent or a worktree."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from app.core.clock import now
from app.core.deferral import Deferral
from app.core.errors import JanitorError
from app.core.outcome import Outcome, Verdict
from app.core.requests import USER_ORIGINS, JobRequest, Subject
from app.github.errors import GitHubRefusedError
from app.github.reads.merging import PullDetails, fetch_pull_details
from app.github.reads.repository import RepositoryApi
from app.github.writes.posts import AddEyesReaction
from app.jobs.alerts.job_alerts import resolve_retried_job_alerts
from app.jobs.context.request_context import RequestContext, RequestContextFactory
from app.jobs.execution.backlog import BacklogFilter
from app.jobs.execution.job_controller import JobController
from app.jobs.execution.status_reporters import build_reply
from app.jobs.queue.command_order import CommandOrder
from app.jobs.retention.policy import WORK_RETENTION
from app.store.queries.cases import TimelineEvent
from app.store.queries.opened_pulls import OpenedPull
from app.store.tables.inbox import InboxRow
from app.store.tables.jobs import JobRow

MAX_RECENT_JOBS = 20
REPLY_WRITE_NAME = "reply"
TAKEN_OVER_OUTCOME = Outcome(
    verdict=Verdict.SUPERSEDED,
    headline="A writer requested the same work, so it continues as that writer's job.",
    costs_attempt=False,
)


class PullRequestCache:
    """Fetches a pull request once for all subscribers of an event. Changes send new events."""

    def __init__(self) -> None:
        self._pull: PullDetails | None = None

    async def get_pull(self, github: RepositoryApi, number: int) -> PullDetails:
        if self._pull is None:
            self._pull = await fetch_pull_details(github, number)
        return self._pull


class Invocation:
    """One call of a handler: its request context, and operations on the subject's jobs."""

    def __init__(
        self,
        context: RequestContext,
        entry: InboxRow,
        pull_cache: PullRequestCache,
        context_factory: RequestContextFactory,
        job_controller: JobController,
    ) -> None:
        self.context = context
        self.request = context.request
        self.backlog = BacklogFilter(context)
        self.command_order = CommandOrder(context.records, context.request)
        self._entry = entry
        self._pull_cache = pull_cache
        self._context_factory = context_factory
        self._job_controller = job_controller

    @property
    def subject(self) -> Subject:
        assert self.request.subject, f"The request for `{self.request.command}` has no subject."
        return self.request.subject

    @property
    def target_branch(self) -> str:
        return self.context.settings.branch or self.context.github.repository.default_branch

    async def get_pull(self) -> PullDetails:
        """Return the subject pull request, as fetched after the event that caused this request."""
        return await self._pull_cache.get_pull(self.context.github, self.subject.number)

    async def acknowledge_post(self) -> None:
        """React with 👀 to the request's post. It may be deleted or locked by now."""
        if post := self.request.post:
            with suppress(GitHubRefusedError):
                reaction = AddEyesReaction(number=self.subject.number, post=post)
                await self.context.writer.send("eyes", reaction)

    async def reply(self, body: str, *, deduplication_key: str | None = None) -> None:
        """Reply where the command was given, at most once per `deduplication_key` and subject."""
        if self.request.origin == "dashboard":
            event = TimelineEvent(who=self.context.bot.key, what="answered", why=body)
            await self.context.timeline.log_event("reply", event)
            return
        writer = self.context.writer
        if deduplication_key:
            writer = writer.with_scope(f"#{self.subject.number}")
        write = build_reply(self.subject.number, self.request.post, body)
        await writer.send(deduplication_key or REPLY_WRITE_NAME, write)

    async def defer_if_throttled(self, bot: str | None = None) -> Deferral | None:
        """Return why `bot` may not act automatically now. The request then runs again later."""
        if await self.context.throttle.get_deferral(bot):
            return await self.defer_request(bot)
        return None

    async def defer_request(self, bot: str | None = None) -> Deferral | None:
        """Resubmit this request once `bot` is no longer throttled."""
        scheduler = self._job_controller.job_scheduler
        # It is stored before the check, so that a concurrent `resume` finds it.
        await scheduler.defer_request(self.request, None)
        deferral = await self.context.throttle.get_deferral(bot)
        if deferral is None:
            await scheduler.defer_request(self.request, now())
        elif deferral.until:
            await scheduler.defer_request(self.request, deferral.until)
        return deferral

    def get_quiet_hours_deferral(self) -> Deferral | None:
        return self.context.throttle.quiet_hours.get_deferral(now())

    async def enqueue_job(self) -> None:
        """Start a job for this request, unless an identical one is active. The default handler."""
        key = _get_deduplication_key(self.request)
        active_jobs = await self.list_active_jobs()
        duplicate = next(
            (job for job in active_jobs if _get_deduplication_key(job.request) == key), None
        )
        if duplicate is None:
            await self.start_job(self.request)
        elif self.request.is_user_initiated and duplicate.may_be_throttled:
            await self._take_over_job(duplicate, self.context)
        else:
            await self.record_repeated_request(duplicate)
            if self.request.post:
                await self.reply(
                    f"That `{self.request.command}` is already in progress.",
                    deduplication_key=f"twin of {duplicate.key}",
                )

    async def record_repeated_request(self, job: JobRow) -> None:
        """Record that this command requests the active `job` again, so an older `stop` skips it."""
        if self.request.origin in USER_ORIGINS and not self.command_order.is_before_job(job):
            request = job.request.replace(started_by=self.request.stamp)
            await self._job_controller.job_store.update_job(job, request=request)

    async def start_job(self, request: JobRequest, *, delay: float | None = None) -> None:
        """Start a job for `request`, the handler's version of this one. `delay` holds no worker."""
        # A stopped automatic request still becomes a job, which ends at once, so that its case can
        # see it and retry.
        if self.request.origin not in USER_ORIGINS or not await self.reject_if_stopped():
            await self._submit_job(self.context.with_request(request), delay=delay)

    async def retry_job(self, job: JobRow, request: JobRequest, *, resume: bool) -> None:
        """Start a job for `request`. With `resume`, it skips the stages that `job` finished."""
        if await self.reject_if_stopped():
            return
        request = request.replace(
            refusal=None,
            inherits_user_initiated=self.request.is_user_initiated,
            installation_id=self.request.installation_id,
            repository=self.request.repository,
        )
        context = await self._context_factory.create_context(
            request, self._entry.key, as_of=self._entry.received_at.timestamp()
        )
        await resolve_retried_job_alerts(self.context.alert_sender, job)
        if job.ended_at is None:
            await self._take_over_job(job, context)
        else:
            has_checkpoints = job.ended_at > now() - WORK_RETENTION
            await self._submit_job(context, resuming=job if resume and has_checkpoints else None)

    async def list_active_jobs(self, number: int | None = None) -> list[JobRow]:
        """List other requests' active jobs on the subject, or on issue or pull request `number`."""
        topic = self.request.get_topic(number or self.request.number)
        jobs = await self._job_controller.job_store.list_active(topic=topic)
        return [job for job in jobs if job.id != self._entry.id]

    async def list_recent_jobs(self, number: int | None = None) -> list[JobRow]:
        """Like `list_active_jobs`, but including ended jobs, and newest first."""
        topic = self.request.get_topic(number or self.request.number)
        jobs = await self._job_controller.job_store.list_latest(topic, MAX_RECENT_JOBS)
        return [job for job in jobs if job.id != self._entry.id]

    async def list_opened_pulls(self) -> list[OpenedPull]:
        return await self._job_controller.job_store.list_opened_pulls(self.request.repository.id)

    async def reject_if_stopped(self) -> bool:
        """If a newer `stop` or `decline` covers this command, post a rejection and return True."""
        try:
            await self.command_order.require_not_stopped()
        except JanitorError as error:
            await self.reply(str(error))
            return True
        return False

    async def stop_jobs(self, jobs: Sequence[JobRow], outcome: Outcome) -> None:
        await self._job_controller.stop_jobs(jobs, outcome)

    async def wake_waiting_jobs(self) -> None:
        await self._job_controller.job_scheduler.wake_waiting_work(
            repository_id=self.request.repository.id
        )

    async def preempt_automatic_jobs(self, bots: Collection[str]) -> None:
        """Make the running automatic jobs of `bots` recheck their limits. Checkpoints are kept."""
        job_store = self._job_controller.job_store
        for job in await job_store.list_active(
            repository_id=self.request.repository.id, state="running"
        ):
            if job.request.is_user_initiated:
                continue
            if self.context.registry.get_bot_for_command(job.request.command).key in bots:
                await job_store.preempt_job(job.id)

    async def check_proposed_settings(self) -> str | None:
        """Return the path of the pull request's changed settings file. Raises SettingsError."""
        return await self._context_factory.validate_proposed_settings(self.context, self.subject)

    async def _take_over_job(self, job: JobRow, context: RequestContext) -> None:
        """Replace the automatic `job` with a user-initiated one, which is not throttled."""
        if not await self.reject_if_stopped():
            await self.stop_jobs([job], TAKEN_OVER_OUTCOME)
            await self._submit_job(context, resuming=job)

    async def _submit_job(
        self, context: RequestContext, *, resuming: JobRow | None = None, delay: float | None = None
    ) -> None:
        context = context.with_request(context.request.replace(started_by=self.request.stamp))
        await self._job_controller.start_job(
            self._entry, context, self.command_order, resuming=resuming, delay=delay
        )


def _get_deduplication_key(request: JobRequest) -> object:
    head_sha = request.subject.head_sha if request.subject else None
    return request.command, request.text, request.options, head_sha
