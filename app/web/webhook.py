"""`POST /webhook`: verifies, routes and stores a delivery before it responds."""

import hmac
from collections.abc import Awaitable, Callable, Mapping
from functools import lru_cache
from urllib.parse import parse_qsl

from starlette.types import Receive, Scope, Send

from app.core.app_definition import AppDefinition
from app.core.requests import MalformedDeliveryError
from app.jobs.queue.inbox import DeliveryNotStoredError, Inbox
from app.settings.environment import Environment

MAX_BODY_BYTES = 25 * 1024 * 1024  # GitHub's payload limit.
TOO_LARGE_MESSAGE = "The body is over 25 MB."


class DeliveryRejectedError(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class WebhookEndpoint:
    """A plain ASGI application: Starlette's middleware would cost more than most deliveries."""

    def __init__(
        self,
        app_definition: AppDefinition,
        inbox: Inbox,
        environment: Environment,
        get_app_slug: Callable[[], Awaitable[str]],
    ) -> None:
        self.rejection_counts = dict.fromkeys((400, 401, 413, 503), 0)  # By HTTP status.
        self._route_event = app_definition.route_event
        self._get_app_slug = get_app_slug
        self._inbox = inbox
        self._environment = environment

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        status, message = await self._handle_request(dict(scope["headers"]), receive)
        if status in self.rejection_counts:
            self.rejection_counts[status] += 1
        body = message.encode()
        headers = [
            (b"content-type", b"text/plain; charset=utf-8"),
            (b"content-length", b"%d" % len(body)),
        ]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    async def _handle_request(
        self, headers: Mapping[bytes, bytes], receive: Receive
    ) -> tuple[int, str]:
        """Return the status and text of the response."""
        try:
            return 202, await self._accept_delivery(headers, receive)
        except DeliveryRejectedError as error:
            return error.status, str(error)
        except MalformedDeliveryError as error:
            return 400, str(error)
        except DeliveryNotStoredError as error:
            return 503, error.cause

    async def _accept_delivery(self, headers: Mapping[bytes, bytes], receive: Receive) -> str:
        """Return the response text, which GitHub shows in the App's delivery log."""
        body = await self._read_verified_body(headers, receive)
        event = headers.get(b"x-github-event")
        guid = headers.get(b"x-github-delivery")
        if not event or not guid:
            raise MalformedDeliveryError(
                "The headers X-GitHub-Event and X-GitHub-Delivery are required."
            )
        if (
            headers.get(b"content-type", b"")
            .lower()
            .startswith(b"application/x-www-form-urlencoded")
        ):
            body = _extract_form_payload(body)
        routing = self._route_event(event.decode("latin-1"), body, await self._get_app_slug())
        if not routing.requests:
            return f"Ignored. {routing.reason}"
        await self._inbox.add_delivery(guid.decode("latin-1"), routing.requests)
        return "Stored."

    async def _read_verified_body(self, headers: Mapping[bytes, bytes], receive: Receive) -> bytes:
        if int(headers.get(b"content-length", 0)) > MAX_BODY_BYTES:
            raise DeliveryRejectedError(413, TOO_LARGE_MESSAGE)
        if not (secret := self._environment.webhook_secret):
            raise DeliveryRejectedError(
                401, "JANITOR_WEBHOOK_SECRET is not set, so no delivery can be verified."
            )
        if not (signature := headers.get(b"x-hub-signature-256")):
            raise DeliveryRejectedError(
                401, "The header X-Hub-Signature-256 is missing. Give the App a webhook secret."
            )
        body = await _read_body(receive)
        signer = _get_hmac_prototype(secret.get_secret_value()).copy()
        signer.update(body)
        if not hmac.compare_digest(signature, f"sha256={signer.hexdigest()}".encode()):
            raise DeliveryRejectedError(
                401,
                "The signature is wrong. The App's webhook secret must be JANITOR_WEBHOOK_SECRET.",
            )
        return body


async def _read_body(receive: Receive) -> bytes:
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message["body"]
        if len(body) > MAX_BODY_BYTES:
            raise DeliveryRejectedError(413, TOO_LARGE_MESSAGE)
        if not message["more_body"]:
            return body.take_bytes()
    raise MalformedDeliveryError("The client disconnected.")


@lru_cache(maxsize=1)
def _get_hmac_prototype(secret: str) -> hmac.HMAC:
    """Return an HMAC to copy. Initializing one takes longer than signing a delivery."""
    return hmac.new(secret.encode(), digestmod="sha256")


def _extract_form_payload(body: bytes) -> bytes:
    try:
        return dict(parse_qsl(body.decode(), max_num_fields=10))["payload"].encode()
    except (KeyError, ValueError) as error:
        raise MalformedDeliveryError("A form-encoded body must have a `payload` field.") from error
