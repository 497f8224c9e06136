"""Serves an ASGI application on a free loopback port, inside the caller's event loop."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

import uvicorn
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send


class _EmbeddedServer(uvicorn.Server):
    """A uvicorn server that installs no signal handlers."""

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def open(self, listener: socket.socket) -> None:
        self.config.load()
        self.lifespan = self.config.lifespan_class(self.config)
        await self.startup([listener])

    async def close(self) -> None:
        """Abort all connections.

        Uvicorn's own shutdown polls, and waits for unfinished requests.
        """
        for server in self.servers:
            server.close()
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        await asyncio.sleep(0)  # Let each request observe its disconnect.
        requests = list(self.server_state.tasks)
        for request in requests:
            request.cancel()
        await asyncio.gather(*requests, return_exceptions=True)


@asynccontextmanager
async def serve_on_loopback(asgi_app: ASGIApp) -> AsyncIterator[str]:
    """Yield the base URL, with no trailing slash. The application's lifespan is not run."""

    async def suppress_disconnects(scope: Scope, receive: Receive, send: Send) -> None:
        # Uvicorn would log an interrupted request as an error.
        with suppress(asyncio.CancelledError, ClientDisconnect):
            await asgi_app(scope, receive, send)

    config = uvicorn.Config(
        suppress_disconnects,
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        timeout_keep_alive=600,
    )
    server = _EmbeddedServer(config)
    # Asyncio disables Nagle's algorithm only if `proto` is TCP. With it, responses stall for 40 ms.
    with socket.socket(proto=socket.IPPROTO_TCP) as listener:
        listener.bind(("127.0.0.1", 0))
        await server.open(listener)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            await server.close()
