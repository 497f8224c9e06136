"""Requests the update of a case other than that of the request's own subject."""

from app.core.requests import Subject
from app.domain.cases import ADVANCE_CASE_COMMAND, FORCE_UPDATE_OPTION
from app.jobs.context.request_context import RequestContext


async def force_case_update(context: RequestContext, key: str, subject: Subject) -> None:
    """Update the case of `subject` from a new read, once per `key`, whichever bots are enabled."""
    await context.enqueue_command(
        f"{key}/case {subject.number}",
        ADVANCE_CASE_COMMAND,
        subject,
        options={FORCE_UPDATE_OPTION: True},
        user_initiated=False,
    )
