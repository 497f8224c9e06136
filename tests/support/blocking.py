"""Blocks one of the service's GitHub calls, so that a test controls a race."""

import asyncio
from contextlib import contextmanager


@contextmanager
def block_call(scenario, call):
    """Delay the next `call` until the block ends. Yields an event that is set when it is made."""
    reached = asyncio.Event()
    released = asyncio.Event()

    async def wait_for_release():
        reached.set()
        await released.wait()

    scenario.github.faults.intercept(call, wait_for_release)
    try:
        yield reached
    finally:
        released.set()
