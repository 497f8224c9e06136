"""Decides when a job's discussion is read."""

from app.core.model import Model
from app.domain.context.discussion import DISCUSSION_CHECKPOINT, Discussion
from app.github.reads.discussion.reader import DiscussionReader
from app.jobs.context.request_context import RequestContext


async def fetch_request_discussion(context: RequestContext) -> Discussion:
    command = context.registry.commands[context.request.command]
    reader = DiscussionReader(
        context.github, context.request, allowed_bots=context.settings.intake.bots
    )
    return await reader.read_discussion(includes_checks=not command.shows_review_state)


async def fetch_initial_checkpoints(context: RequestContext) -> dict[str, Model]:
    """Return the checkpoints to store with a new job, by name.

    GitHub cannot return a deleted post, so a person's request does not wait for a worker to have
    its discussion read. An automatic job often runs no turn, and reads it before its first one.
    """
    request = context.request
    command = context.registry.commands[request.command]
    is_requested = request.is_user_initiated and request.origin != "push"
    if not (request.subject and is_requested and command.needs_agent):
        return {}
    discussion = await fetch_request_discussion(context)
    return {DISCUSSION_CHECKPOINT: discussion} if discussion.is_available else {}
