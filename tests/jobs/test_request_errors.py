"""An error in one request reaches neither the event's other requests nor the queue."""

from unittest.mock import AsyncMock, Mock

import pytest

from app.core.bot import BotRegistry
from app.github.errors import GitHubRefusedError
from app.jobs.execution.request_processor import INTERNAL_ERROR_MESSAGE, RequestProcessor
from app.jobs.queue.inbox import Inbox
from tests.support import rows


@pytest.mark.parametrize(
    "error", [KeyError("permission"), GitHubRefusedError(403, "GitHub refused.")], ids=repr
)
async def test_process_request_continues_batch_after_error(database, error):
    inbox = Inbox(database)
    event = [
        rows.make_request(origin="service").replace(command=name, event_type="push")
        for name in ("a", "b", "c")
    ]
    await inbox.add_requests("event", event)
    processed = []

    class FailingProcessor(RequestProcessor):
        async def _process_job_request(self, entry, request, pull_cache):
            if request.command == "a":
                raise error
            processed.append(request.command)

    processor = FailingProcessor(None, BotRegistry([]), database, inbox, None, None, ("acme",))

    assert await processor.process_request(1) is None
    assert processed == ["b", "c"]


@pytest.mark.parametrize(("origin", "expects_reply"), [("command", True), ("auto", False)])
async def test_process_request_answers_unexpected_exception_without_details(
    database, origin, expects_reply
):
    inbox = Inbox(database)
    await inbox.add_requests("event", [rows.make_request(origin=origin).replace(command="merge")])
    replies = []

    class FailingProcessor(RequestProcessor):
        async def _process_job_request(self, entry, request, pull_cache):
            raise KeyError("an internal detail")

        def _create_invocation(self, context, entry, pull_cache):
            return Mock(reply=AsyncMock(side_effect=replies.append))

    processor = FailingProcessor(
        None, BotRegistry([]), database, inbox, AsyncMock(), None, ("acme",)
    )

    assert await processor.process_request(1) is None
    expected_reply = f"`merge` could not be completed. {INTERNAL_ERROR_MESSAGE}"
    assert replies == ([expected_reply] if expects_reply else [])
