import pytest

from app.agents.gateway.apis import RESPONSES_API
from app.agents.gateway.pricing import calculate_response_cost
from app.agents.gateway.upstream import ApiKey, Upstream
from app.agents.login import ChatGptLogin
from app.domain.limits.budgets import TokenPrices
from app.domain.usage import JobCost, TokenUsage

KEY = ApiKey(RESPONSES_API, "KEY", "dummy")
ANTHROPIC = "https://api.anthropic.com"
LOCAL = "http://localhost:4000/v1"
USAGE = TokenUsage(input=3000, cache_written=2000, cached=100_000, output=1000)
# Claude Sonnet 4.5 costs $3 for input, $3.75 for cache writes, $0.30 for reads and $15 for output.
SONNET_DOLLARS = (1000 * 3 + 2000 * 3.75 + 100_000 * 0.3 + 1000 * 15) / 1e6


@pytest.mark.parametrize(
    ("url", "model", "expected"),
    [
        (ANTHROPIC, "claude-sonnet-4-5-20250929", SONNET_DOLLARS),
        (LOCAL, "anthropic/claude-sonnet-4-5", SONNET_DOLLARS),
        ("https://proxy.example", "claude-sonnet-4-5", SONNET_DOLLARS),
        (ANTHROPIC, "unreleased", None),
        (LOCAL, "gpt-oss-20b", None),
    ],
)
async def test_price_usage_uses_list_price_of_known_model(url, model, expected):
    cost = await calculate_response_cost(USAGE, model, Upstream(RESPONSES_API, url, KEY, None))
    assert cost.money == pytest.approx(expected)


async def test_price_usage_of_long_request_uses_higher_tier():
    upstream = Upstream(RESPONSES_API, ANTHROPIC, KEY, None)
    cost = await calculate_response_cost(TokenUsage(input=300_000), "claude-sonnet-4-5", upstream)
    assert cost.format_money() == "$1.80"  # $6 a million, where a short request pays $3.


async def test_price_usage_prefers_operator_prices():
    prices = TokenPrices(input=1000, cache_written=2000, cached=0, output=0)
    upstream = Upstream(RESPONSES_API, ANTHROPIC, KEY, None, prices=prices)
    cost = await calculate_response_cost(USAGE, "claude-sonnet-4-5", upstream)
    assert cost.format_money() == "cost 5.00"


async def test_price_usage_with_subscription_is_unknown(tmp_path):
    upstream = Upstream(RESPONSES_API, "https://chatgpt.com", ChatGptLogin(tmp_path, {}), None)
    assert await calculate_response_cost(USAGE, "gpt-5", upstream) == JobCost(usage=USAGE)


def test_job_cost_sum_shows_money_and_keeps_latest_model():
    response = JobCost(usage=USAGE, money=0.002, currency="USD", model="large", effort="high")

    total = JobCost(sessions=1, turns=1) + response + response + JobCost(agent_seconds=1)

    assert str(total) == "8,000 tokens · $0.0040 · 1 session · 1 turn"
    assert (total.model, total.effort) == ("large", "high")
