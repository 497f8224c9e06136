"""Relays signals between the processes that share a PostgreSQL database, with NOTIFY."""

import asyncio
from contextlib import suppress
from functools import partial
from uuid import uuid4

import psycopg
from sqlalchemy import Engine

from app.store.signals import COMMIT_SIGNAL, SignalBus

NOTIFY_CHANNEL = "janitor"
# A sender can crash between its commit and its signal, so subscribers also wake periodically.
POLL_INTERVAL_SECONDS = 2
RECONNECT_DELAY_SECONDS = 1


class PostgresSignalRelay:
    def __init__(self, engine: Engine, signals: SignalBus) -> None:
        _, connect_arguments = engine.dialect.create_connect_args(engine.url)
        self._connect = partial(
            psycopg.AsyncConnection.connect, autocommit=True, **connect_arguments
        )
        self._signals = signals
        self._sender_id = uuid4().hex
        self._pending_topics: set[str] = set()
        self._has_pending = asyncio.Event()

    async def run_forever(self) -> None:
        """Send and receive signals until cancelled, and reconnect after errors."""
        self._signals.relay = self._enqueue
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._maintain_connections())
            while True:
                await asyncio.sleep(POLL_INTERVAL_SECONDS)
                self._signals.wake_all_subscribers()

    def _enqueue(self, topic: str) -> None:
        self._pending_topics.add(topic)
        self._has_pending.set()

    async def _maintain_connections(self) -> None:
        while True:
            with suppress(ExceptionGroup):  # Other users of the database report the outage.
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._listen())
                    tasks.create_task(self._send())
            await asyncio.sleep(RECONNECT_DELAY_SECONDS)

    async def _listen(self) -> None:
        async with await self._connect() as connection:
            await connection.execute(f"LISTEN {NOTIFY_CHANNEL}")
            self._signals.send_locally(COMMIT_SIGNAL)
            async for notification in connection.notifies():
                sender, _, topic = notification.payload.partition(" ")
                if sender != self._sender_id:
                    self._signals.send_locally(topic)

    async def _send(self) -> None:
        async with await self._connect() as connection:
            await connection.execute("SET synchronous_commit = off")
            while await self._has_pending.wait():
                self._has_pending.clear()
                payloads = [f"{self._sender_id} {topic}" for topic in self._pending_topics]
                self._pending_topics = set()
                await connection.execute(
                    "SELECT pg_notify(%s, payload) FROM unnest(%s::text[]) payload",
                    (NOTIFY_CHANNEL, payloads),
                )
