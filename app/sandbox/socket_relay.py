"""Relays connections between a sandbox's loopback ports and the service's sockets."""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

StreamPair = tuple[asyncio.StreamReader, asyncio.StreamWriter]

MAX_CONNECTIONS = 128  # Keeps a sandbox from exhausting the service's file descriptors.
MAX_BACKLOG = 1024  # A Unix socket refuses connections beyond this, where TCP would retry.


@asynccontextmanager
async def serve_connections(
    listener: socket.socket, handle: Callable[[StreamPair], Awaitable[None]]
) -> AsyncIterator[None]:
    """Call `handle` for each connection to `listener`. On exit, close it and all connections."""
    handlers: set[asyncio.Task[None]] = set()

    async def serve_connection(stream: StreamPair) -> None:
        with suppress(OSError):  # Either peer may disconnect at any time.
            await handle(stream)

    def accept_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(handlers) >= MAX_CONNECTIONS:
            writer.close()
            return
        handler = asyncio.create_task(serve_connection((reader, writer)))
        handlers.add(handler)
        handler.add_done_callback(handlers.discard)
        handler.add_done_callback(lambda _: writer.close())

    server = await asyncio.start_server(accept_connection, sock=listener, backlog=MAX_BACKLOG)
    try:
        yield
    finally:
        server.close()
        for handler in handlers:
            handler.cancel()
        await asyncio.gather(*handlers, return_exceptions=True)


async def forward_to_unix_socket(path: Path, client: StreamPair) -> None:
    await splice_streams(client, await asyncio.open_unix_connection(path))


async def splice_streams(client: StreamPair, server: StreamPair) -> None:
    """Copy data in both directions until `server` reaches end-of-file."""
    client_reader, client_writer = client
    server_reader, server_writer = server
    with closing(server_writer):
        upload = asyncio.create_task(_copy_stream(client_reader, server_writer))
        try:
            await _copy_stream(server_reader, client_writer)
        finally:
            upload.cancel()


async def _copy_stream(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while (chunk := await source.read(1 << 16)) and not sink.is_closing():
            sink.write(chunk)
            await sink.drain()
    with suppress(OSError):
        if not sink.is_closing() and sink.can_write_eof():  # TLS has no half-close.
            sink.write_eof()
