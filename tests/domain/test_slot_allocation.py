import random

import pytest

from app.domain.limits.slot_allocation import SlotRequest, allocate_slots

# Values of (is_user_initiated, is_scan). C: a user's command; S: a user's scan; u: an automatic
# job; s: an automatic scan.
KINDS = {"C": (True, False), "S": (True, True), "u": (False, False), "s": (False, True)}


def make_requests(kinds, first_id):
    """Return one request for each letter of `kinds`, with job ids from `first_id`."""
    return [
        SlotRequest(job_id, f"key {job_id}", *KINDS[kind])
        for job_id, kind in enumerate(kinds, first_id)
    ]


@pytest.mark.parametrize(
    ("worker_count", "running", "waiting", "started", "preempted"),
    [
        (4, "", "CCCCC", [10, 11, 12, 13], []),
        (4, "", "uuuuu", [10, 11, 12], []),
        (4, "", "ssSS", [12, 13], []),
        (4, "", "sssu", [10, 11, 13], []),
        (4, "uuu", "uuC", [12], []),
        (4, "uuu", "S", [10], []),
        (4, "ssuC", "C", [], [1]),
        (4, "SsuC", "CCC", [], [1, 0]),
        (4, "ss", "S", [], [1]),
        (4, "SS", "S", [], []),
        (4, "uuuC", "C", [], []),
        (2, "s", "uC", [11], []),
        (1, "", "s", [10], []),
        (1, "", "usC", [12], []),
        (1, "s", "C", [], [0]),
        (1, "S", "C", [], [0]),
        (1, "s", "u", [], []),
        (1, "u", "C", [], []),
    ],
)
def test_allocate_slots_follows_priorities_and_reserves(
    worker_count, running, waiting, started, preempted
):
    allocation = allocate_slots(make_requests(running, 0), make_requests(waiting, 10), worker_count)
    assert [request.job_id for request in allocation.to_start] == started
    assert [request.job_id for request in allocation.to_preempt] == preempted


def test_allocate_slots_with_running_key_starts_only_other_keys():
    running, same_key, other_key = (
        SlotRequest(job_id, key, is_user_initiated=True, is_scan=False)
        for job_id, key in enumerate("aab")
    )
    assert allocate_slots([running], [same_key, other_key], 4) == ([other_key], [])


@pytest.mark.parametrize("worker_count", range(1, 6))
def test_allocate_slots_in_random_order_keeps_limit_and_priorities(worker_count):
    rng = random.Random(worker_count)
    running = set()
    waiting = set()
    for job_id in range(2000):
        if running and rng.random() < 0.5:
            running.remove(rng.choice(sorted(running)))
        else:
            waiting.update(make_requests(rng.choice("CSus"), job_id))
        while any(allocation := allocate_slots(running, waiting, worker_count)):
            assert len(running) + len(allocation.to_start) <= worker_count
            running = running - {*allocation.to_preempt} | {*allocation.to_start}
            waiting = waiting - {*allocation.to_start} | {*allocation.to_preempt}
        scan_count = sum(1 for request in running if request.is_scan)
        assert scan_count < max(worker_count, 2)
        assert running or not waiting
        if any(request.priority == 0 for request in waiting):
            assert (len(running), scan_count) == (worker_count, 0)
