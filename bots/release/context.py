"""The operations that all release stages share: saving state, posting status, waiting, ending."""

import math
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from app.core.clock import now
from app.core.errors import JanitorError
from app.domain.commands import ADVANCE_RELEASE_COMMAND
from app.domain.records.release import (
    ActiveRelease,
    ReleaseCancellation,
    UnreleasedCommits,
    get_release_record_key,
)
from app.github.errors import GitHubRefusedError
from app.github.writes.base import GitHubWrite, WriteResult
from app.github.writes.posts import CreateComment, UpdateComment
from app.jobs.execution.invocation import Invocation
from app.store.tables.jobs import JobRow
from bots.release import STEP_COMMANDS, report
from bots.release.rules import reset_triggers
from bots.shared.release_control import get_release_settings

POLL_INTERVAL = timedelta(minutes=1)  # GitHub sends no event when an asset is uploaded.


class ReleaseContext:
    """The active release, during one invocation of its state machine."""

    def __init__(self, invocation: Invocation, release: ActiveRelease) -> None:
        self.invocation = invocation
        self.release = release
        self.settings = get_release_settings(invocation)
        self.branch = invocation.target_branch
        self.record_key = get_release_record_key(shadow=invocation.context.writer.shadow)
        self._context = invocation.context
        self._writer = invocation.context.writer.with_scope(f"release {release.id}")

    async def save_release(self, release: ActiveRelease) -> None:
        if release.stage != self.release.stage:
            await self._context.alert_sender.resolve(self._alert_key)
        self.release = release
        await self._context.records.put(release, self.record_key)

    async def is_cancelled(self) -> bool:
        expected = ReleaseCancellation(release=self.release.id, attempt=self.release.attempt)
        return await self._context.records.get(ReleaseCancellation) == expected

    async def send_write(self, name: str, write: GitHubWrite) -> WriteResult:
        return await self._writer.send(f"{self.release.attempt}/{name}", write)

    async def post_status(self, status: str) -> None:
        """Update one comment wherever the release was requested, or else on its pull request."""
        body = report.format_status_comment(self.release, status)
        for number in self._get_status_numbers():
            # A locked issue or a deleted comment must not stop the release.
            with suppress(GitHubRefusedError):
                creation = CreateComment(number=number, body=body)
                comment = await self._writer.send(f"status {number}", creation)
                update = UpdateComment(id=comment.id, body=body)
                await self._writer.send(f"edit {number}", update, revise=True)

    async def schedule_wait(self, reason: str, *, polling: bool = False) -> None:
        """Show `reason` and set a timer.

        After `wait_limit`, alert the operator once and set no timer. Events still advance it.
        """
        since = self.release.since
        current_time = now()
        deadline = since + timedelta(seconds=self.settings.wait_limit)
        if current_time >= deadline:
            await self._context.alert_sender(
                self._alert_key, report.format_alert(self.release, reason)
            )
            await self.post_status(report.format_overdue(reason, self.settings.wait_limit))
            return
        elapsed_intervals = math.floor((current_time - since) / POLL_INTERVAL)
        next_poll_at = since + POLL_INTERVAL * (elapsed_intervals + 1)
        await schedule_wakeup(self.invocation, min(next_poll_at, deadline) if polling else deadline)
        await self.post_status(f"⏳ {reason}")

    async def block_or_end_release(self, error: JanitorError) -> None:
        """Stop until a person requests the release again. One with no progress ends instead."""
        release = self.release
        has_progress = release.pull or release.is_tagged or release.stage == "checking"
        if has_progress or not release.requested_on:
            key = self._alert_key if has_progress else f"release/{error.cause}"
            await self._context.alert_sender(key, report.format_alert(release, str(error)))
        if has_progress:
            await self.post_status(report.format_blocked(error))
            await self.save_release(release.replace(blocked=True))
        else:
            await self.end_release(f"❌ {error}")

    async def end_release(self, status: str) -> None:
        records = self._context.records
        await self.post_status(status)
        await self._context.alert_sender.resolve(self._alert_key)
        await records.update(
            UnreleasedCommits, self.record_key, lambda watch: reset_triggers(watch, now())
        )
        key = f"release/{self.release.id}/ended"
        await self._context.enqueue_command(
            key, ADVANCE_RELEASE_COMMAND, None, user_initiated=False
        )
        await records.remove(ActiveRelease, self.record_key)

    def _get_status_numbers(self) -> Sequence[int]:
        if self.release.requested_on:
            return self.release.requested_on
        return [self.release.pull] if self.release.pull else []

    @property
    def _alert_key(self) -> str:
        return f"release/{self.release.id}/{self.release.attempt}/{self.release.stage}"


async def schedule_wakeup(invocation: Invocation, due_at: datetime) -> None:
    key = f"release/timer/{due_at.isoformat()}"
    await invocation.context.enqueue_command(
        key, ADVANCE_RELEASE_COMMAND, None, delay=due_at - now(), user_initiated=False
    )


async def find_step_job(invocation: Invocation, name: str) -> JobRow | None:
    """Return the active or recent release job whose request text is `name`."""
    jobs = [*await invocation.list_active_jobs(), *await invocation.list_recent_jobs()]
    for job in jobs:
        if job.request.command in STEP_COMMANDS and job.request.text == name:
            return job
    return None


async def start_step_job(
    invocation: Invocation, command: str, name: str, *, user_initiated: bool
) -> None:
    request = invocation.request.replace(
        command=command, text=name, options={}, inherits_user_initiated=user_initiated
    )
    await invocation.start_job(request)
