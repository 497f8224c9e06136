"""Sends signed deliveries to a server on loopback, at a cost that is small beside any server's."""

import asyncio
import hmac
import itertools
import time
import uuid
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from urllib.parse import urlsplit

import httptools
import msgspec
import uvloop

CONNECTIONS = 64
TIMEOUT_SECONDS = 60  # seconds beyond the plan


class LoadGenerator:
    """Sends `deliveries` in a cycle, each with a new GUID. Any status but 2xx is an error."""

    def __init__(self, url, secret, deliveries):
        self._given = url, secret, deliveries
        self._url = urlsplit(url)
        self._templates = itertools.cycle(
            [self._build_template(secret, delivery) for delivery in deliveries]
        )
        self._guids = (
            f"{prefix}{n:012x}".encode()
            for prefix in [str(uuid.uuid4())[:24]]
            for n in itertools.count()
        )
        self.answered = 0

    async def send_at_max_rate(self, seconds):
        """Returns the deliveries a second."""
        started_at = time.perf_counter()
        before = self.answered

        async def keep_sending():
            with closing(await self._connect()) as connection:
                while time.perf_counter() - started_at < seconds:
                    await self._send(connection)

        async with asyncio.timeout(seconds + TIMEOUT_SECONDS):
            await asyncio.gather(*(keep_sending() for _ in range(CONNECTIONS)))
        return (self.answered - before) / (time.perf_counter() - started_at)

    async def send_at_rate(self, rate, count):
        """Send each delivery on a new connection, as GitHub does, and return the latencies."""
        with ProcessPoolExecutor(
            1
        ) as executor:  # or it would also time the simulators, which share this loop
            return await asyncio.wrap_future(
                executor.submit(_send_in_subprocess, self._given, rate, count)
            )

    async def _send_steadily(self, rate, count):
        started_at = time.perf_counter()

        async def send_one(due):
            with closing(await self._connect()) as connection:
                await self._send(connection)
            return time.perf_counter() - due

        tasks = []
        async with asyncio.timeout(count / rate + TIMEOUT_SECONDS):
            for due in (started_at + number / rate for number in range(count)):
                await asyncio.sleep(due - time.perf_counter())
                tasks.append(asyncio.create_task(send_one(due)))
            return await asyncio.gather(*tasks)

    async def _connect(self):
        _, connection = await asyncio.get_running_loop().create_connection(
            _Connection, "127.0.0.1", self._url.port
        )
        return connection

    async def _send(self, connection):
        head, rest = next(self._templates)
        status = await connection.send_request(head + next(self._guids) + rest)
        assert status in (200, 202), f"{self._url.geturl()} answered {status}"
        self.answered += 1

    def _build_template(self, secret, delivery):
        body = msgspec.json.encode(delivery.payload)
        lines = (
            f"POST {self._url.path} HTTP/1.1",
            f"Host: {self._url.netloc}",
            "User-Agent: GitHub-Hookshot/5e1f0c7",
            "Content-Type: application/json",
            f"Content-Length: {len(body)}",
            f"X-GitHub-Event: {delivery.event}",
            f"X-Hub-Signature-256: sha256={hmac.digest(secret.encode(), body, 'sha256').hex()}",
            "X-GitHub-Delivery: ",
        )
        return "\r\n".join(lines).encode(), b"\r\n\r\n" + body


def _send_in_subprocess(given, rate, count):
    return uvloop.run(LoadGenerator(*given)._send_steadily(rate, count))


class _Connection(asyncio.Protocol):
    def connection_made(self, transport):
        self._transport = transport
        self._status = None
        self._parser = httptools.HttpResponseParser(self)

    def send_request(self, request):
        self._status = asyncio.get_running_loop().create_future()
        self._transport.write(request)
        return self._status

    def data_received(self, data):
        self._parser.feed_data(data)

    def on_message_complete(self):
        self._status.set_result(self._parser.get_status_code())

    def connection_lost(self, error):
        if self._status and not self._status.done():
            self._status.set_exception(error or ConnectionResetError("The server hung up."))

    def close(self):
        self._transport.close()


async def capture_deliveries(github, *actions):
    """The deliveries that these actions would cause."""
    async with github.webhooks.hold_deliveries() as held:
        for action in actions:
            await action
        deliveries = held.copy()
        held.clear()
    return deliveries
