"""Updates the checks of open pull requests when `block_at` changes, since it applies at once."""

from typing import ClassVar

from app.core.record import Record
from app.core.requests import Subject
from app.domain.records.pulls.review import PullRevision
from app.domain.severity import Severity
from app.github.models import Pull
from app.jobs.execution.invocation import Invocation
from bots.review import SYNC_THRESHOLD_COMMAND
from bots.review.handlers.checks import filter_review_jobs, post_review_result
from bots.shared.review_settings import ReviewSettings
from bots.shared.review_state import get_blocking_severity, load_review_record


class AppliedThreshold(Record):
    """The `block_at` that the checks on GitHub reflect."""

    KIND: ClassVar[str] = "review bar"

    at: Severity = ReviewSettings().block_at


async def sync_severity_threshold(invocation: Invocation) -> None:
    if invocation.context.settings_error:
        return
    if invocation.request.subject:
        await _repost_result(invocation)
    else:
        await _enqueue_affected_pulls(invocation)


async def _enqueue_affected_pulls(invocation: Invocation) -> None:
    context = invocation.context
    applied = await context.records.get(AppliedThreshold) or AppliedThreshold()
    block_at = get_blocking_severity(context.settings)
    if applied.at == block_at:
        return
    for pull in await context.github.list_models(Pull, "/pulls"):
        record = await load_review_record(invocation, pull.number)
        revision = PullRevision.from_subject(pull.to_subject())
        if record.get_result(revision, applied.at) != record.get_result(revision, block_at):
            key = f"{context.writer.scope}/{pull.number}"
            subject = Subject(kind="pull", number=pull.number)
            await context.enqueue_command(
                key, SYNC_THRESHOLD_COMMAND, subject, user_initiated=False
            )
    await context.records.put(AppliedThreshold(at=block_at))


async def _repost_result(invocation: Invocation) -> None:
    pull = await invocation.get_pull()
    record = await load_review_record(invocation, pull.number)
    revision = PullRevision.from_subject(pull.to_subject())
    if pull.state != "open" or not record.has_result(revision):
        return
    if not filter_review_jobs(await invocation.list_active_jobs()):
        await post_review_result(invocation, record, revision)
