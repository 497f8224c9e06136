"""Signs, sends and logs webhooks. Tests can drop, duplicate and reorder deliveries."""

import asyncio
import hmac
import secrets
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

import httpx
import msgspec

from app.demo.github.background import BackgroundTasks
from app.demo.github.state.accounts import get_current_time

_FIRST_ID = 2**61 + 1  # Too large for a float to represent exactly.
_MAX_PAYLOAD_BYTES = 25 * 1024 * 1024
_TIMEOUT_SECONDS = 10


@dataclass(eq=False)
class WebhookAttempt:
    """One delivery attempt. `started` and `finished` are `time.perf_counter` values."""

    event: str
    action: str | None
    payload: dict[str, Any] = field(repr=False)
    guid: str = field(default_factory=lambda: str(uuid.uuid4()))
    redelivery: bool = False
    id: int = field(default=0, init=False)
    status_code: int = field(default=0, init=False)  # 0 means no response.
    headers: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    delivered_at: datetime = field(default_factory=get_current_time, init=False, repr=False)
    started: float = field(default=0, init=False, repr=False)
    finished: float = field(default=0, init=False, repr=False)


class WebhookSender:
    def __init__(self, app_id: int, background: BackgroundTasks, *, enterprise: bool) -> None:
        self.url: str | None = None  # While this is None, no webhook is sent or logged.
        self.secret = secrets.token_hex(20)
        self.form_encoded = False
        self.log: list[WebhookAttempt] = []  # Finished attempts, oldest first.
        self.app_id = app_id
        self._background = background
        self._enterprise = enterprise
        self._faults: list[tuple[str, str]] = []
        self._held: list[WebhookAttempt] | None = None
        self._pending_tasks: set[asyncio.Task[None]] = set()
        self._client = httpx.AsyncClient(
            # The receiver uses plain HTTP on loopback, and loading certificates is slow.
            verify=False,
            trust_env=False,
            timeout=_TIMEOUT_SECONDS,
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
        )

    def drop_next_deliveries(self, event: str = "", times: int = 1) -> None:
        """Drop the next `times` deliveries of `event`, and log them as failed.

        `event` is an event (`issues`), an event with its action (`issues.opened`), or empty for
        any.
        """
        self._faults += [("drop", event)] * times

    def duplicate_next_deliveries(self, event: str = "", times: int = 1) -> None:
        """Send each of the next deliveries of `event` twice."""
        self._faults += [("repeat", event)] * times

    @asynccontextmanager
    async def hold_deliveries(
        self, *, reverse: bool = False
    ) -> AsyncIterator[list[WebhookAttempt]]:
        """Buffer deliveries, and send them sequentially on exit.

        The caller may reorder the list.
        """
        held: list[WebhookAttempt] = []
        self._held = held
        try:
            yield held
        finally:
            self._held = None
        for delivery in reversed(held) if reverse else held:
            await self._deliver(delivery)

    async def redeliver(self, delivery: WebhookAttempt) -> None:
        await self._attempt_delivery(replace(delivery, redelivery=True))

    async def wait_until_delivered(self) -> None:
        """Wait until the deliveries that are currently in flight have finished."""
        if self._pending_tasks:
            await asyncio.wait(self._pending_tasks)

    def send(self, event: str, payload: dict[str, Any]) -> None:
        delivery = WebhookAttempt(event, payload.get("action"), payload)
        if self._held is not None:
            self._held.append(delivery)
            return
        task = self._background.start(self._deliver(delivery))
        self._pending_tasks.add(task)
        task.add_done_callback(self._pending_tasks.discard)

    async def close(self) -> None:
        await self._client.aclose()

    async def _deliver(self, delivery: WebhookAttempt) -> None:
        await self._attempt_delivery(delivery, is_dropped=self._consume_fault("drop", delivery))
        if self._consume_fault("repeat", delivery):
            await self.redeliver(delivery)

    def _consume_fault(self, fault: str, delivery: WebhookAttempt) -> bool:
        for event in (f"{delivery.event}.{delivery.action}", delivery.event, ""):
            if (fault, event) in self._faults:
                self._faults.remove((fault, event))
                return True
        return False

    async def _attempt_delivery(
        self, delivery: WebhookAttempt, *, is_dropped: bool = False
    ) -> None:
        body = msgspec.json.encode(delivery.payload)
        if self.url is None or len(body) > _MAX_PAYLOAD_BYTES:
            return
        if self.form_encoded:
            body = urlencode({"payload": body}).encode()
        delivery.headers = self._build_headers(delivery, body)
        delivery.started = time.perf_counter()
        delivery.status_code = (
            0 if is_dropped else await self._post_payload(self.url, body, delivery.headers)
        )
        delivery.finished = time.perf_counter()
        delivery.id = self.log[-1].id + 1 if self.log else _FIRST_ID
        self.log.append(delivery)
        self._background.notify()

    async def _post_payload(self, url: str, body: bytes, headers: dict[str, str]) -> int:
        try:
            return (await self._client.post(url, content=body, headers=headers)).status_code
        except httpx.TransportError:
            return 0

    def _build_headers(self, delivery: WebhookAttempt, body: bytes) -> dict[str, str]:
        headers = {
            "Accept": "*/*",
            "Content-Type": "application/x-www-form-urlencoded"
            if self.form_encoded
            else "application/json",
            "User-Agent": "GitHub-Hookshot/5e1f0c7",
            "X-GitHub-Delivery": delivery.guid,
            "X-GitHub-Event": delivery.event,
            "X-GitHub-Hook-ID": str(self.app_id + 1),
            "X-GitHub-Hook-Installation-Target-ID": str(self.app_id),
            "X-GitHub-Hook-Installation-Target-Type": "integration",
        }
        if self.secret:
            headers["X-Hub-Signature"] = (
                "sha1=" + hmac.digest(self.secret.encode(), body, "sha1").hex()
            )
            headers["X-Hub-Signature-256"] = (
                "sha256=" + hmac.digest(self.secret.encode(), body, "sha256").hex()
            )
        if self._enterprise:
            headers |= {
                "X-GitHub-Enterprise-Host": "127.0.0.1",
                "X-GitHub-Enterprise-Version": "3.19.0",
            }
        return headers
