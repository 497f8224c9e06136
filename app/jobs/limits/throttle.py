"""Limits automatic work: pauses, quiet hours, flood protection and `max_open_prs`."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from uuid import uuid4

from app.core.bot import Command
from app.core.clock import now
from app.core.deferral import Deferral, JobDeferredError
from app.core.requests import JobRequest
from app.domain.limits.throttling import (
    AutomaticPulls,
    BotPauses,
    PullLimitMarker,
    format_flood_reason,
)
from app.domain.records.issue_report import FILE_REPORT_COMMAND
from app.domain.states.bots import get_pause_reason
from app.github.errors import GitHubNotFoundError
from app.github.reads.repository import RepositoryApi
from app.jobs.alerts.alerts import AlertSender
from app.jobs.queue.job_scheduler import JobScheduler
from app.jobs.queue.schedules import SCHEDULE_OPTION
from app.settings.sections.quiet_hours import QuietHours
from app.settings.sections.repository import RepositorySettings
from app.store.locks import NamedLocks
from app.store.queries.records import RecordStore

FLOOD_ALERT_PREFIX = "flood"
# Closing a pull request wakes waiting jobs sooner. This interval covers a lost event.
OPEN_PULLS_RECHECK_INTERVAL = timedelta(hours=1)


@dataclass(frozen=True)
class ThrottlePolicy:
    """Applies the limits on automatic work to one request."""

    request: JobRequest
    bot: str
    command: Command
    settings: RepositorySettings
    quiet_hours: QuietHours
    records: RecordStore
    alert_sender: AlertSender

    async def get_deferral(self, bot: str | None = None) -> Deferral | None:
        """Return why the request must wait, if it must. Pass `bot` if it acts for another bot."""
        bot = bot or self.bot
        if self.request.is_user_initiated:
            return None
        pauses = await self.records.get(BotPauses) or BotPauses()
        is_operator_paused = self.settings.is_operator_paused(bot)
        if reason := get_pause_reason(bot, pauses, is_operator_paused=is_operator_paused):
            return Deferral(reason=reason)
        return self.quiet_hours.get_deferral(now())

    async def enforce_creation_rate_limit(self, write_key: str) -> None:
        """Count a new issue or pull request towards flood protection.

        Raises JobDeferredError if the bot is paused and the request is automatic.
        """
        if self.request.command == FILE_REPORT_COMMAND:  # The operator files each report manually.
            return
        flood_reason = format_flood_reason(self.bot)
        previous_reason: str | None = None

        def count_creation(pauses: BotPauses) -> BotPauses:
            nonlocal previous_reason
            previous_reason = pauses.get_reason(self.bot)
            if previous_reason and not self.request.is_user_initiated:
                raise JobDeferredError(Deferral(reason=previous_reason))
            return pauses.with_creation_and_flood_check(self.bot, write_key, now())

        pauses = await self.records.update(BotPauses, "", count_creation)
        if pauses.get_reason(self.bot) == flood_reason and previous_reason != flood_reason:
            await self.alert_sender(
                f"{FLOOD_ALERT_PREFIX}/{self.bot}/{now().isoformat()}", flood_reason
            )

    async def record_opened_pull(self, scope: str, number: int) -> None:
        if self.is_subject_to_pull_limit:
            await self.records.update(
                AutomaticPulls,
                "",
                lambda pulls: pulls.with_pull(self.get_pull_slot_key(scope), number),
            )

    @property
    def is_subject_to_pull_limit(self) -> bool:
        return self.command.opens_pulls and not self.request.is_user_initiated

    def get_pull_slot_key(self, work_id: str) -> str:
        """Return `work_id`, or the schedule's name, because its runs share one pull request."""
        return str(self.request.options.get(SCHEDULE_OPTION) or work_id)


class OpenPullRequestLimiter:
    """Enforces `max_open_prs`.

    Each job reserves a slot before it starts, so concurrent jobs cannot exceed the limit.
    """

    def __init__(self, locks: NamedLocks, job_scheduler: JobScheduler) -> None:
        self._locks = locks
        self._job_scheduler = job_scheduler

    @asynccontextmanager
    async def reserve_slot(
        self, throttle: ThrottlePolicy, github: RepositoryApi, work_id: str
    ) -> AsyncIterator[None]:
        """Hold a slot, or raise JobDeferredError. A slot is a lock, so a dead worker frees it."""
        if not throttle.is_subject_to_pull_limit:
            yield
            return
        repository_id = github.repository.id
        slot_key = throttle.get_pull_slot_key(work_id)
        limit = throttle.settings.max_open_prs
        lock_name = f"pulls {repository_id}"
        async with AsyncExitStack() as stack:
            async with self._locks.hold(lock_name):
                # Slots are read first: a job records its pull request before it releases its slot.
                slot_names = await self._locks.list_held(f"{lock_name} ")
                active_slot_keys = {name.rpartition(" ")[0] for name in slot_names}
                pulls = await throttle.records.get(AutomaticPulls) or AutomaticPulls()
                if not pulls.has_capacity(slot_key, active_slot_keys, limit):
                    pulls = await _remove_closed_pulls(pulls, throttle.records, github)
                if not pulls.has_capacity(slot_key, active_slot_keys, limit):
                    await throttle.records.put(PullLimitMarker())
                    raise JobDeferredError(
                        Deferral(
                            reason=_format_limit_reason(pulls, limit),
                            until=now() + OPEN_PULLS_RECHECK_INTERVAL,
                        )
                    )
                stack.push_async_callback(
                    self._wake_waiting_jobs, lock_name, throttle.records, repository_id
                )
                await stack.enter_async_context(
                    self._locks.hold(f"{lock_name} {slot_key} {uuid4()}")
                )
            yield

    async def _wake_waiting_jobs(
        self, lock_name: str, records: RecordStore, repository_id: int
    ) -> None:
        async with self._locks.hold(lock_name):
            if await records.get(PullLimitMarker):
                await records.remove(PullLimitMarker)
                await self._job_scheduler.wake_waiting_work(repository_id=repository_id)


async def _remove_closed_pulls(
    pulls: AutomaticPulls, records: RecordStore, github: RepositoryApi
) -> AutomaticPulls:
    """Ask GitHub which of `pulls` are still open, at most once per OPEN_PULLS_RECHECK_INTERVAL."""
    if pulls.verified_at and now() - pulls.verified_at < OPEN_PULLS_RECHECK_INTERVAL:
        return pulls
    closed_numbers = set(pulls.numbers.values())
    for number in pulls.numbers.values():
        with suppress(GitHubNotFoundError):
            if (await github.fetch_pull(number)).state == "open":
                closed_numbers.discard(number)
    verified_at = now()
    return await records.update(
        AutomaticPulls,
        "",
        lambda stored: stored.without_pulls(closed_numbers).replace(verified_at=verified_at),
    )


def _format_limit_reason(pulls: AutomaticPulls, limit: int) -> str:
    numbers = ", ".join(f"#{number}" for number in sorted(pulls.numbers.values()))
    reason = (
        f"`max_open_prs` is {limit}, and that many automatic pull requests "
        "are open or being written."
    )
    return f"{reason} Merging or closing one frees a slot: {numbers}." if numbers else reason
