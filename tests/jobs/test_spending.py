"""Budget enforcement for several jobs on one database, driven as the model gateway does."""

import asyncio
from datetime import timedelta

import pytest

from app.core.clock import now
from app.core.deferral import JobDeferredError
from app.core.errors import BudgetExceededError, JanitorError
from app.domain.limits.budgets import JobLimits, PeriodLimits
from app.domain.usage import JobCost, TokenUsage
from app.jobs.limits import budget_enforcer
from app.jobs.limits.budget_enforcer import BudgetEnforcer
from app.jobs.stages.progress_tracker import ProgressTracker
from app.store.queries.jobs import JobStore
from app.store.tables.spending import SpendingRow
from tests.support import rows

REQUEST_USAGE = TokenUsage(input=70, cached=500, output=30)
REQUEST_COST = JobCost(usage=REQUEST_USAGE, money=130, model="large", effort="high")


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """Freeze the clock, so that no test crosses midnight by accident."""
    current_time = [now() + timedelta(days=1)]
    monkeypatch.setattr(budget_enforcer, "now", lambda: current_time[0])
    monkeypatch.setattr("app.store.queries.execution.spending.now", lambda: current_time[0])
    return current_time


async def create_tracker(database, job, *, repository=None, service=None, limits=None):
    job_store = JobStore(database)
    budgets = (PeriodLimits(**repository or {}), PeriodLimits(**service or {}))
    job = await job_store.insert_job(job)
    enforcer = BudgetEnforcer(job, "ask", "default", *budgets)
    return ProgressTracker(job_store, job, JobLimits(**limits or {}), lambda: None, enforcer)


async def spend_tokens(tracker, request_count):
    async with tracker.track_turn(object()):
        for _ in range(request_count):
            tracker.check_budget_remaining()
            await asyncio.sleep(0)
            await tracker.add_response_cost(REQUEST_COST)


async def test_concurrent_jobs_overshoot_budget_by_at_most_one_request(database):
    service = {"month": {"tokens": 2050}}
    trackers = [
        await create_tracker(
            database, rows.make_job_row(number, repository_id=number), service=service
        )
        for number in range(5)
    ]

    results = await asyncio.gather(
        *(spend_tokens(tracker, 100) for tracker in trackers), return_exceptions=True
    )

    assert all(
        isinstance(result, JobDeferredError) and "The service's monthly" in result.cause
        for result in results
    )
    assert (
        2050
        <= sum(tracker.job.cost.usage.tokens for tracker in trackers)
        < 2050 + 5 * REQUEST_USAGE.tokens
    )


@pytest.mark.parametrize(("origin", "sessions"), [("command", 5), ("service", 4)])
async def test_last_session_is_granted_to_one_job(database, origin, sessions):
    budget = {"day": {"sessions": 5}}
    trackers = [
        await create_tracker(database, rows.make_job_row(number, origin=origin), repository=budget)
        for number in range(8)
    ]
    other_tracker = await create_tracker(
        database, rows.make_job_row(99, repository_id=2), repository=budget
    )

    results = await asyncio.gather(
        *(spend_tokens(tracker, 2) for tracker in trackers), return_exceptions=True
    )
    await spend_tokens(other_tracker, 1)

    assert results.count(None) == sum(tracker.job.cost.sessions for tracker in trackers) == sessions
    assert len(await rows.load_rows(database, SpendingRow)) == sessions + 1


async def test_spending_has_row_per_session_and_day(database, clock):
    tracker = await create_tracker(database, rows.make_job_row(1))
    for session in "aba":
        async with tracker.track_turn(session):
            await tracker.add_response_cost(REQUEST_COST)
    async with tracker.track_turn("b"):
        clock[0] += timedelta(days=1)
        await tracker.add_response_cost(REQUEST_COST)
    unpriced_tracker = await create_tracker(database, rows.make_job_row(2))
    async with unpriced_tracker.track_turn("a"):
        await unpriced_tracker.add_response_cost(JobCost(usage=REQUEST_USAGE))

    spending_rows = sorted(
        await rows.load_rows(database, SpendingRow),
        key=lambda row: (row.job_id, row.session, row.day),
    )
    assert [
        (row.session, row.sessions, row.input, row.cached, row.cost) for row in spending_rows
    ] == [
        (1, 1, 140, 1000, 260),
        (2, 1, 70, 500, 130),
        (2, 0, 70, 500, 130),
        (1, 1, 70, 500, None),
    ]
    assert (spending_rows[0].model, spending_rows[0].effort) == ("large", "high")
    assert sum(row.seconds for row in spending_rows[:3]) == pytest.approx(
        tracker.job.cost.agent_seconds
    )


@pytest.mark.parametrize(
    ("limits", "error_class", "expected_message"),
    [
        ({"limits": {"sessions": 1}}, BudgetExceededError, "limit of 1 session"),
        ({"limits": {"cost": 100}}, BudgetExceededError, "limit of 100 in model costs"),
        (
            {"repository": {"week": {"cost": 100}}},
            JobDeferredError,
            "weekly budget of 100 in model costs",
        ),
        ({"repository": {"day": {"minutes": 1e-9}}}, JobDeferredError, "agent minutes is spent"),
        (
            {"repository": {"day": {"tokens": 1}}, "service": {"month": {"cost": 1}}},
            JobDeferredError,
            "resets at .*-01 ",
        ),
    ],
)
async def test_each_exhausted_measure_defers_next_session(
    database, limits, error_class, expected_message
):
    tracker = await create_tracker(database, rows.make_job_row(1), **limits)
    await spend_tokens(tracker, 1)

    with pytest.raises(error_class, match=expected_message) as error_info:
        await spend_tokens(tracker, 1)
    assert (tracker.job.cost.sessions, error_info.value.costs_attempt) == (1, False)


@pytest.mark.parametrize(
    ("options", "cached_count", "expected_message"),
    [
        ({}, 20_000_000, "limit of 20,000,000 cached tokens"),
        ({"repository": {"day": {"tokens": 100}}}, 1000, "daily budget of 1,000 cached tokens"),
    ],
)
async def test_token_budget_limits_cached_tokens(database, options, cached_count, expected_message):
    tracker = await create_tracker(database, rows.make_job_row(1), **options)
    async with tracker.track_turn("a"):
        await tracker.add_response_cost(JobCost(usage=TokenUsage(input=1, cached=cached_count - 1)))
        tracker.check_budget_remaining()
        await tracker.add_response_cost(JobCost(usage=TokenUsage(input=1, cached=1)))

    with pytest.raises(JanitorError, match=expected_message):
        tracker.check_budget_remaining()
