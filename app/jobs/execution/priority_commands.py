"""Runs `stop`, `pause` and `decline` as soon as they are stored, ahead of every queue.

Their rows are also queued as usual. That queue item retries after an outage, refuses a sender
without access, and makes the topic's later requests wait for the command.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Collection
from typing import Protocol

import structlog

from app.core.errors import JanitorError
from app.core.requests import JobRequest
from app.jobs.queue.inbox import Inbox
from app.store.tables.inbox import InboxRow

REFUSAL_CACHE_SECONDS = 60

type SenderKey = tuple[int, str, str]  # The repository's id, the sender's login and the command.

log = structlog.get_logger()


class PriorityRequestProcessor(Protocol):
    async def is_authorized(self, entry: InboxRow, request: JobRequest) -> bool: ...

    async def process_immediately(self, entry: InboxRow) -> None: ...


class PriorityCommandRunner:
    """A sender without access costs at most one permission check per command and minute."""

    def __init__(
        self, inbox: Inbox, processor: PriorityRequestProcessor, commands: Collection[str]
    ) -> None:
        self._inbox = inbox
        self._processor = processor
        self._commands = commands
        self._unchecked_entries: defaultdict[SenderKey, list[InboxRow]] = defaultdict(list)
        self._refused_until: dict[SenderKey, float] = {}

    async def run_forever(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            async for entry in self._inbox.watch_commands(self._commands):
                request = entry.request
                assert isinstance(request, JobRequest)
                key = (request.repository.id, request.sender.login, request.command)
                if self._refused_until.get(key, 0) > time.monotonic():
                    continue
                if key not in self._unchecked_entries:
                    tasks.create_task(self._process_if_authorized(key, entry, request))
                self._unchecked_entries[key].append(entry)

    async def _process_if_authorized(
        self, key: SenderKey, entry: InboxRow, request: JobRequest
    ) -> None:
        """One check serves all of the sender's rows that arrive while it runs."""
        try:
            is_authorized = await self._processor.is_authorized(entry, request)
        except JanitorError as error:
            log.warning("could not authorize a priority command", cause=str(error))
            return
        except Exception:
            log.exception("could not authorize a priority command")
            return
        finally:
            entries = self._unchecked_entries.pop(key)
        if is_authorized:
            await asyncio.gather(*map(self._processor.process_immediately, entries))
        else:
            self._cache_refusal(key)

    def _cache_refusal(self, key: SenderKey) -> None:
        timestamp = time.monotonic()
        self._refused_until = {
            other: until for other, until in self._refused_until.items() if until > timestamp
        }
        self._refused_until[key] = timestamp + REFUSAL_CACHE_SECONDS
