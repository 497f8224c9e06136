"""Checks a sandbox's disk usage by polling, since a filesystem quota requires privileges."""

import shutil
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

MIN_FILE_BYTES = 4096  # Each file counts as at least this, since a disk can run out of inodes too.
MEASUREMENTS_PER_QUOTA = 8
MEASURE_INTERVAL_SECONDS = 30

# Prints the total bytes of its directory arguments on one line, and their file count on the next.
DISK_USAGE_SCRIPT = (
    'for unit in --block-size=1 --inodes; do du -sxc "$unit" -- "$@" 2>/dev/null | tail -n 1; done'
)


def parse_disk_usage(output: bytes) -> int:
    """Return the bytes that count against the quota, given the `output` of DISK_USAGE_SCRIPT."""
    totals = [int(line.split()[0]) for line in output.splitlines()]
    byte_count = totals[0] if totals else 0
    file_count = totals[1] if len(totals) > 1 else 0
    return max(byte_count, file_count * MIN_FILE_BYTES)


class DiskQuota:
    """Compares the result of `measure_usage` with `max_bytes`.

    Measuring is slow, so it is skipped until the free space on the disk of `directory` has changed
    by a fraction of `max_bytes`, or MEASURE_INTERVAL_SECONDS have passed.
    """

    def __init__(
        self, directory: Path, max_bytes: int, measure_usage: Callable[[], Awaitable[int]]
    ) -> None:
        self._directory = directory
        self._max_bytes = max_bytes
        self._measure_usage = measure_usage
        self._free_bytes = shutil.disk_usage(directory).free
        self._measured_at = time.monotonic()

    async def is_exceeded(self) -> bool:
        free_bytes = shutil.disk_usage(self._directory).free
        current_time = time.monotonic()
        is_stable = abs(free_bytes - self._free_bytes) < self._max_bytes / MEASUREMENTS_PER_QUOTA
        if is_stable and current_time - self._measured_at < MEASURE_INTERVAL_SECONDS:
            return False
        used_bytes = await self._measure_usage()
        # These are updated last, since the measurement can be cancelled.
        self._free_bytes = free_bytes
        self._measured_at = current_time
        return used_bytes >= self._max_bytes
