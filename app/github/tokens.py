"""The App's JWT and installation tokens. They are cached in memory and never stored."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import httpx
import jwt

from app.github.client import TOKEN_REJECTED_MESSAGE, GitHubClient
from app.github.errors import (
    AccessLostError,
    GitHubNotFoundError,
    GitHubRefusedError,
    GitHubUnavailableError,
)
from app.github.models import Installation
from app.github.responses import get_accepted_permissions

# For this long after a token is issued, some of GitHub's servers may not know it.
MAX_TOKEN_LAG_SECONDS = 60
# The delays between probes of a new token, and between repetitions once it is known to lag.
PROBE_DELAYS_SECONDS = (0, 0.1, 0.25, 0.5, 1, 2, 4)
LAG_RETRY_DELAYS_SECONDS = (0, 0.25, 0.5, 1)


class _RenewableToken(ABC):
    def __init__(self, lifetime_seconds: float) -> None:
        self._lifetime_seconds = lifetime_seconds
        self._token = ""
        self._renew_at = 0.0
        self._lock = asyncio.Lock()

    @abstractmethod
    async def _issue_token(self) -> str: ...

    async def get_token(self) -> str:
        async with self._lock:
            # Use the wall clock: the monotonic clock stops during system suspend.
            if time.time() >= self._renew_at:
                self._token = await self._issue_token()
                self._renew_at = time.time() + self._lifetime_seconds
            return self._token

    def invalidate_token(self, token: str) -> None:
        if token == self._token:
            self._renew_at = 0

    def get_lag_retry_delays(self, token: str) -> Sequence[float]:
        return ()

    def is_denial_premature(self, token: str, response: httpx.Response) -> bool:
        return False


class AppJwt(_RenewableToken):
    def __init__(self, app_id: str, private_key: str) -> None:
        super().__init__(lifetime_seconds=7 * 60)
        self._app_id = app_id
        self._private_key = private_key

    async def _issue_token(self) -> str:
        key = await asyncio.to_thread(jwt.Key.load, self._private_key, "RS256")
        issued_at = int(time.time()) - 60  # GitHub's clock may be behind the local one.
        return jwt.encode(
            {"iss": self._app_id, "iat": issued_at, "exp": issued_at + 10 * 60}, key, "RS256"
        )


class InstallationToken(_RenewableToken):
    """A token that is scoped to one repository.

    If `repository_id` is None, it has `permissions` on all of the installation's repositories. By
    default, it can then only list them.
    """

    def __init__(
        self,
        app_client: GitHubClient,
        installation_id: int,
        repository_id: int | None,
        owner: str | None = None,
        permissions: Mapping[str, str] | None = None,
    ) -> None:
        # The token is valid for 60 minutes. The margin lets a slow clone finish.
        super().__init__(lifetime_seconds=45 * 60)
        self._app_client = app_client
        self.installation_id = installation_id  # Changes when `owner` reinstalls the App.
        self._owner = owner
        self._scope: dict[str, object] = {"permissions": permissions or {"metadata": "read"}}
        self._probe_path = "/installation/repositories?per_page=1"
        if repository_id:
            self._scope = {"repository_ids": [repository_id]}
            self._probe_path = f"/repositories/{repository_id}"
        self._permissions: dict[str, str] = {}
        self._issued_at = 0.0
        self._is_accepted = False
        self._has_lagged = False

    @property
    def is_new(self) -> bool:
        """Whether a denial of access may only mean that the token has not been replicated yet."""
        return time.time() - self._issued_at < MAX_TOKEN_LAG_SECONDS

    async def get_token(self) -> str:
        """Return a token that GitHub has accepted at least once."""
        token = await super().get_token()
        async with self._lock:
            if token == self._token and self.is_new and not self._is_accepted:
                await self._wait_until_accepted()
            return self._token

    def get_lag_retry_delays(self, token: str) -> Sequence[float]:
        if not self.is_new:
            return ()
        return LAG_RETRY_DELAYS_SECONDS if self._has_lagged else LAG_RETRY_DELAYS_SECONDS[:1]

    def is_denial_premature(self, token: str, response: httpx.Response) -> bool:
        if not self.is_new:
            return False
        if response.status_code == 401:
            return True
        alternatives = get_accepted_permissions(response).split(";")
        return any(
            all(map(self.has_permission, alternative.split(","))) for alternative in alternatives
        )

    def has_permission(self, permission: str) -> bool:
        """Return whether the token was issued with `permission`, such as `contents=read`."""
        name, _, level = permission.strip().partition("=")
        return self._permissions.get(name) in (level, "write")

    def create_read_token(self, repository_name: str) -> InstallationToken:
        """Return a token that can only read the code of another repository of this installation."""
        token = InstallationToken(self._app_client, self.installation_id, None, self._owner)
        token._scope = {"repositories": [repository_name], "permissions": {"contents": "read"}}
        token._probe_path = f"/repos/{self._owner}/{repository_name}"
        return token

    async def has_write_permission(self, permission: str) -> bool:
        if self._permissions.get(permission) != "write":
            # The permission may have been granted after the token was issued.
            self.invalidate_token(self._token)
            await self.get_token()
        return self._permissions.get(permission) == "write"

    async def _issue_token(self) -> str:
        try:
            response = await self._request_token()
        except GitHubRefusedError as error:
            if error.status == 401:  # GitHub rejected the App's private key.
                raise
            raise AccessLostError(
                "Janitor no longer has access to this repository.", error.cause
            ) from error
        self._permissions = response.get("permissions", {})
        self._issued_at = time.time()
        self._is_accepted = False
        self._has_lagged = False
        return str(response["token"])

    async def _wait_until_accepted(self) -> None:
        """Probe with the same token, because another one would be even newer."""
        for delay_seconds in PROBE_DELAYS_SECONDS:
            await asyncio.sleep(delay_seconds)
            if await self._app_client.is_token_accepted(self._token, self._probe_path):
                self._is_accepted = True
                return
            self._has_lagged = True
        raise GitHubUnavailableError(TOKEN_REJECTED_MESSAGE)

    async def _request_token(self) -> Any:
        try:
            return await self._app_client.post(
                f"/app/installations/{self.installation_id}/access_tokens", data=self._scope
            )
        except GitHubNotFoundError:
            # Stored jobs, timers and schedules name an installation that a reinstall has replaced.
            current_id = await self._find_installation_id()
            if current_id is None or current_id == self.installation_id:
                raise
        self.installation_id = current_id
        return await self._request_token()

    async def _find_installation_id(self) -> int | None:
        if self._owner is None:
            return None
        async for item in self._app_client.getiter("/app/installations?per_page=100"):
            installation = Installation.model_validate(item)
            if installation.account.login.lower() == self._owner.lower():
                return installation.id
        return None
