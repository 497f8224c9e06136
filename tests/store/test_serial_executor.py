import asyncio
import threading
from contextlib import closing
from functools import partial

import pytest

from app.store.serial_executor import SerialExecutor


async def test_executor_runs_urgent_call_next_and_skips_cancelled():
    call_order = []
    started = threading.Event()
    unblocked = threading.Event()

    def run_blocking_call():
        started.set()
        unblocked.wait()
        call_order.append("first")

    with closing(SerialExecutor("test")) as executor:
        first = asyncio.create_task(executor.call(run_blocking_call))
        await asyncio.to_thread(started.wait)
        calls = {
            name: asyncio.create_task(
                executor.call(partial(call_order.append, name), urgent=name == "urgent")
            )
            for name in ("second", "cancelled", "third", "urgent")
        }
        await asyncio.sleep(0)
        for cancelled in (first, calls["cancelled"]):
            cancelled.cancel()
        await asyncio.wait([first, calls["cancelled"]])
        unblocked.set()
        await calls["third"]

        assert call_order == ["first", "urgent", "second", "third"]


async def test_executor_propagates_exception():
    with closing(SerialExecutor("test")) as executor, pytest.raises(ZeroDivisionError):
        await executor.call(lambda: 1 / 0)
