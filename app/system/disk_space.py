"""Detects a full disk, so that the failures it causes are not attributed to a job."""

import asyncio
import errno
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from app.core.errors import OutageError

# Below this, no new work starts. The remainder is for the database and for running jobs.
MIN_FREE_BYTES = 256 * 2**20
FULL_DISK_BYTES = 2**20
MIN_FREE_INODES = 100
POLL_INTERVAL_SECONDS = 0.25
MAX_WAIT_SECONDS = 3600  # After this, a job releases its worktrees, which may be filling the disk.

NO_SPACE_ERRNOS = (errno.ENOSPC, errno.EDQUOT)
_GIT_DISK_FULL_PATTERN = re.compile(
    r"(?m)^(fatal|error): .*(No space left on device|Disk quota exceeded|Out of diskspace)"
)


class DiskFullError(OutageError):
    dependency = "disk"

    def __init__(self) -> None:
        super().__init__("Janitor's disk is full.", "Free some disk space.")


def get_free_bytes(path: Path) -> int:
    """Return the free space at `path`, or 0 if its file system is out of inodes."""
    stats = os.statvfs(path)
    if stats.f_files and stats.f_favail < MIN_FREE_INODES:
        return 0
    return stats.f_bavail * stats.f_frsize


def require_free_space(path: Path) -> None:
    if get_free_bytes(path) < MIN_FREE_BYTES:
        raise DiskFullError


def raise_if_git_reports_full_disk(git_errors: str) -> None:
    """Check git's stderr. Git deletes its partial files, so the disk may no longer be full."""
    if _GIT_DISK_FULL_PATTERN.search(git_errors):
        raise DiskFullError


@asynccontextmanager
async def detect_full_disk(path: Path, *, trust_success: bool = False) -> AsyncIterator[None]:
    """Raise DiskFullError if the disk at `path` was full at any time during the block.

    This replaces the block's own exception. With `trust_success`, a block that succeeds is
    accepted.
    """

    async def wait_until_full() -> None:
        # The kernel has no notification for a full disk.
        while get_free_bytes(path) >= FULL_DISK_BYTES:  # noqa: ASYNC110
            await asyncio.sleep(POLL_INTERVAL_SECONDS)

    def was_full() -> bool:
        if monitor.done() and not monitor.exception():
            return True
        return get_free_bytes(path) < FULL_DISK_BYTES

    monitor = asyncio.create_task(wait_until_full())
    try:
        yield
    except OutageError:
        raise
    except Exception as error:
        if (isinstance(error, OSError) and error.errno in NO_SPACE_ERRNOS) or was_full():
            raise DiskFullError from error
        raise
    else:
        if not trust_success and was_full():
            raise DiskFullError
    finally:
        monitor.cancel()


async def retry_on_full_disk[T](
    path: Path, work: Callable[[], Awaitable[T]], on_full: Callable[[], Awaitable[None]]
) -> T:
    """Run `work`. If the disk fills up, call `on_full`, wait for free space and run it again.

    The job waits in place, because its unsaved results are on that disk.
    """
    while True:
        with suppress(DiskFullError):
            async with detect_full_disk(path):
                return await work()
        await on_full()
        for _ in range(int(MAX_WAIT_SECONDS / POLL_INTERVAL_SECONDS)):
            await asyncio.sleep(POLL_INTERVAL_SECONDS)
            if get_free_bytes(path) >= MIN_FREE_BYTES:
                break
        else:
            raise DiskFullError
