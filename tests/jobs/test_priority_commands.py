"""The fast path for `stop`, `pause` and `decline`."""

import asyncio
from contextlib import asynccontextmanager

from app.core.requests import Actor
from app.jobs.execution.priority_commands import PriorityCommandRunner
from app.jobs.queue.inbox import Inbox
from app.jobs.queue.recovery import mark_request_handled
from tests.support import rows


class RecordingProcessor:
    def __init__(self):
        self.checked_logins = []
        self.processed_keys = asyncio.Queue()

    async def is_authorized(self, entry, request):
        self.checked_logins.append(request.sender.login)
        if request.sender.login == "crasher":
            raise ZeroDivisionError
        return request.sender.login == "maintainer"

    async def process_immediately(self, entry):
        self.processed_keys.put_nowait(entry.key)


def make_request(command, login="maintainer", text=""):
    return rows.make_request().replace(command=command, sender=Actor(login=login), text=text)


@asynccontextmanager
async def run_priority_commands(inbox):
    processor = RecordingProcessor()
    task = asyncio.create_task(
        PriorityCommandRunner(inbox, processor, ["stop", "pause"]).run_forever()
    )
    try:
        async with asyncio.timeout(60):
            yield processor
    finally:
        task.cancel()
        await asyncio.wait([task])


async def test_runner_processes_only_unhandled_priority_commands(database):
    inbox = Inbox(database)
    await inbox.add_requests("handled", [make_request("stop")])
    await mark_request_handled(database, 1)
    await inbox.add_requests("imitation", [make_request("ask", text='"command": "stop" \0')])
    await inbox.add_requests("before start", [make_request("stop")])

    async with run_priority_commands(inbox) as processor:
        assert await processor.processed_keys.get() == "before start/0"
        await inbox.add_requests("later", [make_request("ask"), make_request("pause")])
        assert await processor.processed_keys.get() == "later/1"


async def test_runner_checks_flooding_outsider_once(database):
    inbox = Inbox(database)

    async with run_priority_commands(inbox) as processor:
        for index in range(5):
            await inbox.add_requests(f"flood {index}", [make_request("stop", "outsider")] * 20)
        await inbox.add_requests("writer", [make_request("stop")])

        assert await processor.processed_keys.get() == "writer/0"
        assert processor.checked_logins == ["outsider", "maintainer"]


async def test_runner_serves_other_senders_after_failed_check(database):
    inbox = Inbox(database)

    async with run_priority_commands(inbox) as processor:
        await inbox.add_requests("crash", [make_request("stop", "crasher")])
        await inbox.add_requests("writer", [make_request("stop")])

        assert await processor.processed_keys.get() == "writer/0"
