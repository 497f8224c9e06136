"""A TLS client on top of an open connection.

uvloop's own discards the end of a response if the server closes while reading is paused.
"""

import asyncio
import ssl
from contextlib import suppress

from app.sandbox.socket_relay import StreamPair

CHUNK_BYTES = 1 << 16


class TlsClient:
    def __init__(self, connection: StreamPair, context: ssl.SSLContext, host: str) -> None:
        self._reader, self._writer = connection
        self._incoming = ssl.MemoryBIO()
        self._outgoing = ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=host)

    async def perform_handshake(self) -> None:
        while True:
            try:
                self._tls.do_handshake()
            except ssl.SSLWantReadError:
                await self._receive_records()
            else:
                return

    async def relay_request(self, head: bytes, client: StreamPair) -> None:
        """Send `head` and what `client` sends. Copy the response to it until the server closes."""
        client_reader, client_writer = client
        await self._write(head)
        upload = asyncio.create_task(self._copy_from(client_reader))
        try:
            while chunk := await self._read():
                client_writer.write(chunk)
                await client_writer.drain()
        finally:
            upload.cancel()

    async def _copy_from(self, source: asyncio.StreamReader) -> None:
        with suppress(OSError):
            while chunk := await source.read(CHUNK_BYTES):
                await self._write(chunk)

    async def _write(self, content: bytes) -> None:
        self._tls.write(content)
        self._writer.write(self._outgoing.read())
        await self._writer.drain()

    async def _read(self) -> bytes:
        while True:
            try:
                return self._tls.read(CHUNK_BYTES)
            except ssl.SSLWantReadError:
                await self._receive_records()
            except ssl.SSLEOFError:  # Many servers close without notice. HTTP has its own framing.
                return b""

    async def _receive_records(self) -> None:
        if self._outgoing.pending:
            self._writer.write(self._outgoing.read())
        if records := await self._reader.read(CHUNK_BYTES):
            self._incoming.write(records)
        else:
            self._incoming.write_eof()
