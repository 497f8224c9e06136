"""Named locks that are exclusive across all processes of the service."""

import asyncio
import copy
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import partial
from typing import Any, Self
from uuid import uuid4
from weakref import WeakValueDictionary

from sqlmodel import Session, col, delete, select

from app.core.clock import now
from app.store.signals import SignalBus
from app.store.tables.cluster import LockRow

TransactionRunner = Callable[[Callable[[Session], Any]], Awaitable[Any]]

# A worker's locks last as long as its lease. Other processes' locks expire after this time.
UNLEASED_LOCK_DURATION = timedelta(minutes=2)


class NamedLocks:
    def __init__(self, run: TransactionRunner | None, signals: SignalBus) -> None:
        """`run` is None if there is only one process, in which case no lock is stored."""
        self._run = run
        self._signals = signals
        self._holder = uuid4().hex
        self._is_leased = False
        self._local_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def with_lease(self, lease_id: str, run: TransactionRunner) -> Self:
        locks = copy.copy(self)
        locks._holder = lease_id
        locks._is_leased = True
        locks._run = run if self._run else None
        return locks

    @asynccontextmanager
    async def hold(self, name: str) -> AsyncIterator[None]:
        async with self._local_locks.setdefault(name, asyncio.Lock()):
            if not self._run:
                yield
                return
            try:
                async for _ in self._signals.watch(f"lock {name}", timeout_seconds=2):
                    if await self._run(partial(self._try_acquire, name)):
                        break
                yield
            finally:
                await asyncio.shield(self._release(name, self._run))

    async def list_held(self, prefix: str) -> set[str]:
        """Return the names of the held locks that start with `prefix`, without the prefix."""
        names = [
            name
            for name, lock in self._local_locks.items()
            if lock.locked() and name.startswith(prefix)
        ]
        if self._run:
            query = select(LockRow.name).where(
                col(LockRow.name).startswith(prefix, autoescape=True)
            )
            names += await self._run(lambda db: db.exec(query).all())
        return {name.removeprefix(prefix) for name in names}

    def _try_acquire(self, name: str, db: Session) -> bool:
        row = db.get(LockRow, name)
        if row and row.holder != self._holder and (row.until is None or row.until > now()):
            return False
        expires_at = None if self._is_leased else now() + UNLEASED_LOCK_DURATION
        db.merge(LockRow(name=name, holder=self._holder, until=expires_at))
        return True

    async def _release(self, name: str, run: TransactionRunner) -> None:
        await run(lambda db: db.exec(delete(LockRow).filter_by(name=name, holder=self._holder)))
        self._signals.send(f"lock {name}")
