"""Waits for the first of several asyncio tasks, and cancels tasks."""

import asyncio
from collections.abc import Awaitable
from typing import Any


async def wait_for_first[R](*awaitables: Awaitable[R]) -> R:
    """Return or raise the result of the first of `awaitables` to finish, and cancel the others.

    If several finish together, the one listed first wins.
    """
    tasks = [asyncio.ensure_future(awaitable) for awaitable in awaitables]
    try:
        await wait_until_any_done(*tasks)
        return next(task for task in tasks if task.done()).result()
    finally:
        await cancel_and_wait(*tasks)


async def wait_until_any_done(*futures: asyncio.Future[Any]) -> None:
    """Wait until one of `futures` is done. The caller reads their results and cancels them."""
    await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)


async def cancel_and_wait(*tasks: asyncio.Future[Any]) -> None:
    """Cancel `tasks` and wait until they have finished. Their exceptions are discarded."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
