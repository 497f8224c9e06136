"""Token usage, and a job's total cost."""

from pydantic import Field

from app.core.model import Model
from app.text.formatting import format_count


class TokenUsage(Model):
    input: int = 0  # Uncached.
    cached: int = 0  # Read from the provider's prompt cache.
    cache_written: int = 0  # The part of `input` that was written to the cache, at a higher price.
    output: int = 0
    # Charged for responses that report no usage, so that budgets apply to them too.
    estimated: int = 0

    @property
    def tokens(self) -> int:
        """The number of tokens that counts against a budget."""
        return self.input + self.output + self.estimated

    def __add__(self, other: TokenUsage) -> TokenUsage:
        return TokenUsage(**{name: count + getattr(other, name) for name, count in self})

    def __str__(self) -> str:
        if self.estimated:
            return f"tokens unknown (charged as {self.tokens:,})"
        return f"{self.tokens:,} tokens"


class JobCost(Model):
    """What a job, or a part of one such as a single model response, has used."""

    usage: TokenUsage = Field(default_factory=TokenUsage)
    sessions: int = 0
    turns: int = 0
    agent_seconds: float = 0
    money: float | None = None  # None if the model's prices are unknown.
    currency: str | None = None  # "USD" for list prices. The operator's own prices name none.
    # This and `effort` are those of the agent's latest request.
    model: str | None = None
    effort: str | None = None

    def __add__(self, other: JobCost) -> JobCost:
        amounts = [cost.money for cost in (self, other) if cost.money is not None]
        latest = other if other.model else self
        return JobCost(
            usage=self.usage + other.usage,
            sessions=self.sessions + other.sessions,
            turns=self.turns + other.turns,
            agent_seconds=self.agent_seconds + other.agent_seconds,
            money=sum(amounts) if amounts else None,
            currency=other.currency or self.currency,
            model=latest.model,
            effort=latest.effort,
        )

    def format_money(self) -> str | None:
        """Return text such as `$0.42`, or None if the model's prices are unknown."""
        if self.money is None:
            return None
        decimal_count = 4 if 0 < self.money < 0.01 else 2
        amount = f"{self.money:,.{decimal_count}f}"
        text = f"${amount}" if self.currency == "USD" else f"cost {amount}"
        return f"{text} (estimated)" if self.usage.estimated else text

    def __str__(self) -> str:
        parts = (
            str(self.usage),
            self.format_money(),
            format_count(self.sessions, "session"),
            format_count(self.turns, "turn"),
        )
        return " · ".join(filter(None, parts))
