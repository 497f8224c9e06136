"""The ChatGPT login.

Codex obtains and refreshes it outside the sandbox, and this module reads it.
"""

import asyncio
import fcntl
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any

import jwt
from pydantic import ValidationError

from app.agents import codex
from app.agents.gateway.upstream import UpstreamAuth
from app.agents.programs import codex as codex_setup
from app.agents.rpc import Json, RpcCallError, RpcConnection
from app.agents.session import ModelAuthError, ModelUnavailableError
from app.core.errors import JanitorError
from app.core.model import Model

_REFRESH_MARGIN_SECONDS = 300  # A token is refreshed this long before it expires.
_CODEX_TIMEOUT_SECONDS = 60
# Codex needs these to reach its login server and open a browser. It inherits no secrets.
_INHERITED_VARIABLE_PREFIXES = (
    *(
        "PATH",
        "HOME",
        "BROWSER",
        "DISPLAY",
        "WAYLAND_DISPLAY",
        "WSL",
        "SSL_CERT_",
        "CODEX_CA_CERTIFICATE",
    ),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *(
        "CODEX_REFRESH_TOKEN_URL_OVERRIDE",
        "CODEX_REVOKE_TOKEN_URL_OVERRIDE",
        "CODEX_APP_SERVER_LOGIN_ISSUER",
    ),
)
_CODEX_SETTINGS = (
    'cli_auth_credentials_store="file"',
    'model_provider="openai"',
    "features.plugins=false",
    "features.apps=false",
)


class LoginTokens(Model):
    id_token: str
    access_token: str
    refresh_token: str
    account_id: str | None = None

    @property
    def account_description(self) -> str:
        plan = self.account_claims.get("chatgpt_plan_type", "unknown")
        return f"{_decode_claims(self.id_token).get('email', 'an unnamed account')} ({plan} plan)"

    @property
    def account_claims(self) -> Mapping[str, Any]:
        return _decode_claims(self.id_token).get("https://api.openai.com/auth") or {}

    def is_expiring_within(self, seconds: float) -> bool:
        return bool(
            _decode_claims(self.access_token).get("exp", float("inf")) < time.time() + seconds
        )


class DeviceCode(Model):
    url: str
    code: str


class ChatGptLogin:
    def __init__(
        self, home: Path, variables: Mapping[str, str], command: str = "janitor auth login"
    ) -> None:
        self.home = home
        self.remedy = f"Run `{command}`."
        inherited = {
            name: value
            for name, value in variables.items()
            if name.upper().startswith(_INHERITED_VARIABLE_PREFIXES)
        }
        self._environment = {**inherited, "CODEX_HOME": str(home)}
        # A cluster replaces this with a lock that all machines share.
        self.hold_cluster_lock: Callable[[], AbstractAsyncContextManager[None]] = nullcontext
        self._refresh_tasks: set[asyncio.Task[None]] = set()

    @property
    def url(self) -> str:
        base = codex_setup.read_settings(self.home).get(
            "chatgpt_base_url", "https://chatgpt.com/backend-api"
        )
        return f"{base.rstrip('/')}/codex"

    def read_tokens(self) -> LoginTokens | None:
        try:
            return LoginTokens.model_validate(codex_setup.read_auth_file(self.home).get("tokens"))
        except ValidationError:
            return None

    def list_secrets(self) -> list[str]:
        secrets = []
        if tokens := self.read_tokens():
            secrets += [tokens.id_token, tokens.access_token, tokens.refresh_token]
        if api_key := codex_setup.read_api_key(self.home):
            secrets.append(api_key)
        return secrets

    async def get_auth(self, rejected_auth: UpstreamAuth | None = None) -> UpstreamAuth:
        tokens = self.read_tokens()
        if not _is_usable(tokens, rejected_auth):
            # Shield the refresh: cancelling it could lose the rotated token, and so the login.
            refresh_task = asyncio.create_task(self._refresh(rejected_auth))
            self._refresh_tasks.add(refresh_task)
            refresh_task.add_done_callback(self._refresh_tasks.discard)
            await asyncio.shield(refresh_task)
            tokens = self.read_tokens()
        if tokens is None or tokens.is_expiring_within(0):
            raise ModelAuthError(
                "The ChatGPT login is missing, or has expired and could not be refreshed.",
                self.remedy,
            )

        headers = {"authorization": f"Bearer {tokens.access_token}"}
        if tokens.account_id:
            headers["chatgpt-account-id"] = tokens.account_id
        if tokens.account_claims.get("chatgpt_account_is_fedramp"):
            headers["x-openai-fedramp"] = "true"
        return UpstreamAuth(tokens.access_token, headers)

    async def wait_for_refreshes(self) -> None:
        await asyncio.gather(*self._refresh_tasks, return_exceptions=True)

    async def log_in(self, *, device_auth: bool) -> None:
        """Run Codex's interactive login in this process's terminal."""
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        async with self._spawn_codex(
            "login", *(["--device-auth"] if device_auth else [])
        ) as process:
            if await process.wait() or not self.read_tokens():
                raise JanitorError(
                    "The login was not completed.",
                    "Try again; with no browser here, add --device-auth.",
                )

    async def log_in_with_device_code(self, show: Callable[[DeviceCode], None]) -> None:
        """Log in without a terminal.

        `show` receives a code that the user enters on any device. Codex times out after 15 minutes.
        """
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        completion: asyncio.Future[Json] = asyncio.get_running_loop().create_future()

        def handle_message(method: str, params: Json) -> None:
            if method == "account/login/completed" and not completion.done():
                completion.set_result(params)

        try:
            async with (
                self._spawn_codex("app-server", stdin=PIPE, stdout=PIPE, stderr=PIPE) as process,
                RpcConnection.attach(process, handle_message) as connection,
            ):
                async with asyncio.timeout(_CODEX_TIMEOUT_SECONDS):
                    await codex.initialize_connection(connection)
                    response = await connection.call(
                        "account/login/start", {"type": "chatgptDeviceCode"}
                    )
                show(DeviceCode(url=response["verificationUrl"], code=response["userCode"]))
                outcome = await connection.wait_for(completion)
        except (RpcCallError, TimeoutError) as error:
            reason = error.cause if isinstance(error, RpcCallError) else "ChatGPT did not respond."
            raise JanitorError(
                f"The login could not start. {reason}", "Check the network, or use an API key."
            ) from None
        if not outcome.get("success"):
            raise JanitorError(
                f"The login was not completed ({outcome.get('error')}).", "Try again."
            )

    async def log_out(self) -> None:
        async with (
            self._hold_refresh_lock(),
            self._spawn_codex("logout", stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL) as process,
        ):
            await process.wait()
        (self.home / "auth.json").unlink(missing_ok=True)

    async def _refresh(self, rejected_auth: UpstreamAuth | None) -> None:
        if not self.home.is_dir():
            return
        async with self._hold_refresh_lock():
            if _is_usable(self.read_tokens(), rejected_auth):  # Another task refreshed it.
                return
            try:
                async with (
                    asyncio.timeout(_CODEX_TIMEOUT_SECONDS),
                    self._spawn_codex(
                        "app-server", stdin=PIPE, stdout=PIPE, stderr=PIPE
                    ) as process,
                    RpcConnection.attach(process, lambda method, params: None) as connection,
                ):
                    await codex.initialize_connection(connection)
                    for is_forced in (False, True):  # An expired token needs no forcing.
                        if not _is_usable(self.read_tokens(), rejected_auth):
                            with suppress(RpcCallError):  # The caller rereads the tokens.
                                await connection.call("account/read", {"refreshToken": is_forced})
                    await connection.close_stdin_and_wait_for_exit(timeout_seconds=2)
            except TimeoutError:
                raise ModelUnavailableError("Refreshing the ChatGPT login timed out.") from None

    @asynccontextmanager
    async def _hold_refresh_lock(self) -> AsyncIterator[None]:
        """Exclude all other jobs, processes and machines, because a refresh token is single-use."""
        with (self.home / "janitor-refresh.lock").open("w") as lock:
            while True:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    await asyncio.sleep(0.05)
            async with self.hold_cluster_lock():
                yield

    @asynccontextmanager
    async def _spawn_codex(
        self, *arguments: str, **streams: Any
    ) -> AsyncIterator[asyncio.subprocess.Process]:
        settings = [argument for setting in _CODEX_SETTINGS for argument in ("-c", setting)]
        process = await asyncio.create_subprocess_exec(
            codex_setup.find_binary(),
            *settings,
            *arguments,
            env=self._environment,
            cwd=self.home,
            **streams,
        )
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()


def create_service_login(state_dir: Path, variables: Mapping[str, str]) -> ChatGptLogin:
    return ChatGptLogin(state_dir / "agents" / "login", variables)


def create_user_login(variables: Mapping[str, str]) -> ChatGptLogin:
    """Return the login of the user's own Codex.

    It is used in place, because a copy would be invalid after the next refresh.
    """
    home = (
        Path(variables.get("CODEX_HOME") or Path(variables.get("HOME", "~"), ".codex"))
        .expanduser()
        .absolute()
    )
    return ChatGptLogin(home, variables, command="codex login")


def _is_usable(tokens: LoginTokens | None, rejected_auth: UpstreamAuth | None) -> bool:
    if tokens is None or tokens.is_expiring_within(_REFRESH_MARGIN_SECONDS):
        return False
    return rejected_auth is None or rejected_auth.secret != tokens.access_token


def _decode_claims(token: str) -> Mapping[str, Any]:
    try:
        return jwt.decode(token, options={"verify_signature": False})
    except jwt.InvalidTokenError:
        return {}
