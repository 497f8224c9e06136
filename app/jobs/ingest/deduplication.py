"""Detects an event that arrives both by webhook and by polling. The two share no id."""

from datetime import timedelta

from app.core.requests import USER_ORIGINS, JobRequest
from app.jobs.ingest.polling.cursor import MAX_LISTING_LAG
from app.jobs.queue.inbox import Inbox
from app.store.tables.inbox import InboxRow

POLLED_KEY_PREFIX = "poll/"  # Starts the inbox key of each polled request.
# A delivery has only its subject's `updated_at`, which may be later than the label event.
LABEL_TIME_TOLERANCE = timedelta(seconds=30)


async def was_delivered(inbox: Inbox, polled: JobRequest) -> bool:
    rows = await inbox.list_received_since(polled.topic, polled.at - MAX_LISTING_LAG)
    return any(
        is_same_event(polled, row.request) or _was_handled_after(row, polled)
        for row in rows
        if isinstance(row.request, JobRequest) and not row.key.startswith(POLLED_KEY_PREFIX)
    )


async def is_duplicate_request(inbox: Inbox, entry: InboxRow, request: JobRequest) -> bool:
    """Return whether `request` was stored earlier from the other source."""
    if request.forwarded_by or (request.origin not in USER_ORIGINS and not request.group):
        return False
    polled = entry.key.startswith(POLLED_KEY_PREFIX)
    rows = await inbox.list_received_since(
        entry.topic, request.at - MAX_LISTING_LAG, key_prefix="" if polled else POLLED_KEY_PREFIX
    )
    return any(
        is_same_event(request, row.request)
        for row in rows
        if isinstance(row.request, JobRequest)
        and row.id < entry.id
        and row.key.startswith(POLLED_KEY_PREFIX) != polled
    )


def is_same_event(first: JobRequest, second: JobRequest) -> bool:
    """Compare requests that are not idempotent. Any other request only rereads the state."""
    if first.origin != second.origin:
        return False
    if first.post and second.post:
        # A pull request's body has one id as an issue's, and another as its own.
        return first.post.kind == second.post.kind and (
            first.post.kind == "body" or first.post.id == second.post.id
        )
    if first.origin == "label":
        same_label = first.command == second.command or bool(
            first.parse_error or second.parse_error
        )
        return (
            same_label
            and first.sender == second.sender
            and abs(first.at - second.at) <= LABEL_TIME_TOLERANCE
        )
    return first.group is not None and first.group == second.group


def _was_handled_after(row: InboxRow, polled: JobRequest) -> bool:
    """Return whether `row` gave the bot the same event after the polled change."""
    delivered = row.request
    assert isinstance(delivered, JobRequest)
    return (
        polled.origin not in USER_ORIGINS
        and (delivered.command, delivered.event_type, delivered.subject)
        == (polled.command, polled.event_type, polled.subject)
        and polled.subject is not None
        and delivered.at >= polled.at
    )
