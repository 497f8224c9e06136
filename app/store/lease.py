"""A worker's lease. It may write while the lease is valid, and others take over on expiry."""

import asyncio
import math
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import lru_cache
from uuid import uuid4

import structlog
from sqlalchemy.exc import DBAPIError
from sqlmodel import Session, col, delete, func, select, update

from app.store.database import Database, DatabaseUnavailableError, Transaction
from app.store.tables.cluster import LEASE_DURATION, LockRow, WorkerRow, WorkerSlotRow

RENEW_INTERVAL_SECONDS = 2
# A worker stops this long before others would take over, so that its last GitHub write has
# completed.
EXPIRY_MARGIN_SECONDS = 5
RETRY_DELAY_SECONDS = 0.5
WORKER_LEFT_SIGNAL = "crew"

log = structlog.get_logger()


class LeaseLostError(asyncio.CancelledError):
    """A cancellation, so that work unwinds and no handler records it as a job's outcome."""


class WorkerLease:
    def __init__(self, database: Database, directory_id: str) -> None:
        self.id = f"{socket.gethostname()}-{uuid4().hex[:8]}"
        self.database = database.with_lease(self)
        self.retries_outages = True  # If False, an outage raises LeaseLostError.
        self._unfenced_database = database
        self._directory_id = directory_id
        self._lost = asyncio.Event()
        self._valid_until: float | None = None  # None until the lease is acquired.

    @asynccontextmanager
    async def hold(self) -> AsyncIterator[None]:
        await self._acquire()
        renewal_task = asyncio.create_task(self._renew_forever())
        try:
            yield
        finally:
            renewal_task.cancel()
            await self._release()

    async def wait_until_lost(self) -> None:
        # Only a lease on a shared database expires, and polling `is_valid` detects that.
        timeout_seconds = 1 if self._unfenced_database.is_shared else None
        while self.is_valid:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._lost.wait(), timeout_seconds)

    async def _acquire(self) -> None:
        """Insert the lease, and revoke that of the previous worker in this state directory.

        This process holds the directory's lock, which proves that the previous worker is dead.
        """
        started_at = _get_boot_time()
        is_shared = self._unfenced_database.is_shared
        host = socket.gethostname()

        def transaction(db: Session) -> None:
            delete_previous = delete(WorkerRow)
            if is_shared:
                delete_previous = delete_previous.filter_by(home=self._directory_id, host=host)
            db.exec(delete_previous)
            _delete_orphaned_rows(db)
            renewed_at = db.exec(select(func.now())).one() if is_shared else None
            db.add(WorkerRow(id=self.id, home=self._directory_id, host=host, renewed_at=renewed_at))

        await self._unfenced_database.run(transaction)
        self._extend(started_at if is_shared else math.inf)

    async def _release(self) -> None:
        """Delete the lease, so that other workers can take over immediately."""
        self._lost.set()

        def transaction(db: Session) -> None:
            db.exec(delete(WorkerRow).filter_by(id=self.id))
            _delete_orphaned_rows(db)

        with suppress(DatabaseUnavailableError):  # The lease then expires instead.
            await self._unfenced_database.run(transaction)
        self._unfenced_database.signals.send(WORKER_LEFT_SIGNAL)

    async def revoke_expired_and_list_valid(self) -> set[str]:
        """Revoke expired leases, and return the ids of the others."""

        def transaction(db: Session) -> set[str]:
            delete_expired = (
                delete(WorkerRow)
                .where(col(WorkerRow.renewed_at) < func.now() - LEASE_DURATION)
                .returning(col(WorkerRow.id))
            )
            if self._unfenced_database.is_shared and (
                expired_ids := db.scalars(delete_expired).all()
            ):
                log.warning("worker lease expired", workers=expired_ids)
                _delete_orphaned_rows(db)
            return set(db.exec(select(WorkerRow.id)))

        return await self.database.run(transaction)

    async def revoke_expired_and_check_queue_use(self) -> bool:
        """Return whether any worker with a valid lease uses the queue."""
        await self.revoke_expired_and_list_valid()
        query = select(WorkerRow.id).filter_by(uses_queue=True)
        return await self.database.run(lambda db: db.exec(query).first()) is not None

    async def register_queue_user(self) -> None:
        query = update(WorkerRow).filter_by(id=self.id).values(uses_queue=True)
        await self.database.run(lambda db: db.exec(query))

    @property
    def is_valid(self) -> bool:
        if self._valid_until is None:
            return False
        if _get_boot_time() > self._valid_until:
            self._lost.set()
        return not self._lost.is_set()

    def require_valid(self) -> None:
        if not self.is_valid:
            raise LeaseLostError

    async def run_fenced[T](
        self, run_once: Callable[[Transaction[T]], Awaitable[T]], transaction: Transaction[T]
    ) -> T:
        """Run `transaction` only if the lease's row still exists, and retry during an outage."""

        def run_if_leased(db: Session) -> T:
            if (
                self._unfenced_database.is_shared
                and not db.exec(select(WorkerRow.id).filter_by(id=self.id)).first()
            ):
                raise _LeaseRevokedError
            return transaction(db)

        while True:
            self.require_valid()
            try:
                return await run_once(run_if_leased)
            except _LeaseRevokedError:
                self._lost.set()
            except DatabaseUnavailableError as outage:
                if not self.retries_outages:
                    raise LeaseLostError from outage
                _log_outage(outage.cause, int(_get_boot_time()) // 60)
                await asyncio.sleep(RETRY_DELAY_SECONDS)

    async def _renew_forever(self) -> None:
        # A separate thread, so that no transaction can delay a renewal.
        executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix="lease")
        loop = asyncio.get_running_loop()
        try:
            while self._unfenced_database.is_shared and self.is_valid:
                started_at = _get_boot_time()
                with suppress(DBAPIError):
                    is_renewed = await loop.run_in_executor(executor, self._renew)
                    if is_renewed and self.is_valid:
                        self._extend(started_at)
                    else:
                        self._lost.set()
                await asyncio.sleep(RENEW_INTERVAL_SECONDS)
        finally:
            executor.shutdown(wait=False)

    def _renew(self) -> bool:
        statement = update(WorkerRow).filter_by(id=self.id).values(renewed_at=func.now())
        with self._unfenced_database.engine.connect() as connection:
            connection.execution_options(isolation_level="AUTOCOMMIT")
            return connection.execute(statement).rowcount != 0

    def _extend(self, since: float) -> None:
        self._valid_until = since + LEASE_DURATION.total_seconds() - EXPIRY_MARGIN_SECONDS


class _LeaseRevokedError(Exception):
    """Aborts a transaction whose lease has been deleted by another worker."""


@lru_cache(maxsize=1)
def _log_outage(cause: str, _minute: int) -> None:
    """Log an outage. The cache limits this to one line for each `cause` and minute."""
    log.warning("the database is unavailable; retrying", cause=cause)


def _delete_orphaned_rows(db: Session) -> None:
    """Delete the locks and slots of workers that have no lease."""
    lease_ids = select(WorkerRow.id)
    db.exec(
        delete(LockRow).where(col(LockRow.until).is_(None), col(LockRow.holder).not_in(lease_ids))
    )
    db.exec(delete(WorkerSlotRow).where(col(WorkerSlotRow.worker).not_in(lease_ids)))


def _get_boot_time() -> float:
    """Return seconds since boot. Unlike the event loop's clock, this includes system suspend."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)
