"""The bots and the webhook router that `app.main` passes to the platform."""

from dataclasses import dataclass
from typing import Protocol

from app.core.bot import BotRegistry
from app.core.requests import RoutingResult


class EventRouter(Protocol):
    def __call__(self, event: str, body: bytes, app_slug: str = "") -> RoutingResult:
        """Convert a delivery to requests, or raise MalformedDeliveryError.

        `app_slug` is the App's name in a mention, or empty if it is unknown.
        """


@dataclass(frozen=True)
class AppDefinition:
    registry: BotRegistry
    route_event: EventRouter
