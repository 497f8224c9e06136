from datetime import UTC, date, datetime

import pytest

from app.domain.limits.budgets import (
    BudgetLimits,
    BudgetUsage,
    PeriodLimits,
    TokenPrices,
    find_reached_limit,
    get_period_bounds,
    iter_budget_deferrals,
)
from app.domain.usage import TokenUsage

TODAY = date(2027, 3, 3)  # a Wednesday


@pytest.mark.parametrize(
    ("period", "day", "start", "next_start"),
    [
        ("day", "2027-12-31", "2027-12-31", "2028-01-01"),
        ("week", "2027-01-03", "2026-12-28", "2027-01-04"),
        ("week", "2027-01-04", "2027-01-04", "2027-01-11"),
        ("month", "2027-01-31", "2027-01-01", "2027-02-01"),
        ("month", "2028-02-29", "2028-02-01", "2028-03-01"),
        ("month", "2027-12-01", "2027-12-01", "2028-01-01"),
    ],
)
def test_get_period_bounds_returns_start_and_next_start(period, day, start, next_start):
    assert tuple(map(str, get_period_bounds(period, date.fromisoformat(day)))) == (
        start,
        next_start,
    )


@pytest.mark.parametrize(
    ("limits", "usage", "new_session", "fifths", "expected"),
    [
        ({}, BudgetUsage(10**12, 10**6, 10**6, 10**6), True, 5, None),
        ({"tokens": 1000}, BudgetUsage(tokens=999), True, 5, None),
        ({"tokens": 1000}, BudgetUsage(tokens=1000), False, 5, "1,000 tokens"),
        ({"tokens": 1000}, BudgetUsage(tokens=799), False, 4, None),
        ({"tokens": 1000}, BudgetUsage(tokens=800), False, 4, "1,000 tokens"),
        ({"sessions": 50}, BudgetUsage(sessions=49), True, 5, None),
        ({"sessions": 50}, BudgetUsage(sessions=50), True, 5, "50 sessions"),
        ({"sessions": 50}, BudgetUsage(sessions=50), False, 5, None),
        ({"sessions": 50}, BudgetUsage(sessions=39), True, 4, None),
        ({"sessions": 50}, BudgetUsage(sessions=40), True, 4, "50 sessions"),
        ({"sessions": 2}, BudgetUsage(sessions=1), True, 4, "2 sessions"),
        ({"sessions": 1}, BudgetUsage(), True, 4, "1 session"),
        ({"minutes": 1.5}, BudgetUsage(minutes=1.5), False, 5, "1.5 agent minutes"),
        ({"cost": 1}, BudgetUsage(cost=1.01), False, 5, "1 in model costs"),
    ],
)
def test_find_reached_limit_describes_reached_limit(limits, usage, new_session, fifths, expected):
    assert (
        find_reached_limit(BudgetLimits(**limits), usage, new_session=new_session, fifths=fifths)
        == expected
    )


@pytest.mark.parametrize(
    ("tokens_by_day", "user_initiated", "reset_days"),
    [
        ({}, False, []),
        ({"03-03": 100}, True, ["03-04"]),
        ({"03-03": 80}, True, []),
        ({"03-03": 80}, False, ["03-04"]),
        ({"03-02": 150, "03-01": 150}, True, ["03-08"]),
        ({"03-02": 150, "02-28": 9999}, True, []),
        ({"03-03": 100, "03-01": 400}, True, ["03-04", "03-08", "04-01"]),
    ],
)
def test_budget_deferrals_cover_every_exhausted_period(tokens_by_day, user_initiated, reset_days):
    periods = PeriodLimits(
        day=BudgetLimits(tokens=100), week=BudgetLimits(tokens=300), month=BudgetLimits(tokens=500)
    )
    usage = {
        date.fromisoformat(f"2027-{day}"): BudgetUsage(tokens=tokens)
        for day, tokens in tokens_by_day.items()
    }

    deferrals = iter_budget_deferrals(
        "The", periods, usage, TODAY, user_initiated=user_initiated, new_session=True
    )

    assert [f"{deferral.until:%m-%d}" for deferral in deferrals] == reset_days


@pytest.mark.parametrize(
    ("sessions", "state"),
    [(10, "is spent"), (8, "has reached 80%, and the rest is reserved for commands")],
)
def test_budget_deferral_states_reset_time(sessions, state):
    periods = PeriodLimits(week=BudgetLimits(sessions=10))
    usage_by_day = {TODAY: BudgetUsage(sessions=sessions)}

    [deferral] = iter_budget_deferrals(
        "The service's", periods, usage_by_day, TODAY, user_initiated=False, new_session=True
    )

    assert deferral.reason == (
        f"The service's weekly budget of 10 sessions {state}. It resets at 2027-03-08 00:00 UTC."
    )
    assert deferral.until == datetime(2027, 3, 8, tzinfo=UTC)


@pytest.mark.parametrize(
    ("cached", "cost"), [(0.5, 2 + 1 + 30 + 8), (None, 2 + 4 + 30 + 8), (0, 2 + 30 + 8)]
)
def test_calculate_cost_prices_each_token_kind(cached, cost):
    usage = TokenUsage(input=1_000_000, cached=2_000_000, output=3_000_000, estimated=4_000_000)
    assert TokenPrices(input=2, output=10, cached=cached).calculate_cost(usage) == cost
