"""App-level GitHub API: the App's identity, installations and webhook delivery log."""

import json
from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import timedelta

import httpx

from app.core.clock import now
from app.core.errors import JanitorError
from app.core.requests import JobRequest, Repository
from app.github.client import GitHubClient
from app.github.disruptions import DisruptionListener, DisruptionMonitor
from app.github.errors import GitHubNotFoundError, GitHubRefusedError
from app.github.models import AppIdentity, Installation, LoggedDelivery, RepositoryDetails
from app.github.rate_limits import RateLimitState
from app.github.reads.etag_cache import EtagCache
from app.github.reads.pull_cache import PullCache
from app.github.reads.repository import RepositoryApi
from app.github.reads.workflow_runs import WorkflowRunCache
from app.github.response_cache import ResponseCache
from app.github.tokens import AppJwt, InstallationToken

INSTALLATION_REPOSITORIES_PATH = "/installation/repositories"
POLLING_PERMISSIONS = ("checks", "contents", "issues", "metadata", "pull_requests", "statuses")
MAX_PULL_LAG = timedelta(minutes=1)  # How long after its webhook a pull request may be 404.


class GitHubApp:
    """Authenticates as the App, and shares tokens and caches between its API clients."""

    def __init__(
        self,
        http: httpx.AsyncClient,
        api_url: str,
        app_id: str,
        private_key: str,
        on_disruption: DisruptionListener | None = None,
    ) -> None:
        self._http = http
        self._api_url = api_url
        self._monitor = DisruptionMonitor(on_disruption)
        self._app_client = GitHubClient(
            http,
            api_url,
            AppJwt(app_id, private_key),
            RateLimitState(monitor=self._monitor),
            is_idempotent=True,
        )
        self._rate_limit_states: dict[int, RateLimitState] = {}
        self._tokens: dict[tuple[int, int | None], InstallationToken] = {}
        self._polling_tokens: dict[tuple[int, tuple[str, ...]], InstallationToken] = {}
        self._response_cache = ResponseCache()
        self._pull_cache = PullCache()
        self._workflow_runs = WorkflowRunCache()
        self._identity: AppIdentity | None = None

    async def get_identity(self) -> AppIdentity:
        if self._identity is None:
            try:
                self._identity = AppIdentity.model_validate(await self._app_client.getitem("/app"))
            except GitHubRefusedError as error:
                raise JanitorError(
                    error.cause,
                    "Check that JANITOR_PRIVATE_KEY belongs to the App in JANITOR_APP_ID, "
                    "that JANITOR_GITHUB_API_URL is right, and that this machine's clock is.",
                ) from error
        return self._identity

    async def create_repository_api(
        self, installation_id: int, repository: Repository
    ) -> RepositoryApi:
        token = self._get_installation_token(installation_id, repository)
        return await self._create_api(installation_id, repository, token)

    async def create_polling_api(
        self, installation: Installation, repository: Repository
    ) -> RepositoryApi:
        """Return a read-only API. Its token is shared, so an idle repository needs none."""
        names = tuple(name for name in POLLING_PERMISSIONS if name in installation.permissions)
        key = (installation.id, names)
        if key not in self._polling_tokens:
            self._polling_tokens[key] = InstallationToken(
                self._app_client, installation.id, None, permissions=dict.fromkeys(names, "read")
            )
        return await self._create_api(installation.id, repository, self._polling_tokens[key])

    async def create_request_api(self, request: JobRequest) -> RepositoryApi:
        """Return the API of the repository of `request`, which tolerates lag of its subject."""
        github = await self.create_repository_api(request.installation_id, request.repository)
        subject = request.subject
        if subject and subject.kind == "pull" and now() - request.at < MAX_PULL_LAG:
            github.read_client.expected_pull_number = subject.number
        return github

    async def list_installations(self) -> list[Installation]:
        return [
            Installation.model_validate(item)
            async for item in self._app_client.getiter("/app/installations")
        ]

    async def poll_installations(self, etag_cache: EtagCache) -> list[Installation]:
        """Like `list_installations`, with conditional requests."""
        items = await etag_cache.list_all(self._app_client, "/app/installations")
        return list(map(Installation.model_validate, items))

    async def list_repositories(self, installation_id: int) -> list[Repository]:
        repositories = await self.poll_repositories(installation_id, EtagCache())
        return [details.to_repository() for details in repositories]

    async def poll_repositories(
        self, installation_id: int, etag_cache: EtagCache
    ) -> list[RepositoryDetails]:
        """List with conditional requests. Archived repositories are omitted: they reject writes."""
        token = self._get_installation_token(installation_id, None)
        client = self._create_client(installation_id, token, is_idempotent=True)
        items = await etag_cache.list_all(
            client, INSTALLATION_REPOSITORIES_PATH, items_key="repositories"
        )
        repositories = map(RepositoryDetails.model_validate, items)
        return [details for details in repositories if not details.archived]

    async def iter_deliveries(self) -> AsyncIterator[LoggedDelivery]:
        """Yield webhook deliveries, newest first. An App without a webhook may have no log."""
        with suppress(GitHubNotFoundError):
            async for item in self._app_client.getiter("/app/hook/deliveries?per_page=100"):
                yield LoggedDelivery.model_validate(item)

    async def list_latest_deliveries(self, count: int) -> list[LoggedDelivery]:
        try:
            items = await self._app_client.getitem(f"/app/hook/deliveries?per_page={count}")
        except GitHubNotFoundError:
            return []
        return list(map(LoggedDelivery.model_validate, items))

    async def fetch_delivery_payload(self, delivery: LoggedDelivery) -> bytes:
        details = await self._app_client.getitem(f"/app/hook/deliveries/{delivery.id}")
        return json.dumps(details["request"]["payload"]).encode()

    def _get_installation_token(
        self, installation_id: int, repository: Repository | None
    ) -> InstallationToken:
        repository_id = repository.id if repository else None
        key = (installation_id, repository_id)
        if key not in self._tokens:
            owner = repository.owner if repository else None
            self._tokens[key] = InstallationToken(
                self._app_client, installation_id, repository_id, owner
            )
        return self._tokens[key]

    async def _create_api(
        self, installation_id: int, repository: Repository, token: InstallationToken
    ) -> RepositoryApi:
        return RepositoryApi(
            repository,
            await self.get_identity(),
            token=token,
            read_client=self._create_client(installation_id, token, is_idempotent=True),
            write_client=self._create_client(installation_id, token, is_idempotent=False),
            installation_id=installation_id,
            pull_cache=self._pull_cache,
            workflow_runs=self._workflow_runs,
        )

    def _create_client(
        self, installation_id: int, token: InstallationToken, *, is_idempotent: bool
    ) -> GitHubClient:
        state = self._rate_limit_states.get(installation_id)
        if state is None:
            state = RateLimitState(installation_id, self._monitor)
            self._rate_limit_states[installation_id] = state
        return GitHubClient(
            self._http,
            self._api_url,
            token,
            state,
            is_idempotent=is_idempotent,
            response_cache=self._response_cache,
        )
