"""The server side of one HTTP exchange with a process in the sandbox."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NoReturn

import h11
import msgspec

from app.agents.gateway.request_filter import RequestRejectedError

MAX_REQUEST_BYTES = 32 * 2**20
KEEP_ALIVE_INTERVAL_SECONDS = 15


@dataclass(frozen=True)
class GatewayRequest:
    method: str
    target: str
    headers: Mapping[str, str]
    body: bytes


class HttpExchange:
    """One request and its response.

    Connections are not reused, so a disconnect always means that the client has cancelled the
    request.
    """

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._protocol = h11.Connection(h11.SERVER)
        self._is_between_events = True
        # Whether `keep_alive` sent status 200 before the provider had sent its own.
        self.has_provisional_status = False

    async def receive_request(self) -> GatewayRequest:
        head = await self._read_event()
        if not isinstance(head, h11.Request):
            raise ConnectionResetError
        headers = {name.decode(): value.decode("ascii", "ignore") for name, value in head.headers}
        content_length = int(headers.get("content-length", 0))
        body = bytearray()
        while max(content_length, len(body)) <= MAX_REQUEST_BYTES:
            if not isinstance(part := await self._read_event(), h11.Data):
                return GatewayRequest(
                    head.method.decode(), head.target.decode(), headers, bytes(body)
                )
            body += part.data
        raise RequestRejectedError(413, f"a request may be {MAX_REQUEST_BYTES // 2**20} MB at most")

    async def wait_for_disconnect(self) -> None:
        while await self._reader.read(2**16):
            pass

    async def keep_alive(self, content_type: str) -> NoReturn:
        """Send blank lines, so that the client's own timeouts do not expire and cause a resend."""
        while True:
            await asyncio.sleep(KEEP_ALIVE_INTERVAL_SECONDS)
            if self._protocol.our_state is h11.SEND_RESPONSE:
                await self.start_response(200, {"content-type": content_type})
                self.has_provisional_status = True
            if self._protocol.our_state is h11.SEND_BODY and self._is_between_events:
                await self.write_body(b"\n")

    async def start_response(self, status: int, headers: Mapping[str, str]) -> None:
        if self.has_provisional_status:
            return
        await self._send_event(
            h11.Response(status_code=status, headers=[*headers.items(), ("connection", "close")])
        )

    async def write_body(self, data: bytes) -> None:
        self._is_between_events = not data.strip()
        await self._send_event(h11.Data(data))

    async def end_response(self) -> None:
        await self._send_event(h11.EndOfMessage())

    async def send_response(self, status: int, headers: Mapping[str, str], body: bytes) -> None:
        await self.start_response(status, headers)
        await self.write_body(body)
        await self.end_response()

    async def send_error(self, status: int, message: str) -> None:
        """Send a JSON error, unless a response has started. The caller closes the connection."""
        if self._protocol.our_state in (h11.IDLE, h11.SEND_RESPONSE):
            error = {"type": "gateway", "code": status, "message": message}
            body = msgspec.json.encode({"error": error})
            await self.send_response(status, {"content-type": "application/json"}, body)

    async def _read_event(self) -> object:
        while (event := self._protocol.next_event()) is h11.NEED_DATA:
            self._protocol.receive_data(await self._reader.read(2**16))
        return event

    async def _send_event(self, event: h11.Event) -> None:
        if self._writer.is_closing():
            raise ConnectionResetError
        self._writer.write(self._protocol.send(event) or b"")
        await self._writer.drain()
