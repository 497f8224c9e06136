"""Runs the service behind uvicorn until it receives a stop signal."""

import socket
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, aclosing, nullcontext

import uvicorn
from sse_starlette.sse import AppStatus
from starlette.types import ASGIApp

from app.core.app_definition import AppDefinition
from app.core.errors import JanitorError
from app.service.process import acquire_state_directory, mark_process_ready
from app.service.service import run_service
from app.service.setup_wizard import SetupWizard
from app.settings.environment import Environment
from app.settings.sections.service import ServiceSettings
from app.settings.state_directory import ServiceInfo, get_or_create_access_key
from app.web.application import create_application

# How long another thread may hold the GIL while a webhook waits. The default is 5 ms, and a value
# far below 1 ms causes thrashing.
SWITCH_INTERVAL_SECONDS = 0.001
# A browser cannot open a wildcard address.
LOOPBACK_BY_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class _Server(uvicorn.Server):
    def __init__(self, application: ASGIApp) -> None:
        super().__init__(
            uvicorn.Config(
                application,
                lifespan="off",
                ws="none",
                access_log=False,
                log_config=None,  # uvicorn logs through the service's handlers.
                proxy_headers=False,  # AuthMiddleware reads the X-Forwarded headers.
                server_header=False,
                timeout_graceful_shutdown=5,
            )
        )

    def stop(self) -> None:
        self.should_exit = True
        # uvicorn waits for open responses, and event streams never finish. sse-starlette ends
        # them when this flag is set; its own signal hook is bypassed by `capture_signals`.
        AppStatus.should_exit = True

    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """Disable uvicorn's handlers, which would re-raise the signal before agents are stopped."""
        return nullcontext()


async def serve(
    app_definition: AppDefinition,
    environment: Environment,
    seed: ServiceSettings | None,
    address: tuple[str, int],
    announce: Callable[[ServiceInfo], None],
    *,
    with_worker: bool,
) -> None:
    """Run the service. Raise CancelledError if a signal stops it during start-up."""
    sys.setswitchinterval(SWITCH_INTERVAL_SECONDS)
    with acquire_state_directory(environment.state_dir), _open_listener(*address) as listener:
        key = get_or_create_access_key(environment.state_dir)
        environment.register_secret(key)
        async with (
            run_service(app_definition, environment, seed, with_worker=with_worker) as service,
            aclosing(SetupWizard(app_definition.registry, service)) as setup,
        ):
            server = _Server(create_application(app_definition, service, setup, key))
            url = _format_url(address[0], listener.getsockname()[1])
            announce(mark_process_ready(service, url, server.stop))
            await server.serve([listener])


def _format_url(host: str, port: int) -> str:
    host = LOOPBACK_BY_WILDCARD.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _open_listener(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise JanitorError(
            f"{host}:{port} cannot be listened on: {error.strerror}.", "Try another --port."
        ) from error
