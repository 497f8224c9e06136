"""Fault injection: errors, rate limits, latency, and hooks that run before or after a call."""

import asyncio
import math
import re
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from http import HTTPStatus

from app.demo.github.errors import ApiResponseError
from app.demo.github.exchange import RecordedExchange
from app.demo.github.state.accounts import SimulatedInstallation
from app.demo.github.state.behaviors import WriteLimit

_QUOTA_WINDOW_SECONDS = 3600


@dataclass
class _CallHook:
    call: str
    after: bool
    times: float
    action: Callable[[], Awaitable[object]]


@dataclass
class _RateLimit:
    owner: str | None
    call: str
    seconds: int
    status: int
    primary: bool
    ends_at: float | None = None


@dataclass
class _Quota:
    reset: int
    used: int = 0


class FaultInjector:
    """Injects faults into the requests that match `call`.

    `call` is an operation ID such as `pulls/create`, or a regular expression that is searched for
    in a string such as `POST /repos/acme/widgets/pulls`.
    """

    def __init__(self) -> None:
        self.latency = 0.0  # Seconds added to every request.
        self.hourly_quota = 5000
        self._hooks: list[_CallHook] = []
        self._limits: list[_RateLimit] = []
        self._quotas: dict[tuple[SimulatedInstallation, str], _Quota] = {}
        self._write_times: defaultdict[SimulatedInstallation, list[float]] = defaultdict(list)

    def fail(self, call: str, status: int = 502, *, after: bool = False, times: float = 1) -> None:
        """Respond to `call` with `status`, `times` times (`math.inf` is allowed).

        With `after`, the call takes effect before the error is returned.
        """

        async def raise_error() -> None:
            raise ApiResponseError(status, HTTPStatus(status).phrase)

        self.intercept(call, raise_error, after=after, times=times)

    def intercept(
        self,
        call: str,
        action: Callable[[], Awaitable[object]],
        *,
        after: bool = False,
        times: float = 1,
    ) -> None:
        """Block `call` while `action` runs, such as a push for a race or a sleep for a timeout."""
        self._hooks.append(_CallHook(call, after, times, action))

    def rate_limit(
        self,
        owner: str | None = None,
        *,
        call: str = "",
        seconds: int = 1,
        status: int = 403,
        primary: bool = False,
    ) -> None:
        """Reject API calls for `seconds`, starting at the next one that matches `call`.

        The limit applies to the installation of `owner`, or to all if `owner` is None.
        """
        self._limits.append(_RateLimit(owner, call, seconds, status, primary))

    def clear(self) -> None:
        self._hooks.clear()
        self._limits.clear()

    async def run_before_hooks(self, exchange: RecordedExchange) -> None:
        if self.latency:
            await asyncio.sleep(self.latency)
        await self._run_hooks(exchange, after=False)

    async def run_after_hooks(self, exchange: RecordedExchange) -> None:
        await self._run_hooks(exchange, after=True)

    def consume_quota(
        self, exchange: RecordedExchange, installation: SimulatedInstallation
    ) -> dict[str, str]:
        """Count one API call and return its rate limit headers, or raise a rate limit error."""
        current_time = time.time()
        resource = "graphql" if exchange.operation == "graphql" else "core"
        quota = self._quotas.get((installation, resource))
        if quota is None or quota.reset <= current_time:
            quota = self._quotas[installation, resource] = _Quota(
                int(current_time) + _QUOTA_WINDOW_SECONDS
            )
        for limit in self._limits:
            if limit.owner not in (None, installation.account.login):
                continue
            if limit.ends_at is None and _matches_call(limit.call, exchange):
                limit.ends_at = current_time + limit.seconds
            if limit.ends_at is None or limit.ends_at <= current_time:
                continue
            if limit.primary:
                raise self._create_quota_error(
                    limit.status, installation, resource, math.ceil(limit.ends_at)
                )
            headers = self._build_quota_headers(resource, quota) | {
                "Retry-After": str(math.ceil(limit.ends_at - current_time))
            }
            raise ApiResponseError(
                limit.status, "You have exceeded a secondary rate limit.", headers=headers
            )
        if quota.used >= self.hourly_quota:
            raise self._create_quota_error(403, installation, resource, quota.reset)
        quota.used += 1
        return self._build_quota_headers(resource, quota)

    def refund_quota(self, installation: SimulatedInstallation) -> dict[str, str]:
        """Uncount a REST call that was answered with 304, and return its rate limit headers."""
        quota = self._quotas[installation, "core"]
        quota.used -= 1
        return self._build_quota_headers("core", quota)

    def consume_write_allowance(
        self, installation: SimulatedInstallation, limits: Iterable[WriteLimit]
    ) -> None:
        """Count one content-creating request, or raise if it would exceed one of `limits`."""
        current_time = time.time()
        write_times = self._write_times[installation]
        for limit in limits:
            if len(write_times) < limit.count:
                continue
            remaining_seconds = write_times[-limit.count] + limit.window_seconds - current_time
            if remaining_seconds > 0:
                raise ApiResponseError(
                    403,
                    "You have exceeded a secondary rate limit and have been temporarily blocked "
                    "from content creation. Please retry your request again later.",
                    headers={"Retry-After": str(math.ceil(remaining_seconds))},
                )
        write_times.append(current_time)

    def _create_quota_error(
        self, status: int, installation: SimulatedInstallation, resource: str, reset: int
    ) -> ApiResponseError:
        headers = self._build_quota_headers(resource, _Quota(reset, self.hourly_quota))
        return ApiResponseError(
            status,
            f"API rate limit exceeded for installation ID {installation.id}.",
            headers=headers,
        )

    def _build_quota_headers(self, resource: str, quota: _Quota) -> dict[str, str]:
        return {
            "X-RateLimit-Limit": str(self.hourly_quota),
            "X-RateLimit-Remaining": str(self.hourly_quota - quota.used),
            "X-RateLimit-Used": str(quota.used),
            "X-RateLimit-Reset": str(quota.reset),
            "X-RateLimit-Resource": resource,
        }

    async def _run_hooks(self, exchange: RecordedExchange, *, after: bool) -> None:
        for hook in self._hooks:
            if hook.times > 0 and hook.after == after and _matches_call(hook.call, exchange):
                hook.times -= 1
                await hook.action()


def _matches_call(call: str, exchange: RecordedExchange) -> bool:
    return (
        call == exchange.operation
        or re.search(call, f"{exchange.method} {exchange.path}") is not None
    )
