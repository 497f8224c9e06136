"""Runs functions one at a time on a dedicated thread."""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any


class SerialExecutor:
    def __init__(self, name: str) -> None:
        self._executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix=name)
        self._pending_calls: deque[tuple[Callable[[], Any], Future[Any]]] = deque()

    async def call[T](self, function: Callable[[], T], *, urgent: bool = False) -> T:
        """Run `function`, next if `urgent`. Once started, it finishes even if cancelled."""
        future: Future[T] = Future()
        if urgent:
            self._pending_calls.appendleft((function, future))
        else:
            self._pending_calls.append((function, future))
        self._executor.submit(self._run_next)
        return await asyncio.wrap_future(future)

    def _run_next(self) -> None:
        function, future = self._pending_calls.popleft()
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function())
            except BaseException as error:  # noqa: BLE001 - the caller raises it
                future.set_exception(error)

    def close(self) -> None:
        self._executor.shutdown()
