import pytest

from tests.support.github_client import start_simulator


@pytest.fixture
async def api():
    """A raw API client for a new simulator that has one repository."""
    async with start_simulator() as client:
        yield client
