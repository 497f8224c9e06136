"""A service that receives no webhooks, and a way to wait for its polls."""

from contextlib import asynccontextmanager

from tests.support.scenario import start_harness


@asynccontextmanager
async def start_polling_harness(directory):
    config = {"poll_seconds": 0.1}
    variables = {"JANITOR_WEBHOOK_SECRET": ""}
    async with start_harness(directory, config, variables, forked=True) as harness:
        harness.service.github.webhooks.url = None
        yield harness


async def wait_for_poll(scenario, scan_count=3):
    """Wait for a complete poll, and a complete scan of checks, that start after this call."""
    start_index = len(scenario.github.exchanges)
    path = f"/repos/{scenario.repo.full_name}/git/matching-refs/heads"
    await scenario.github.wait_until(
        lambda: (
            sum(exchange.path == path for exchange in scenario.github.exchanges[start_index:])
            >= scan_count
        )
    )
