"""Sends an alert as JSON to the operator's command or URL."""

import asyncio
import json
import os
import shlex
import signal
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import httpx

from app.core.errors import JanitorError
from app.settings.sections.hook import is_url
from app.store.tables.deferred import AlertRow

# The last three let a command such as `notify-send` reach the desktop.
INHERITED_ENVIRONMENT_VARIABLES = (
    "PATH",
    "HOME",
    "LANG",
    "TZ",
    "DISPLAY",
    "XDG_RUNTIME_DIR",
    "DBUS_SESSION_BUS_ADDRESS",
)


@dataclass(frozen=True)
class AttentionHook:
    target: str
    redact: Callable[[str], str]
    timeout_seconds: float = 30

    async def __call__(self, alert: AlertRow) -> None:
        """Send `alert`. Errors never include `target`, because it often contains a token."""
        reason = self.redact(alert.reason)
        location = alert.repository + (f"#{alert.number}" if alert.number else "")
        message = {
            "id": f"{alert.repository_id}/{alert.key}",
            **alert.model_dump(mode="json", include={"repository", "number", "bot", "url"}),
            "reason": reason,
            "at": alert.created_at.isoformat(timespec="seconds"),
            "text": f"{location} needs a person: {reason}",
        }
        send = self._post_to_url if is_url(self.target) else self._run_command
        try:
            async with asyncio.timeout(self.timeout_seconds):
                await send(json.dumps(message).encode() + b"\n")
        except TimeoutError:
            raise JanitorError(
                f"The hook timed out after {self.timeout_seconds:g} seconds."
            ) from None

    async def _post_to_url(self, body: bytes) -> None:
        headers = {"content-type": "application/json"}
        try:
            async with (
                # The client is created in a thread, because it reads the CA certificates.
                await asyncio.to_thread(httpx.AsyncClient, timeout=None) as client,
                client.stream("POST", self.target, content=body, headers=headers) as response,
            ):
                if not response.is_success:
                    raise JanitorError(f"The hook's URL returned {response.status_code}.")
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise JanitorError(
                f"The hook's URL could not be reached ({type(error).__name__})."
            ) from None

    async def _run_command(self, body: bytes) -> None:
        try:
            process = await asyncio.create_subprocess_exec(
                *shlex.split(self.target),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.DEVNULL,
                env={
                    name: os.environ[name]
                    for name in INHERITED_ENVIRONMENT_VARIABLES
                    if name in os.environ
                },
                start_new_session=True,
            )
        except OSError as error:
            raise JanitorError(
                f"The hook's command cannot be started ({error.strerror})."
            ) from None
        try:
            await process.communicate(body)
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()
        if process.returncode:
            raise JanitorError(f"The hook's command ended with exit code {process.returncode}.")
