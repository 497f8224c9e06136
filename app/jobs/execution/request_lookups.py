"""The lookups that precede a handler: settings age, sender's permission and subject."""

from app.core.requests import (
    USER_ORIGINS,
    JobRequest,
    Subject,
)
from app.domain.commands import REFRESH_COMMAND
from app.github.models import Pull
from app.github.reads.repository import RepositoryApi
from app.jobs.execution.invocation import PullRequestCache
from app.store.tables.inbox import InboxRow

MAX_FOLLOW_UP_SETTINGS_AGE_SECONDS = 10
MAX_IDLE_SETTINGS_AGE_SECONDS = 24 * 3600


def get_earliest_settings_read_time(
    entry: InboxRow, request: JobRequest, *, is_own_event: bool
) -> float:
    """Return the `as_of` for the request's settings.

    One job causes a burst of events and follow-ups, which can share one read of the settings file.
    A push cannot share it, because it may change the file.
    """
    event = request.event_type.partition(".")[0]
    is_follow_up = (
        request.origin == "service" and event != "push" and (is_own_event or event in ("", "job"))
    )
    timestamp = entry.received_at.timestamp()
    if request.event_type == "sweep.idle":  # The sweep has found no push.
        return timestamp - MAX_IDLE_SETTINGS_AGE_SECONDS
    if is_follow_up and request.command != REFRESH_COMMAND:
        return timestamp - MAX_FOLLOW_UP_SETTINGS_AGE_SECONDS
    return timestamp


async def has_permission(github: RepositoryApi, request: JobRequest) -> bool:
    """Check write access. `intake.bots` authorizes bots, and the access key the dashboard."""
    if request.origin not in (*USER_ORIGINS, "push"):
        return True
    if request.sender.is_bot or request.origin == "dashboard":
        return True
    return await github.can_write(request.sender.login)


async def fetch_pull_if_incomplete(
    github: RepositoryApi, request: JobRequest, pull_cache: PullRequestCache
) -> Pull | None:
    subject = request.subject
    if request.event_type or subject is None or subject.kind != "pull":
        return None
    if subject.head_sha and subject.author:
        return None
    return await pull_cache.get_pull(github, subject.number)


def complete_subject(subject: Subject | None, pull: Pull | None) -> Subject | None:
    """Fill in what the event omitted: a comment has no head SHA, and a button has no text."""
    if subject is None or pull is None:
        return subject
    subject_with_text = subject if subject.author else pull.to_subject()
    return subject_with_text.replace(head_sha=subject.head_sha or pull.head.sha, base=pull.base.ref)
