"""Prices a model response, from the operator's prices or the list prices of `genai-prices`."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import suppress

lazy import genai_prices  # Loading it takes half a second, which happens in a thread.

from app.agents.gateway.upstream import ApiKey, Upstream
from app.domain.usage import JobCost, TokenUsage

# Only their vendors run these models, so a proxy that serves one pays the vendor's price. Any other
# model on an unknown host may run on the operator's own hardware.
_PROPRIETARY_MODEL_PATTERN = re.compile(r"(?:^|/)((?:gpt-\d|o\d|claude-|gemini-)[^/]*)$")


async def calculate_response_cost(usage: TokenUsage, model: str, upstream: Upstream) -> JobCost:
    """Return the cost of one response. Price tiers depend on a single request's size."""
    if upstream.prices:
        return JobCost(usage=usage, money=upstream.prices.calculate_cost(usage))
    if not isinstance(upstream.credential, ApiKey):  # A subscription has no price per token.
        return JobCost(usage=usage)
    dollars = await asyncio.to_thread(_calculate_list_price, usage, model, upstream.url)
    return JobCost(usage=usage, money=dollars, currency=None if dollars is None else "USD")


def _calculate_list_price(usage: TokenUsage, model: str, url: str) -> float | None:
    for model_name, provider_url in _iter_price_keys(model, url):
        counts = genai_prices.Usage(
            input_tokens=usage.input + usage.cached + usage.estimated,
            cache_read_tokens=usage.cached,
            cache_write_tokens=usage.cache_written,
            output_tokens=usage.output,
        )
        with suppress(LookupError, ValueError):  # An unknown model, or contradictory counts.
            price = genai_prices.calc_price(counts, model_name, provider_api_url=provider_url)
            return float(price.total_price)
    return None


def _iter_price_keys(model: str, url: str) -> Iterator[tuple[str, str | None]]:
    """Yield each model name and provider URL to look up, the most specific first."""
    if url.startswith("https://"):
        yield model, url
    if match := _PROPRIETARY_MODEL_PATTERN.search(model.lower()):
        yield match[1], None
