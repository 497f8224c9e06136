"""Tasks that outlive a request, and notification of state changes."""

import asyncio
import traceback
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any


class BackgroundTasks:
    def __init__(self) -> None:
        self.problems: list[str] = []  # Any entry fails the run.
        self._tasks: set[asyncio.Task[None]] = set()
        self._changed = asyncio.Event()

    def start(self, coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._on_task_done)
        return task

    def _on_task_done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.record_exception(error)
        self.notify()

    def record_exception(self, error: BaseException) -> None:
        self.problems.append("".join(traceback.format_exception(error)))

    def notify(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def wait_for_change(self, timeout: float) -> None:
        changed = self._changed
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await changed.wait()

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
