"""Wires the handlers and the bots into the platform."""

import gc
from functools import cache

from app.cli import application
from app.core.app_definition import AppDefinition, EventRouter
from app.core.requests import RoutingResult
from bots import REGISTRY
lazy from handlers import (
    WebhookRouter,  # most commands route nothing, and need not wait for its parsers
)

LOADED_OBJECTS = (
    200_000  # Imports create little garbage, and GC passes would take 10% of the load time.
)


def create_app_definition() -> AppDefinition:
    @cache
    def get_router() -> EventRouter:
        return WebhookRouter(REGISTRY)

    def route_event(event: str, body: bytes, app_slug: str = "") -> RoutingResult:
        return get_router()(event, body, app_slug)

    return AppDefinition(REGISTRY, route_event)


def main() -> None:
    gc.set_threshold(LOADED_OBJECTS)
    try:
        application.run_cli(create_app_definition())
    finally:
        gc.freeze()  # Skips a full garbage collection at exit.


if __name__ == "__main__":
    main()
