"""The HTTP client for GitHub: authentication, rate limits, replication lag and retries."""

import asyncio
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Protocol
from urllib.parse import urlsplit

import gidgethub
import gidgethub.abc
import httpx
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, wait_exponential

from app.core.errors import JanitorError
from app.github.errors import GitHubRateLimitedError, GitHubRefusedError, GitHubUnavailableError
from app.github.rate_limits import RateLimitState as RateLimitState
from app.github.response_cache import ResponseCache
from app.github.responses import create_response_error, is_access_denial
from app.system import http_client

API_VERSION = "2022-11-28"
MAX_REQUEST_ATTEMPTS = 5
# GraphQL reports this error with HTTP status 200.
GRAPHQL_SERVER_ERROR_PREFIX = "Something went wrong while executing your query"
TOKEN_REJECTED_MESSAGE = "GitHub does not yet accept the access token that it has just issued."


def create_http_client() -> httpx.AsyncClient:
    # GitHub's own request timeout is 10 seconds.
    return http_client.create_http_client(
        headers={"x-github-api-version": API_VERSION}, timeout=20, follow_redirects=True
    )


def get_graphql_url(api_url: str) -> str:
    """Return the GraphQL endpoint.

    Enterprise Server serves `/api/graphql` next to `/api/v3`. Other hosts serve it under the REST
    root.
    """
    return f"{api_url.rstrip('/').removesuffix('/v3')}/graphql"


def get_web_url(api_url: str) -> str:
    """Return the website's root URL for `api_url`.

    Enterprise Server serves its API under `/api/v3`. GitHub's own hosts use the subdomain `api.`.
    """
    parts = urlsplit(api_url)
    host = parts.netloc if parts.path.strip("/") else parts.netloc.removeprefix("api.")
    return f"{parts.scheme}://{host}"


class TokenProvider(Protocol):
    async def get_token(self) -> str: ...

    def invalidate_token(self, token: str) -> None: ...

    def get_lag_retry_delays(self, token: str) -> Sequence[float]:
        """Return the delay before each repetition of a request that `token` was denied."""

    def is_denial_premature(self, token: str, response: httpx.Response) -> bool:
        """Return whether the denial in `response` contradicts what `token` was just granted."""


class _UnprocessedError(GitHubUnavailableError):
    """GitHub did not process the request, so even a write can be retried."""


class GitHubClient(gidgethub.abc.GitHubAPI):
    """Sends authenticated REST and GraphQL requests.

    Unless `is_idempotent` is set, a request that may have taken effect is never retried. The outbox
    makes that decision.
    """

    def __init__(
        self,
        http: httpx.AsyncClient,
        api_url: str,
        token_provider: TokenProvider,
        rate_limit_state: RateLimitState,
        *,
        is_idempotent: bool,
        response_cache: ResponseCache | None = None,
    ) -> None:
        super().__init__("janitor", base_url=api_url)
        self.rate_limit_state = rate_limit_state
        # A pull request that an event has just named. A 404 for it is replication lag.
        self.expected_pull_number: int | None = None
        self._http = http
        self._token_provider = token_provider
        self._is_idempotent = is_idempotent
        self._response_cache = response_cache

    async def query(self, document: str, **variables: Any) -> Any:
        return await self._execute_query(document, variables, allow_partial=False)

    async def query_partial(self, document: str, **variables: Any) -> Any:
        """Like `query`, but a field that GitHub refuses or cannot resolve is None."""
        return await self._execute_query(document, variables, allow_partial=True)

    async def _execute_query(
        self, document: str, variables: Mapping[str, Any], *, allow_partial: bool
    ) -> Any:
        try:
            return await self.graphql(
                document, endpoint=get_graphql_url(self.base_url), **variables
            )
        except gidgethub.GraphQLException as error:
            first_error = (
                error.response["errors"][0] if isinstance(error, gidgethub.QueryError) else {}
            )
            if first_error.get("message", "").startswith(GRAPHQL_SERVER_ERROR_PREFIX):
                raise GitHubUnavailableError("GitHub failed while it ran a query.") from error
            if allow_partial and first_error and error.response.get("data") is not None:
                return error.response["data"]
            raise GitHubRefusedError(200, f"GitHub refused a GraphQL request: {error}.") from error

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def is_token_accepted(self, token: str, path: str) -> bool:
        """Return whether GitHub lets `token`, instead of this client's own, read `path`."""
        url = httpx.URL(self.base_url.rstrip("/") + path)
        response = await self._send_with_token(token, "GET", url, {"user-agent": self.requester})
        return not is_access_denial(response)

    async def _request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes = b""
    ) -> tuple[int, Mapping[str, str], bytes]:
        if method == "GET" and self._response_cache:
            response = await self._send_conditional_request(self._response_cache, url, headers)
        else:
            response = await self.send_request(method, url, headers, body)
        return response.status_code, response.headers, response.content

    async def _send_conditional_request(
        self, cache: ResponseCache, url: str, headers: Mapping[str, str]
    ) -> httpx.Response:
        key = (url, headers["accept"])
        cached_response = cache.get_response(key)
        if cached_response:
            headers = {**headers, "if-none-match": cached_response.headers["etag"]}
        response = await self.send_request("GET", url, headers)
        if cached_response and response.status_code == httpx.codes.NOT_MODIFIED:
            return cached_response
        cache.add_response(key, response)
        return response

    async def send_request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes = b""
    ) -> httpx.Response:
        target_url = httpx.URL(url)
        base_url = httpx.URL(self.base_url)
        if (target_url.scheme, target_url.netloc) != (base_url.scheme, base_url.netloc):
            raise JanitorError(
                f"GitHub pointed to {target_url.host}, which is not the configured API host."
            )
        error_counts: Counter[type[object]] = Counter()

        def should_stop(state: RetryCallState) -> bool:
            """Count attempts per error class.

            Otherwise a token that expired during an outage would be reported as rejected.
            """
            error_class = type(state.outcome and state.outcome.exception())
            error_counts[error_class] += 1
            return error_counts[error_class] == MAX_REQUEST_ATTEMPTS

        retrying = AsyncRetrying(
            retry=retry_if_exception(self._is_retryable),
            stop=should_stop,
            wait=_get_backoff_seconds,
            reraise=True,
        )
        monitor = self.rate_limit_state.monitor
        try:
            response: httpx.Response = await retrying(
                self._send_once, method, target_url, headers, body
            )
        except GitHubUnavailableError as outage:
            if self._is_idempotent and not isinstance(outage, GitHubRateLimitedError):
                await monitor.record_outage(outage.cause)
            raise
        await monitor.record_success()
        return response

    def _is_retryable(self, error: BaseException) -> bool:
        match error:
            case GitHubRateLimitedError():
                return error.is_brief
            case _UnprocessedError() | GitHubRefusedError(status=401):
                return True
        return self._is_idempotent and isinstance(error, GitHubUnavailableError)

    async def _send_once(
        self, method: str, url: httpx.URL, headers: Mapping[str, str], body: bytes
    ) -> httpx.Response:
        is_write = not self._is_idempotent
        is_graphql = url == get_graphql_url(self.base_url)
        await self.rate_limit_state.wait_until_allowed(is_write=is_write, is_graphql=is_graphql)
        token = await self._token_provider.get_token()
        response = await self._send_with_token(token, method, url, headers, body)
        for delay_seconds in self._token_provider.get_lag_retry_delays(token):
            if not is_access_denial(response):
                break
            await asyncio.sleep(delay_seconds)
            response = await self._send_with_token(token, method, url, headers, body)
        if response.request.method != method:
            raise GitHubRefusedError(
                301, f"GitHub redirected {method} {url.path} without acting on it."
            )
        await self.rate_limit_state.check_response(
            response, is_write=is_write, is_graphql=is_graphql
        )
        if response.is_success or response.status_code == httpx.codes.NOT_MODIFIED:
            return response
        is_premature = self._token_provider.is_denial_premature(token, response)
        if response.status_code == 401:
            self._token_provider.invalidate_token(token)
        if is_premature:
            raise _UnprocessedError(TOKEN_REJECTED_MESSAGE)
        if response.status_code == 404 and self._is_expected_pull(url):
            raise _UnprocessedError(f"GitHub does not show #{self.expected_pull_number} yet.")
        raise create_response_error(response)

    def _is_expected_pull(self, url: httpx.URL) -> bool:
        pull_match = re.search(r"/pulls/(\d+)(/[a-z]+)?$", url.path)
        return pull_match is not None and int(pull_match[1]) == self.expected_pull_number

    async def _send_with_token(
        self, token: str, method: str, url: httpx.URL, headers: Mapping[str, str], body: bytes = b""
    ) -> httpx.Response:
        authorized_headers = {**headers, "authorization": f"Bearer {token}"}
        try:
            async with self.rate_limit_state.in_flight:
                return await self._http.request(
                    method, url, headers=authorized_headers, content=body
                )
        except httpx.RequestError as error:
            raise GitHubUnavailableError(
                f"GitHub could not be reached ({type(error).__name__})."
            ) from error


def _get_backoff_seconds(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    if state.attempt_number == 1 and isinstance(error, GitHubRefusedError | _UnprocessedError):
        return 0  # If the token was rejected, the retry uses a new one.
    return wait_exponential(multiplier=0.25, max=2)(state)
