import asyncio
from types import SimpleNamespace

import pytest

from app.core.bot import Command
from app.core.deferral import JobDeferredError
from app.jobs.limits.throttle import OpenPullRequestLimiter, ThrottlePolicy
from app.settings.sections.quiet_hours import QuietHours
from app.settings.sections.repository import RepositorySettings
from app.store.queries.records import RecordStore
from tests.support import rows


class FakeServices:
    """A fake of both RepositoryApi and JobScheduler."""

    repository = SimpleNamespace(id=1)

    def __init__(self, state="open"):
        self.state = state
        self.read_count = 0
        self.wake_count = 0

    async def fetch_pull(self, _):
        self.read_count += 1
        return self

    async def wake_waiting_work(self, **_):
        self.wake_count += 1


@pytest.fixture
def throttle(database):
    command = Command(name="ask", summary="", opens_pulls=True)
    request = rows.make_request(origin="service")
    return ThrottlePolicy(
        request, "ask", command, RepositorySettings(), QuietHours(), RecordStore(database, 1), None
    )


async def open_pull(limiter, throttle, services, number):
    async with limiter.reserve_slot(throttle, services, f"work {number}"):
        await throttle.record_opened_pull(f"work {number}", number)


async def test_limiter_grants_three_concurrent_slots_and_caches_github_reads(database, throttle):
    services = FakeServices()
    limiter = OpenPullRequestLimiter(database.locks, services)

    results = await asyncio.gather(
        *(open_pull(limiter, throttle, services, number) for number in range(20)),
        return_exceptions=True,
    )

    assert results[:3] == [None] * 3
    assert all(isinstance(result, JobDeferredError) for result in results[3:])
    assert services.read_count <= 3


async def test_limiter_frees_slot_of_job_that_opens_no_pull(database, throttle):
    services = FakeServices()
    limiter = OpenPullRequestLimiter(database.locks, services)
    for number in (1, 2):
        await open_pull(limiter, throttle, services, number)

    async with limiter.reserve_slot(throttle, services, "no pull"):
        with pytest.raises(JobDeferredError, match="#1, #2"):
            await open_pull(limiter, throttle, services, 3)

    assert services.wake_count == 1
    await open_pull(limiter, throttle, services, 3)


async def test_limiter_detects_pull_closed_without_event(database, throttle):
    services = FakeServices("closed")
    limiter = OpenPullRequestLimiter(database.locks, services)
    for number in range(4):
        await open_pull(limiter, throttle, services, number)
    assert services.read_count == 3
