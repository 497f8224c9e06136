"""Handles a writer's overrides of a review: dismissing a finding, waiving, raising a concern."""

import re

from app.core.errors import JanitorError
from app.core.outcome import Outcome, Verdict
from app.core.requests import JobRequest
from app.domain.records.pulls.review import (
    FindingDismissal,
    PullRevision,
    ReviewRecord,
    ReviewWaiver,
)
from app.github.reads.threads import ReviewThread, list_review_threads
from app.jobs.execution.invocation import Invocation
from app.text.formatting import collapse_whitespace
from app.text.markdown import format_code
from bots.review.discussion import fetch_discussion
from bots.review.handlers.checks import filter_review_jobs, post_review_result
from bots.review.threads.resolving import explain_resolution, resolve_threads
from bots.shared.merge_base import refresh_merge_base_state
from bots.shared.review_state import (
    get_blocking_severity,
    index_finding_threads,
    load_review_record,
    update_review_record,
)
from bots.shared.revision_resolver import record_and_require_intended_revision

FINDING_ARGUMENT_PATTERN = re.compile(r"(F\d+)\b[\s:,.-]*", re.IGNORECASE)
MAX_REASON_CHARACTERS = 500


async def dismiss_finding(invocation: Invocation) -> None:
    context = invocation.context
    request = invocation.request
    pull = await invocation.get_pull()
    threads = index_finding_threads(
        context.github, await list_review_threads(context.github, pull.number)
    )
    finding_id, reason = _parse_dismissal(request, threads)
    record = await load_review_record(invocation, pull.number)
    finding = next((finding for finding in record.findings if finding.id == finding_id), None)
    if finding is None:
        remedy = "Reply in a finding's thread, or name it: `/janitor dismiss F1 REASON`."
        if finding_id:
            raise JanitorError(f"There is no finding {format_code(finding_id)} here.", remedy)
        raise JanitorError("This is not the thread of a finding.", remedy)

    await invocation.command_order.record_as_newest(f"finding #{pull.number} {finding.id}")
    sender = format_code(request.sender.login)
    attributed_reason = f"By {sender}: {reason}" if reason else f"By {sender}."

    def apply_dismissal(current: ReviewRecord) -> ReviewRecord:
        matches = [stored for stored in current.findings if stored.id == finding_id]
        return current.with_findings(
            [stored.replace(state="dismissed", reason=attributed_reason) for stored in matches]
        )

    record = await update_review_record(invocation, apply_dismissal)
    dismissal = FindingDismissal(
        title=finding.title, path=finding.path, source=finding.source, reason=reason
    )
    await context.records.put(dismissal, f"{pull.number} {finding_id}")
    thread = threads.get(finding.id)
    # A command in the thread itself already says why it is resolved.
    is_in_thread = thread and request.post and request.post.thread == thread.id
    if thread and not thread.resolved and not is_in_thread:
        await explain_resolution(
            context.writer, pull.number, thread, record.get_finding(finding.id)
        )
    await _publish_closed_finding(invocation, record, thread)


async def publish_withdrawn_finding(invocation: Invocation) -> None:
    github = invocation.context.github
    number = invocation.subject.number
    threads = index_finding_threads(github, await list_review_threads(github, number))
    record = await load_review_record(invocation, number)
    await _publish_closed_finding(invocation, record, threads.get(invocation.request.text))


async def _publish_closed_finding(
    invocation: Invocation, record: ReviewRecord, thread: ReviewThread | None
) -> None:
    """Resolve the finding's `thread`, and update the check if the current revision has a result."""
    if thread and not thread.resolved:
        await resolve_threads(invocation.context.writer, [thread])
    pull = await invocation.get_pull()
    revision = PullRevision.from_subject(pull.to_subject())
    # An active review posts the result itself.
    if record.has_result(revision) and not filter_review_jobs(await invocation.list_active_jobs()):
        await post_review_result(invocation, record, revision)


async def waive_review(invocation: Invocation) -> None:
    request = invocation.request
    pull = await invocation.get_pull()
    if pull.state == "closed":
        raise JanitorError("This pull request is closed, so there is nothing to waive.")
    revision = await record_and_require_intended_revision(
        invocation, pull, consequence="nothing was waived", retry_hint="repeat the command"
    )
    key = ReviewRecord.get_key(pull.number, shadow=invocation.context.writer.shadow)
    _, base_state = await refresh_merge_base_state(invocation, pull, key)
    if base_state.has_changed_since(request.at):
        raise JanitorError(
            f"The merge base is now {base_state.divergence.merge_base[:7]}, "
            "and may have changed after your comment, so nothing was waived.",
            "Check the diff from that commit, then repeat the command.",
        )
    await invocation.command_order.record_as_newest(f"waiver #{pull.number}")
    waiver = ReviewWaiver(
        revision=revision,
        by=request.sender.login,
        reason=_normalize_reason(request.text),
        divergence=base_state.divergence,
    )
    record = await update_review_record(invocation, lambda current: current.replace(waiver=waiver))
    active_reviews = filter_review_jobs(await invocation.list_active_jobs())
    older_reviews = [
        job for job in active_reviews if not invocation.command_order.is_before_job(job)
    ]
    headline = f"Waived by {waiver.by} before this review ended."
    await invocation.stop_jobs(
        older_reviews, Outcome(verdict=Verdict.SUPERSEDED, headline=headline)
    )
    await post_review_result(invocation, record, revision)


async def handle_new_concern(invocation: Invocation) -> None:
    """Record a writer's new thread or request for changes as open. No session is started."""
    number = invocation.subject.number
    record = await load_review_record(invocation, number)
    has_result = record.last_review or record.waiver
    if not (has_result or filter_review_jobs(await invocation.list_recent_jobs())):
        return
    sender = invocation.request.sender.login
    known_ids = {concern.id for concern in record.concerns}
    discussion = await fetch_discussion(invocation.context.github, number)
    new_concerns = [
        concern
        for concern in discussion.concerns
        if concern.author == sender and concern.id not in known_ids
    ]
    if not new_concerns:
        return
    # An older `waive` may still be delivered, and must not override this concern.
    await invocation.command_order.record_command(f"waiver #{number}")

    def add_concerns(current: ReviewRecord) -> ReviewRecord:
        concerns = {concern.id: concern for concern in (*new_concerns, *current.concerns)}
        return current.replace(concerns=tuple(concerns.values()), waiver=None)

    # Post the check first: once the concern is stored, a retry of this handler finds nothing new.
    pull = await invocation.get_pull()
    revision = PullRevision.from_subject(pull.to_subject())
    if record.get_result(revision, get_blocking_severity(invocation.context.settings)) == "passed":
        await post_review_result(invocation, add_concerns(record), revision)
    await update_review_record(invocation, add_concerns)


def _parse_dismissal(
    request: JobRequest, threads: dict[str, ReviewThread]
) -> tuple[str | None, str]:
    """Return the finding id and the reason. The id defaults to that of the command's thread."""
    if match := FINDING_ARGUMENT_PATTERN.match(request.text):
        return match[1].upper(), _normalize_reason(request.text[match.end() :])
    reason = _normalize_reason(request.text)
    for finding_id, thread in threads.items():
        if request.post and thread.id == request.post.thread:
            return finding_id, reason
    return None, reason


def _normalize_reason(text: str) -> str:
    return collapse_whitespace(text)[:MAX_REASON_CHARACTERS]
