"""Budget limits and their evaluation. Periods are in UTC, and a week starts on Monday."""

from collections.abc import Iterator, Mapping
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from app.core.deferral import Deferral, format_utc_time
from app.core.model import Strict
from app.domain.usage import TokenUsage

BudgetPeriod = Literal["day", "week", "month"]
PositiveAmount = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Price = Annotated[float, Field(ge=0, allow_inf_nan=False)]

# Automatic jobs stop at 80% of a budget. The rest is for users' commands.
AUTOMATIC_BUDGET_FIFTHS = 4
# A cached token costs about a tenth of an uncached one, so `tokens` allows ten times as many.
CACHED_TOKENS_FACTOR = 10
PERIOD_ADJECTIVES = {"day": "daily", "week": "weekly", "month": "monthly"}
LIMIT_UNITS = {
    "tokens": "tokens",
    "cached_tokens": "cached tokens",
    "sessions": "sessions",
    "minutes": "agent minutes",
    "cost": "in model costs",
}


class TokenPrices(Strict):
    """For a million tokens, in a currency of the operator's choice."""

    input: Price
    output: Price
    cached: Price | None = Field(default=None, description="By default, as `input`.")
    cache_written: Price | None = Field(default=None, description="By default, as `input`.")

    def calculate_cost(self, usage: TokenUsage) -> float:
        cached_price = self.input if self.cached is None else self.cached
        cache_written_price = self.input if self.cache_written is None else self.cache_written
        # Estimated tokens are priced as input, because the estimate is mostly the request's size.
        input_cost = (usage.input - usage.cache_written + usage.estimated) * self.input
        cache_cost = usage.cached * cached_price + usage.cache_written * cache_written_price
        return (input_cost + cache_cost + usage.output * self.output) / 1e6


class BudgetLimits(Strict):
    tokens: int | None = Field(default=None, gt=0, description="Uncached input plus output.")
    sessions: int | None = Field(default=None, gt=0, description="Conversations with an agent.")
    minutes: PositiveAmount | None = Field(
        default=None, description="The agent's time; tests are extra."
    )
    cost: PositiveAmount | None = Field(
        default=None, description="Money: US dollars, or the currency of a profile's `prices`."
    )


class JobLimits(BudgetLimits):
    tokens: int = Field(default=2_000_000, gt=0, description="Uncached input plus output.")
    minutes: PositiveAmount = Field(default=120, description="The agent's time; tests are extra.")


class RepositoryDailyLimits(BudgetLimits):
    tokens: int = Field(default=10_000_000, gt=0, description="Uncached input plus output.")
    sessions: int = Field(default=50, gt=0, description="Conversations with an agent.")


class ServiceDailyLimits(BudgetLimits):
    sessions: int = Field(default=200, gt=0, description="Conversations with an agent.")


class PeriodLimits(Strict):
    """The `day`, `week` and `month` limits all apply; none overrides another."""

    day: BudgetLimits = Field(
        default_factory=BudgetLimits, description="For a day, from 00:00 UTC."
    )
    week: BudgetLimits = Field(default_factory=BudgetLimits, description="For a week, from Monday.")
    month: BudgetLimits = Field(default_factory=BudgetLimits, description="For a calendar month.")

    def iter_limited_periods(self) -> Iterator[tuple[BudgetPeriod, BudgetLimits]]:
        periods: dict[BudgetPeriod, BudgetLimits] = {
            "day": self.day,
            "week": self.week,
            "month": self.month,
        }
        for period, limits in periods.items():
            if any(dict(limits).values()):
                yield period, limits


class RepositoryPeriodLimits(PeriodLimits):
    day: RepositoryDailyLimits = Field(
        default_factory=RepositoryDailyLimits, description="For a day, from 00:00 UTC."
    )


class ServicePeriodLimits(PeriodLimits):
    day: ServiceDailyLimits = Field(
        default_factory=ServiceDailyLimits, description="For a day, from 00:00 UTC."
    )


class BudgetUsage(NamedTuple):
    tokens: int = 0
    sessions: int = 0
    minutes: float = 0
    cost: float = 0
    cached_tokens: int = 0


def get_period_bounds(period: BudgetPeriod, day: date) -> tuple[date, date]:
    """Return the first day of the period that contains `day`, and the first day of the next."""
    if period == "month":
        start = day.replace(day=1)
        return start, (start + timedelta(days=31)).replace(day=1)
    if period == "week":
        start = day - timedelta(days=day.weekday())
        return start, start + timedelta(days=7)
    return day, day + timedelta(days=1)


def find_reached_limit(
    limits: BudgetLimits, usage: BudgetUsage, *, new_session: bool, fifths: int = 5
) -> str | None:
    """Describe the first of `limits` of which `usage` has reached `fifths` fifths, if any.

    The session limit applies only to a `new_session`, because a running one is already counted.
    """
    cached_token_limit = limits.tokens and limits.tokens * CACHED_TOKENS_FACTOR
    for measure, limit in (*limits, ("cached_tokens", cached_token_limit)):
        if limit is None:
            continue
        used = getattr(usage, measure)
        threshold = limit * fifths / 5
        if measure == "sessions":
            is_reached = new_session and used + 1 > threshold
        else:
            is_reached = used >= threshold
        if is_reached:
            return _format_limit(measure, limit)
    return None


def _format_limit(measure: str, limit: float) -> str:
    unit = LIMIT_UNITS[measure]
    if limit == 1 and measure != "cost":
        unit = unit.removesuffix("s")
    if measure == "cached_tokens":
        unit += f" ({CACHED_TOKENS_FACTOR} times `tokens`)"
    return f"{limit:,.12g} {unit}"


def iter_budget_deferrals(
    budget_owner: str,
    periods: PeriodLimits,
    usage_by_day: Mapping[date, BudgetUsage],
    today: date,
    *,
    user_initiated: bool,
    new_session: bool,
) -> Iterator[Deferral]:
    """Yield a deferral for each exhausted period. `budget_owner` starts its reason."""
    for period, limits in periods.iter_limited_periods():
        start_day, reset_day = get_period_bounds(period, today)
        daily_usages = [usage for day, usage in usage_by_day.items() if day >= start_day]
        total = BudgetUsage(*map(sum, zip(*daily_usages, strict=True)))

        reached_limit = find_reached_limit(limits, total, new_session=new_session)
        state = "is spent"
        if not reached_limit and not user_initiated:
            reached_limit = find_reached_limit(
                limits, total, new_session=new_session, fifths=AUTOMATIC_BUDGET_FIFTHS
            )
            state = "has reached 80%, and the rest is reserved for commands"
        if reached_limit:
            reset_at = datetime.combine(reset_day, time(), UTC)
            budget = f"{budget_owner} {PERIOD_ADJECTIVES[period]} budget of {reached_limit}"
            reason = f"{budget} {state}. It resets at {format_utc_time(reset_at)}."
            yield Deferral(reason=reason, until=reset_at)
