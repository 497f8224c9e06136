"""`GET /live`: server-sent events that tell a page to fetch itself again after a commit."""

from collections.abc import AsyncIterator

from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.requests import Request
from starlette.responses import Response

from app.store.commit_signals import CommitWatcher
from app.web.update_throttle import UpdateThrottle

HEARTBEAT_SECONDS = 25  # Proxies close an idle stream, so the version is repeated this often.
LINE_SEPARATOR = "\n"


async def stream_database_versions(
    commits: CommitWatcher, throttle: UpdateThrottle, _: Request
) -> Response:
    async def generate_events() -> AsyncIterator[ServerSentEvent]:
        async for version in commits.watch(HEARTBEAT_SECONDS):
            yield ServerSentEvent(version, event="changed", sep=LINE_SEPARATOR)
            await throttle.wait_for_next_update()

    # The repeated version is the heartbeat, so `ping=0` disables the library's own.
    return EventSourceResponse(generate_events(), ping=0, sep=LINE_SEPARATOR)
