import pytest

from app.core.requests import Repository
from app.demo.github import SimulatedGitHub
from app.github.app import GitHubApp
from app.github.client import create_http_client
from tests.support.openapi import find_openapi_violations

WIDGETS = Repository(id=1, owner="acme", name="widgets", default_branch="main", private=True)


@pytest.fixture
async def github():
    async with SimulatedGitHub(observer=find_openapi_violations, enterprise=True) as github:
        yield github


@pytest.fixture
async def repo(github):
    return await github.create_repository("acme/widgets", {"README.md": "hello\n"})


@pytest.fixture
def disruptions():
    """What `app` has reported for the dashboard, by key."""
    return {}


@pytest.fixture
async def app(github, disruptions):
    async def store_disruption(disruption):
        disruptions[disruption.key] = disruption

    async with create_http_client() as http:
        app_id = str(github.app.id)
        yield GitHubApp(http, github.api_url, app_id, github.private_key, store_disruption)


@pytest.fixture
async def api(app, repo):
    return await app.create_repository_api(repo.installation.id, WIDGETS.replace(id=repo.id))
