"""Decides which jobs get a worker slot."""

from collections.abc import Collection
from typing import NamedTuple


class SlotRequest(NamedTuple):
    job_id: int
    key: str  # Jobs with the same key run one at a time.
    is_user_initiated: bool
    is_scan: bool

    @property
    def priority(self) -> int:
        """Lower runs first: users' commands, then user-initiated scans, then automatic jobs."""
        if not self.is_user_initiated:
            return 2
        return 1 if self.is_scan else 0


class SlotAllocation(NamedTuple):
    to_start: list[SlotRequest]
    to_preempt: list[SlotRequest]  # Scans. The job that preempts one starts after it has stopped.


def allocate_slots(
    running: Collection[SlotRequest], waiting: Collection[SlotRequest], worker_count: int
) -> SlotAllocation:
    """Return the `waiting` jobs that can start, and the scans that must stop for them."""
    active = set(running)
    allocation = SlotAllocation([], [])
    for request in sorted(waiting, key=_get_sort_key):
        if _can_start(request, active, worker_count):
            allocation.to_start.append(request)
            active.add(request)
        elif scan := _find_scan_to_preempt(request, active, worker_count):
            allocation.to_preempt.append(scan)
            active ^= {scan, request}
    return allocation


def _get_sort_key(request: SlotRequest) -> tuple[int, int]:
    return request.priority, request.job_id


def _find_scan_to_preempt(
    request: SlotRequest, active: set[SlotRequest], worker_count: int
) -> SlotRequest | None:
    """Return the lowest-priority scan whose slot would let `request` start."""
    candidates = [
        other
        for other in active
        if other.is_scan
        and other.priority > request.priority
        and _can_start(request, active - {other}, worker_count)
    ]
    return max(candidates, key=_get_sort_key, default=None)


def _can_start(request: SlotRequest, active: set[SlotRequest], worker_count: int) -> bool:
    """Return whether `request` can run alongside the `active` jobs.

    Automatic jobs leave one slot free and scans leave half, unless `worker_count` is 1.
    """
    if len(active) >= worker_count or any(other.key == request.key for other in active):
        return False
    automatic_jobs = [other for other in active if not other.is_user_initiated]
    if not request.is_user_initiated and len(automatic_jobs) >= max(worker_count - 1, 1):
        return False
    scans = [other for other in active if other.is_scan]
    return not request.is_scan or len(scans) < max(worker_count // 2, 1)
