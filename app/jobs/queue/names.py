"""The queue names, and the interface for code that only enqueues."""

from enum import StrEnum
from typing import Protocol


class QueueName(StrEnum):
    QUICK = "quick"  # Requests. They need no agent, so agent jobs cannot block them.
    AGENT = "agent"  # Jobs that need an agent. Each waits for a worker slot in its handler.
    PLAIN = "plain"  # Jobs that need git and a workspace, but no agent.


class QueueBackend(Protocol):
    async def enqueue(
        self,
        queue_name: QueueName,
        row_id: int,
        key: str,
        *,
        cause: str = "",
        delay: float | None = None,
    ) -> None: ...
