"""Converts webhook payloads into requests. No handler does I/O."""

from collections.abc import Callable
from datetime import UTC, datetime

from msgspec import Struct

from app.core.bot import BotRegistry
from app.core.requests import RoutingResult
from app.domain.cases import STAGE_LABEL_PREFIX
from handlers import (
    checks,
    comments,
    installations,
    issues,
    merge_queue,
    outcomes,
    pulls,
    subscriptions,
)
from handlers.payloads import (
    InstallationPayload,
    LabelPayload,
    WebhookDelivery,
    WebhookHandler,
    decode_payload,
)

# By event, then by action. A push has no action.
HANDLERS: dict[str, dict[str, WebhookHandler]] = {
    **checks.HANDLERS,
    **comments.HANDLERS,
    **installations.HANDLERS,
    **issues.HANDLERS,
    **pulls.HANDLERS,
    **merge_queue.HANDLERS,
}
# A delivery's commands are submitted before its subscribers are notified.
HANDLER_TABLES = (HANDLERS, subscriptions.HANDLERS, outcomes.HANDLERS)


class IgnoredJsonObject(Struct):
    pass


class DeliveryEnvelope(Struct):
    action: str = ""
    installation: InstallationPayload | None = None
    label: LabelPayload | None = None


class WebhookRouter:
    events = frozenset(event for table in HANDLER_TABLES for event in table)

    def __init__(
        self, registry: BotRegistry, clock: Callable[[], datetime] = lambda: datetime.now(UTC)
    ) -> None:
        self._registry = registry
        self._clock = clock

    def __call__(self, event: str, body: bytes, app_slug: str = "") -> RoutingResult:
        """Return a delivery's requests, or why it has none. Raises MalformedDeliveryError."""
        if event not in self.events:
            decode_payload(body, IgnoredJsonObject)
            return RoutingResult(reason=f"Janitor does not act on `{event[:60]}` events.")
        envelope = decode_payload(body, DeliveryEnvelope)
        handlers = [
            handler
            for table in HANDLER_TABLES
            if (handler := table.get(event, {}).get(envelope.action))
        ]
        if not handlers:
            action = envelope.action[:60]
            return RoutingResult(
                reason=f"Janitor does not act on `{event}` with the action `{action}`."
            )
        if envelope.installation is None:
            return RoutingResult(
                reason="The delivery names no installation, so it was not sent to the App."
            )
        if envelope.label and envelope.label.name.startswith(STAGE_LABEL_PREFIX):
            return RoutingResult(reason="A case's label only shows its stage, and starts nothing.")
        delivery = WebhookDelivery(
            event, envelope.action, body, self._registry, self._clock(), app_slug
        )
        routings = [handler(delivery) for handler in handlers]
        requests = tuple(request for routing in routings for request in routing.requests)
        # The first handler's reason explains why no command started, even if subscribers run.
        return RoutingResult(requests=requests, reason=routings[0].reason)
