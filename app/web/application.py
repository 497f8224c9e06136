"""Builds the ASGI application."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from functools import partial

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from app.core.app_definition import AppDefinition
from app.core.errors import JanitorError
from app.service.service import Service
from app.service.setup_wizard import SetupWizard
from app.store.database import DatabaseUnavailableError
from app.text.redaction import Redactor
from app.web.auth import AuthMiddleware
from app.web.pages.setup import SetupPage
from app.web.routes import create_dashboard_routes
from app.web.webhook import WebhookEndpoint
lazy from app.web.metrics import (
    render_metrics,  # Imports prometheus_client on first use.
)

IDENTITY_TIMEOUT_SECONDS = 1  # GitHub waits ten seconds for the response to a delivery.


def create_application(
    app_definition: AppDefinition, service: Service, setup: SetupWizard, access_key: str
) -> ASGIApp:
    """Authenticate `POST /webhook` by its signature, and all other requests by `access_key`."""
    webhook = WebhookEndpoint(
        app_definition, service.inbox, service.environment, partial(_get_app_slug, service)
    )
    dashboard = create_dashboard_app(app_definition, service, setup, webhook.rejection_counts)
    authenticated_dashboard = AuthMiddleware(dashboard, access_key, service.environment)

    def dispatch_request(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if (scope["method"], scope["path"]) == ("POST", "/webhook"):
            return webhook(scope, receive, send)
        return authenticated_dashboard(scope, receive, send)

    return dispatch_request


def create_dashboard_app(
    app_definition: AppDefinition,
    service: Service,
    setup: SetupWizard,
    rejection_counts: dict[int, int],
) -> Starlette:
    async def get_health(_: Request) -> Response:
        if problems := await service.check_health():
            return JSONResponse({"ok": False, "problems": problems}, 503)
        return JSONResponse({"ok": True})

    async def get_metrics(_: Request) -> Response:
        return await render_metrics(app_definition.registry, service, rejection_counts)

    return Starlette(
        routes=[
            Route("/healthz", get_health),
            Route("/metrics", get_metrics),
            *SetupPage(setup, Redactor(service.list_secrets, local_paths=())).create_routes(),
            *create_dashboard_routes(app_definition.registry, service),
        ],
        exception_handlers={DatabaseUnavailableError: _handle_database_outage},
    )


async def _handle_database_outage(_: Request, error: Exception) -> Response:
    return PlainTextResponse(str(error), 503, {"retry-after": "5"})


async def _get_app_slug(service: Service) -> str:
    """Return the App's cached slug, or "" if GitHub has been unreachable since start-up."""
    if service.app:
        with suppress(JanitorError, TimeoutError):
            async with asyncio.timeout(IDENTITY_TIMEOUT_SECONDS):
                return (await service.app.get_identity()).slug
    return ""
