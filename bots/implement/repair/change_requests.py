"""Starts one `fix` for each review in which a writer requests changes to Janitor's pull request."""

from datetime import timedelta

from app.core.clock import now
from app.domain.commands import FIX_COMMAND
from app.jobs.execution.invocation import Invocation
from bots.shared.conversation import is_covered_by_change_request, should_fix_requested_changes

ACTIVE_ROUND_RECHECK_DELAY = timedelta(seconds=20)


async def handle_change_request(invocation: Invocation) -> None:
    request = invocation.request
    assert request.post, "request.post is the review"
    pull = await invocation.get_pull()
    if not should_fix_requested_changes(invocation.context, pull):
        return
    reviews = await invocation.context.github.list_change_requests(pull.number)
    if request.sender.login not in {review.user.login for review in reviews}:
        return  # It has been dismissed, or its author has approved since.
    if not request.forwarded_by:
        await invocation.acknowledge_post()
    if await _has_active_round(invocation):
        # That round's push would supersede a job that was queued for the current head.
        due_at = now() + ACTIVE_ROUND_RECHECK_DELAY
        await invocation.context.inbox.add_requests(
            f"{request.repository.id}/review {request.post.id} at {due_at.isoformat()}",
            [request.replace(forwarded_by=request.command)],
            due=due_at,
        )
        return
    # Only Janitor and writers push to this branch, so a newer head needs no new request.
    subject = invocation.subject.replace(head_sha=pull.head.sha)
    await invocation.start_job(
        request.replace(command=FIX_COMMAND, subject=subject, is_implicit=False)
    )


async def handle_fix(invocation: Invocation) -> None:
    if not await is_covered_by_change_request(invocation):
        await invocation.enqueue_job()


async def _has_active_round(invocation: Invocation) -> bool:
    return any(
        job.request.command in (FIX_COMMAND, "repair") and job.state != "waiting"
        for job in await invocation.list_active_jobs()
    )
