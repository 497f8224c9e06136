"""Runs operations on a working tree's files in a thread."""

import asyncio
from collections.abc import Callable

from app.core.errors import JanitorError
from app.system.disk_space import NO_SPACE_ERRNOS, DiskFullError


async def run_in_thread[T](function: Callable[[], T]) -> T:
    """A thread cannot be cancelled, so a cancelled caller waits until it has stopped writing."""
    future = asyncio.ensure_future(asyncio.to_thread(function))
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        await asyncio.gather(future, return_exceptions=True)
        raise
    except OSError as error:
        if error.errno in NO_SPACE_ERRNOS:
            raise DiskFullError from error
        raise JanitorError(
            f"The working tree could not be read or written: {error.strerror}.",
            "Check that nothing left running is still changing the tree.",
        ) from error
