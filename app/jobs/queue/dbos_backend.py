"""The durable queues and timers, on DBOS. No other module imports DBOS.

A workflow is one call of a queue's handler with a row's id, made at least once. Handlers keep their
own named checkpoints, so no upgrade leaves a workflow with steps that the new code does not know.

The main database is the only source of truth. A worker that finds no other worker using the queue
discards it and rebuilds it, so a corrupt, stale or unrelated queue is never read.
"""

import asyncio
import contextvars
import logging
import sqlite3
import sys
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from typing import Any

import sqlalchemy
import structlog
from dbos import DBOS, DBOSPortableJSONSerializer, SetEnqueueOptions, SetWorkflowID
from sqlalchemy import ExceptionContext, event
from sqlalchemy.exc import DBAPIError, OperationalError

from app.jobs.queue.names import QueueName
from app.store.dialects import IDLE_TRANSACTION_TIMEOUT_SECONDS, SqliteDialect
from app.store.lease import WORKER_LEFT_SIGNAL, WorkerLease
from app.store.queries.queue import inbox as inbox_queries
from app.store.queue_storage import QUEUE_FILE_SUFFIX, QUEUE_SCHEMA, QueueStorage

# Takes a row's id. Returns None when finished, or the seconds after which to be called again.
QueueHandler = Callable[[int], Awaitable[float | None]]
# Takes a repository's id, a schedule's name, and the time at which the tick was due.
ScheduleHandler = Callable[[int, str, datetime], Coroutine[Any, Any, None]]
# Enqueues all unfinished work, and returns counts for the log.
Requeuer = Callable[[], Awaitable[Mapping[str, int]]]

MAX_CONCURRENCY_PER_WORKER = {QueueName.PLAIN: 2}
DAMAGE_CHECK_SECONDS = 5
UNDEFINED_TABLE = "42P01"  # PostgreSQL's SQLSTATE.
REBUILT_LOG_MESSAGE = "rebuilt the queue from the main database"
DELETE_BATCH_SIZE = 500
CONNECTION_POOL_SIZE = 8
# The delay before a poll, per running item, so that the least busy worker polls first.
POLL_BACKOFF_SECONDS = 0.03
MAX_POLL_BACKOFF_SECONDS = 0.3
# The delay after a poll, per running item. It batches items, because a poll costs more than one.
POLL_INTERVAL_SECONDS = 0.002
MAX_POLL_INTERVAL_SECONDS = 0.1

log = structlog.get_logger()

# Interrupted workflows await these futures forever. If one returned, raised or was garbage
# collected, DBOS would also end it for the worker that recovers it.
_abandoned_futures: list[asyncio.Future[None]] = []


class DbosQueue:
    def __init__(self, lease: WorkerLease) -> None:
        self._lease = lease
        self._database = lease.database
        self._storage = QueueStorage(lease.database)
        self._running_keys: dict[QueueName, set[str]] = {
            queue_name: set() for queue_name in QueueName
        }
        # Unfinished items by queue and key. Counted only if no other worker can run them.
        self._unfinished_counts: Counter[tuple[QueueName, str]] = Counter()
        self._handlers: Mapping[QueueName, QueueHandler] = {}
        self._schedule_handler: ScheduleHandler | None = None
        self._handler_tasks: set[asyncio.Task[None]] = set()
        self._is_closing = False
        self._is_launched = False

        @DBOS.workflow(name="work", max_recovery_attempts=None)
        async def work(queue_name: str, row_id: int, key: str) -> None:
            await self._run_item(QueueName(queue_name), row_id, key)

        @DBOS.workflow(name="tick", max_recovery_attempts=None)
        async def tick(due: Any, context: Any) -> None:
            assert self._schedule_handler
            handle_tick = self._schedule_handler
            due_at = datetime.fromisoformat(str(due))  # `due` was serialized as JSON.
            await self._run_outside_dbos_context(
                lambda: handle_tick(context["repository"], context["name"], due_at)
            )

        self._work_workflow = work
        self._tick_workflow = tick

    @asynccontextmanager
    async def run_queues(
        self,
        handlers: Mapping[QueueName, QueueHandler],
        schedule_handler: ScheduleHandler,
        requeue: Requeuer,
    ) -> AsyncIterator[None]:
        """Process the queues. On exit, running workflows stay pending for the next worker."""
        self._handlers = handlers
        self._schedule_handler = schedule_handler
        try:
            async with self._database.locks.hold("queue setup"):
                if await self._can_join_queue():
                    await self._launch_dbos()
                else:
                    await self._rebuild_queue(requeue)
                await self._lease.register_queue_user()
            yield
        finally:
            await self.cancel_handlers()
            await self._destroy_dbos()

    async def wait_for_corruption(self) -> str:
        """Return the cause once the queue's storage has become unusable."""
        while True:
            await asyncio.sleep(DAMAGE_CHECK_SECONDS)
            if damage := await asyncio.to_thread(self._storage.find_corruption):
                return damage

    async def _can_join_queue(self) -> bool:
        """Return whether other workers use an intact queue. Wait until they leave a damaged one."""
        while await self._lease.revoke_expired_and_check_queue_use():
            if not await asyncio.to_thread(self._storage.find_corruption):
                return True
            await asyncio.sleep(1)
        return False

    async def _rebuild_queue(self, requeue: Requeuer) -> None:
        damage = await asyncio.to_thread(self._storage.find_corruption, check_all_pages=True)
        is_first_start = await self._database.run(inbox_queries.is_empty)
        await asyncio.to_thread(self._storage.reset)
        await self._launch_dbos()
        counts = await requeue()
        if damage and not is_first_start:
            log.warning(REBUILT_LOG_MESSAGE, cause=damage, **counts)
        else:
            log.info(REBUILT_LOG_MESSAGE, **counts)

    async def _launch_dbos(self) -> None:
        DBOS(
            config={
                "name": "janitor",
                "system_database_url": self._storage.url,
                "dbos_system_schema": QUEUE_SCHEMA,
                "executor_id": self._lease.id,
                # The default is a hash of the source, which would strand jobs on upgrade.
                "application_version": "1",
                "serializer": DBOSPortableJSONSerializer(),
                "log_level": "WARNING",
                "use_listen_notify": False,  # DBOS uses it only for messages between workflows.
                "sys_db_pool_size": CONNECTION_POOL_SIZE,
                "sys_db_idle_transaction_timeout_sec": IDLE_TRANSACTION_TIMEOUT_SECONDS,
            }
        )
        DBOS.launch()
        for queue_name in QueueName:
            await DBOS.register_queue_async(
                queue_name.value,
                partition_concurrency=1,
                worker_concurrency=MAX_CONCURRENCY_PER_WORKER.get(queue_name),
            )
        self._is_launched = True

    async def watch_queue(self, queue_name: QueueName) -> None:
        """Poll the queue on each signal, instead of at DBOS's next interval. Never ends."""
        running_keys = self._running_keys[queue_name]
        async for _ in self._database.signals.watch(_get_signal_name(queue_name)):
            if self._database.is_shared:
                await asyncio.sleep(
                    min(len(running_keys) * POLL_BACKOFF_SECONDS, MAX_POLL_BACKOFF_SECONDS)
                )
            DBOS.wake_queue(queue_name.value)
            await asyncio.sleep(
                min(len(running_keys) * POLL_INTERVAL_SECONDS, MAX_POLL_INTERVAL_SECONDS)
            )

    async def recover_orphaned_workflows(self) -> None:
        """Enqueue again the workflows of each worker that loses its lease. Never ends."""
        async for _ in self._database.signals.watch(WORKER_LEFT_SIGNAL):
            # Workflows are listed before leases, so that a worker which joins meanwhile is live.
            pending = await DBOS.list_workflows_async(
                status="PENDING", load_input=False, load_output=False
            )
            executor_ids = {str(workflow.executor_id) for workflow in pending}
            lost_worker_ids = sorted(
                executor_ids - await self._lease.revoke_expired_and_list_valid()
            )
            if lost_worker_ids:
                log.info("recovering the workflows of lost workers", workers=lost_worker_ids)
                await DBOS.recover_workflows_async(lost_worker_ids)
                for queue_name in QueueName:
                    self._signal_queue(queue_name)

    async def enqueue(
        self,
        queue_name: QueueName,
        row_id: int,
        key: str,
        *,
        cause: str = "",
        delay: float | None = None,
    ) -> None:
        """Enqueue `row_id` once per `cause`. Items with the same `key` run serially, by id."""
        if not self._database.is_shared:
            self._unfinished_counts[queue_name, key] += 1
        with (
            SetWorkflowID(f"{row_id:012d}-{queue_name.value}-{cause}"),
            SetEnqueueOptions(queue_partition_key=key, delay_seconds=delay),
        ):
            await DBOS.enqueue_workflow_async(
                queue_name.value, self._work_workflow, queue_name.value, row_id, key
            )
        # A poll cannot start a delayed item, or one whose key is running.
        if not delay and key not in self._running_keys[queue_name]:
            self._signal_queue(queue_name)

    async def set_schedule(self, repository_id: int, name: str, cron: str) -> None:
        """Create or replace a timer, which outlives the process."""
        context = {"repository": repository_id, "name": name}
        await DBOS.apply_schedules_async(
            [
                {
                    "schedule_name": f"{repository_id}/{name}",
                    "workflow_fn": self._tick_workflow,
                    "schedule": cron,
                    "context": context,
                }
            ]
        )

    async def delete_schedule(self, repository_id: int, name: str) -> None:
        await DBOS.delete_schedule_async(f"{repository_id}/{name}")

    async def delete_history(self, before: datetime) -> None:
        """Delete the workflows that completed earlier than `before`."""
        while workflows := await DBOS.list_workflows_async(
            completed_before=before.isoformat(),
            limit=DELETE_BATCH_SIZE,
            load_input=False,
            load_output=False,
        ):
            await DBOS.delete_workflows_async([workflow.workflow_id for workflow in workflows])

    async def cancel_handlers(self) -> None:
        """Cancel the running handlers, and start no more."""
        if not self._is_closing:
            self._is_closing = True
            for task in self._handler_tasks:
                task.cancel()
        await asyncio.gather(*self._handler_tasks, return_exceptions=True)

    async def _destroy_dbos(self) -> None:
        # A queue's thread that is starting a workflow briefly needs this loop and DBOS's executor.
        timeout_seconds = 1 if await self._may_be_starting_workflow() else 0
        # DBOS has installed its own executor as the loop's default, and is about to shut it down.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor())
        await asyncio.to_thread(
            DBOS.destroy, destroy_registry=True, workflow_completion_timeout_sec=timeout_seconds
        )

    async def _may_be_starting_workflow(self) -> bool:
        if self._database.is_shared or not self._is_launched or self._storage.find_corruption():
            return True
        with suppress(DBAPIError):
            workflows = await DBOS.list_workflows_async(
                status=["ENQUEUED", "PENDING"], limit=1, load_input=False, load_output=False
            )
            return bool(workflows)
        return True

    def _signal_queue(self, queue_name: QueueName) -> None:
        self._database.signals.send(_get_signal_name(queue_name))

    async def _run_item(self, queue_name: QueueName, row_id: int, key: str) -> None:
        def on_workflow_done(_: object) -> None:
            self._running_keys[queue_name].discard(key)
            unfinished_count = self._unfinished_counts.pop((queue_name, key), 0)
            if unfinished_count > 1:
                self._unfinished_counts[queue_name, key] = unfinished_count - 1
            # The poll is skipped only if no item can have been waiting for this one.
            if unfinished_count != 1 or queue_name in MAX_CONCURRENCY_PER_WORKER:
                self._signal_queue(queue_name)

        if workflow_task := asyncio.current_task():
            self._running_keys[queue_name].add(key)
            workflow_task.add_done_callback(on_workflow_done)
        attempt = str(DBOS.workflow_id).rpartition("again-")[2]
        next_attempt = int(attempt) + 1 if attempt.isdigit() else 1

        async def call_handler() -> None:
            delay = await self._handlers[queue_name](row_id)
            if delay is not None:
                await self.enqueue(
                    queue_name, row_id, key, cause=f"again-{next_attempt}", delay=delay
                )

        await self._run_outside_dbos_context(call_handler)

    async def _run_outside_dbos_context(
        self, handler: Callable[[], Coroutine[Any, Any, None]]
    ) -> None:
        """Run `handler`. If it is cancelled, never return, so that its workflow stays pending."""
        if not self._is_closing:
            # In DBOS's context, each enqueued item would be a child that a replay has to match.
            task = asyncio.create_task(handler(), context=contextvars.Context())
            self._handler_tasks.add(task)
            task.add_done_callback(self._handler_tasks.discard)
            await asyncio.wait([task])
            if not task.cancelled():
                task.result()
                return
        future = asyncio.Future[None]()
        _abandoned_futures.append(future)
        await future


def _get_signal_name(queue_name: QueueName) -> str:
    return f"lane {queue_name}"


def _is_missing_table(error: DBAPIError) -> bool:
    return getattr(error.orig, "sqlstate", None) == UNDEFINED_TABLE


def _filter_dbos_log(record: logging.LogRecord) -> bool:
    """Drop the traceback that each DBOS thread logs every second while the database is down."""
    error = sys.exception()
    if isinstance(error, DBAPIError) and (
        isinstance(error, OperationalError) or _is_missing_table(error)
    ):
        record.msg = "the queues are waiting for the database: %s"
        record.args = (str(error.orig).partition("\n")[0],)
        record.exc_info = None
    # DBOS logs this for each abandoned workflow at exit.
    return not str(record.msg).startswith("Asyncio task cancelled")


logging.getLogger("dbos").addFilter(_filter_dbos_log)


@event.listens_for(sqlalchemy.Engine, "handle_error")
def _make_sqlite_outage_retryable(context: ExceptionContext) -> None:
    """Report an outage of the SQLite queue as a lock, the only SQLite error that DBOS retries.

    DBOS already retries on a full PostgreSQL. A workflow whose completion it failed to store would
    block its key until the next start.
    """
    error = context.sqlalchemy_exception
    engine = context.engine
    if engine is None or not (engine.url.database or "").endswith(QUEUE_FILE_SUFFIX):
        return
    if isinstance(error, DBAPIError) and SqliteDialect(engine.url).is_outage(error):
        raise DBAPIError(
            None, None, sqlite3.OperationalError(f"database is locked, or else {error.orig}")
        ) from error
