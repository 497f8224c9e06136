"""Tracks the rate limits that GitHub reports, and delays requests until they end."""

import asyncio
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Literal

import httpx
import structlog

from app.core.clock import now
from app.domain.records.github_disruption import GitHubDisruption
from app.github.disruptions import DisruptionMonitor
from app.github.errors import GitHubRateLimitedError

# REST and GraphQL have separate hourly quotas. A secondary limit blocks writes, or all requests.
LimitScope = Literal["rest", "graphql", "writes", "all"]

MAX_CONCURRENT_REQUESTS = 20
# If GitHub names no time, the wait starts at the minimum and doubles with each rejection.
MIN_BACKOFF = timedelta(minutes=1)
MAX_BACKOFF_DOUBLINGS = 4
GRAPHQL_RATE_LIMIT_TYPES = ("RATE_LIMITED", "RATE_LIMIT")
TOO_QUICKLY_MESSAGE = "was submitted too quickly"  # It comes as a 422, or as a GraphQL error.

log = structlog.get_logger()


@dataclass
class RateLimitState:
    """The rate limits of one installation. Other installations continue while it is limited."""

    installation_id: int | None = None
    monitor: DisruptionMonitor = field(default_factory=DisruptionMonitor)
    in_flight: asyncio.Semaphore = field(
        default_factory=lambda: asyncio.Semaphore(MAX_CONCURRENT_REQUESTS), init=False
    )
    # The unused share of the hourly REST quota, as of the latest response.
    remaining_fraction: float = field(default=1, init=False)
    _resume_times: dict[LimitScope, datetime] = field(default_factory=dict, init=False)
    _rejection_counts: Counter[LimitScope] = field(default_factory=Counter, init=False)

    async def wait_until_allowed(self, *, is_write: bool, is_graphql: bool = False) -> None:
        """Wait for the end of a brief limit. A longer one raises GitHubRateLimitedError."""
        scopes = _list_scopes(is_write=is_write, is_graphql=is_graphql)
        # Another request can extend the limit during the sleep.
        while blocked_scopes := [scope for scope in scopes if self._is_blocked(scope)]:
            scope = max(blocked_scopes, key=self._resume_times.__getitem__)
            error = self._create_error(scope)
            if not error.is_brief:
                raise error
            await asyncio.sleep((error.until - now()).total_seconds())

    async def check_response(
        self, response: httpx.Response, *, is_write: bool, is_graphql: bool
    ) -> None:
        """Record the quota in `response`. Raises GitHubRateLimitedError if it is a rejection."""
        limit = _read_integer_header(response, "x-ratelimit-limit")
        remaining = _read_integer_header(response, "x-ratelimit-remaining")
        if limit and remaining is not None and not is_graphql:
            self.remaining_fraction = remaining / limit
        if not is_rate_limit_response(response, is_graphql=is_graphql):
            for scope in _list_scopes(is_write=is_write, is_graphql=is_graphql):
                del self._rejection_counts[scope]
            return
        is_quota_exhausted = remaining == 0
        if is_quota_exhausted:
            scope = "graphql" if is_graphql else "rest"
        else:
            scope = "writes" if is_write else "all"
        if not self._is_blocked(scope):  # Concurrent rejections count once.
            self._rejection_counts[scope] += 1
        resume_at = _read_resume_time(response, is_quota_exhausted=is_quota_exhausted)
        if resume_at is None:
            doublings = min(max(self._rejection_counts[scope] - 1, 0), MAX_BACKOFF_DOUBLINGS)
            resume_at = now() + MIN_BACKOFF * 2**doublings
        self._resume_times[scope] = max(resume_at, self._resume_times.get(scope, resume_at))
        error = self._create_error(scope)
        log.warning("rate limited", until=error.until.isoformat(), path=response.url.path)
        await self.report_limit(error)
        raise error

    async def report_limit(self, error: GitHubRateLimitedError) -> None:
        disruption = GitHubDisruption(
            kind="write_limit" if error.is_write_limit else "rate_limit",
            installation_id=self.installation_id,
            cause=error.cause,
            until=error.until,
        )
        await self.monitor.record_disruption(disruption)

    def _is_blocked(self, scope: LimitScope) -> bool:
        return scope in self._resume_times and self._resume_times[scope] > now()

    def _create_error(self, scope: LimitScope) -> GitHubRateLimitedError:
        return GitHubRateLimitedError(self._resume_times[scope], is_write_limit=scope == "writes")


def _list_scopes(*, is_write: bool, is_graphql: bool) -> list[LimitScope]:
    scopes: list[LimitScope] = ["all", "graphql" if is_graphql else "rest"]
    return [*scopes, "writes"] if is_write else scopes


def is_rate_limit_response(response: httpx.Response, *, is_graphql: bool) -> bool:
    match response.status_code:
        case 429:
            return True
        case 403:
            return (
                "retry-after" in response.headers
                or response.headers.get("x-ratelimit-remaining") == "0"
                or "rate limit" in response.text.lower()
            )
        case 422:
            return TOO_QUICKLY_MESSAGE in response.text
        case 200 if is_graphql and b'"errors":' in response.content:
            return any(
                error.get("type") in GRAPHQL_RATE_LIMIT_TYPES
                or TOO_QUICKLY_MESSAGE in error.get("message", "")
                for error in response.json().get("errors") or ()
            )
    return False


def _read_resume_time(response: httpx.Response, *, is_quota_exhausted: bool) -> datetime | None:
    if (delay_seconds := _read_integer_header(response, "retry-after")) is not None:
        return now() + timedelta(seconds=delay_seconds)
    if is_quota_exhausted and (reset_time := _read_integer_header(response, "x-ratelimit-reset")):
        return max(datetime.fromtimestamp(reset_time, UTC), now() + timedelta(seconds=1))
    return None


def _read_integer_header(response: httpx.Response, name: str) -> int | None:
    value = response.headers.get(name, "")
    return int(value) if value.isdecimal() else None
