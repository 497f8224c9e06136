"""The worker, which runs the queues and background tasks while it holds a lease."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial

import structlog

from app.core.app_definition import AppDefinition
from app.core.clock import now
from app.core.errors import JanitorError
from app.github.app import GitHubApp
from app.github.writes.outbox import Outbox
from app.jobs.alerts.alerts import AlertStore
from app.jobs.alerts.attention_hook import AttentionHook
from app.jobs.context.request_context import RequestContextFactory
from app.jobs.execution.job_controller import JobController
from app.jobs.execution.job_runner import JobRunner
from app.jobs.execution.request_processor import RequestProcessor
from app.jobs.ingest.missed_deliveries import enqueue_installation_checks, recover_missed_deliveries
from app.jobs.ingest.polling.poller import Poller
from app.jobs.queue.dbos_backend import DbosQueue, QueueHandler
from app.jobs.queue.inbox import Inbox
from app.jobs.queue.job_scheduler import JobScheduler
from app.jobs.queue.names import QueueName
from app.jobs.queue.recovery import mark_job_reported, mark_request_handled, requeue_unfinished_work
from app.jobs.queue.schedules import CronScheduler
from app.jobs.queue.worker_slots import WorkerSlots
from app.jobs.retention.policy import WORK_RETENTION, delete_expired_rows
from app.jobs.shared_files import SharedFileSync
from app.jobs.stages.resources import JobResourceFactory
from app.service.background_tasks import (
    RESTART_DELAY_SECONDS,
    BackgroundTask,
    TaskSupervisor,
    repeat_daily,
    repeat_every,
)
from app.settings.environment import Environment
from app.settings.operator_store import OperatorSettingsStore
from app.settings.state_directory import get_or_create_directory_id
from app.store.database import Database
from app.store.lease import LeaseLostError, WorkerLease
from app.store.queries.jobs import JobStore
from app.store.queries.records import RecordStore
from app.system.tasks import wait_until_any_done

log = structlog.get_logger()


@dataclass
class Worker:
    app_definition: AppDefinition
    environment: Environment
    database: Database
    operator: OperatorSettingsStore
    app: GitHubApp
    resources: JobResourceFactory
    files: SharedFileSync
    supervisor: TaskSupervisor
    lease: WorkerLease = field(init=False)

    @asynccontextmanager
    async def run(self) -> AsyncIterator[None]:
        """Run the worker during the block. An error before its first join is raised here.

        On exit, its agents have stopped, and any worker can resume its jobs.
        """
        await asyncio.to_thread(self.resources.remove_stale_worktrees)
        joined = asyncio.Event()
        lease_loop = asyncio.create_task(self._run_lease_loop(joined))
        join_waiter = asyncio.create_task(joined.wait())
        try:
            await wait_until_any_done(lease_loop, join_waiter)
            if lease_loop.done():
                lease_loop.result()
            yield
        finally:
            self.lease.retries_outages = False
            join_waiter.cancel()
            lease_loop.cancel()
            await asyncio.wait([lease_loop])

    async def _run_lease_loop(self, joined: asyncio.Event) -> None:
        """Acquire a lease, work until interrupted, and repeat.

        Each lease gets new components, so work left over from a lost lease can never write.
        """
        while True:
            self.lease = WorkerLease(
                self.database, get_or_create_directory_id(self.environment.state_dir)
            )
            try:
                # This raises if a newer Janitor has migrated the database and revoked the lease.
                await asyncio.to_thread(self.database.schema.is_current)
                async with self.lease.hold(), self._run_components(self.lease) as queue:
                    log.info("working", worker=self.lease.id)
                    joined.set()
                    await self._wait_for_interruption(queue)
            except (JanitorError, LeaseLostError) as error:
                if not joined.is_set():
                    raise
                log.warning("the worker cannot rejoin yet", cause=str(error))
            except Exception:
                if not joined.is_set():
                    raise
                log.exception("the worker failed to rejoin")
                await asyncio.sleep(RESTART_DELAY_SECONDS)
            if not self.lease.retries_outages:
                return
            await asyncio.sleep(1)

    async def _wait_for_interruption(self, queue: DbosQueue) -> None:
        """Return when the lease is lost or the queue is damaged. Joining again fixes both."""
        lease_loss = asyncio.create_task(self.lease.wait_until_lost())
        queue_damage = asyncio.create_task(queue.wait_for_corruption())
        try:
            await wait_until_any_done(lease_loss, queue_damage)
            if lease_loss.done():
                log.warning("lease lost; stopping the worker", worker=self.lease.id)
            else:
                log.warning("queue corrupted; restarting the worker", cause=queue_damage.result())
        finally:
            lease_loss.cancel()
            queue_damage.cancel()

    @asynccontextmanager
    async def _run_components(self, lease: WorkerLease) -> AsyncIterator[DbosQueue]:
        """Build the components that write under `lease`, and run them during the block."""
        app = self.app
        app_definition = self.app_definition
        registry = app_definition.registry
        settings = self.operator.settings
        database = lease.database
        resources = self.resources.with_database(database)
        inbox = Inbox(database)
        job_store = JobStore(database)
        queue = DbosQueue(lease)
        slots = WorkerSlots(lease, settings)
        job_scheduler = JobScheduler(registry, queue, database, inbox)
        alerts = AlertStore(database, self._get_attention_hook)
        outbox = Outbox(database, resources.sanitizer)
        cron_scheduler = CronScheduler(app, registry, queue, database, inbox, job_store)
        context_factory = RequestContextFactory(
            app, registry, settings, database, outbox, inbox, cron_scheduler, alerts, self.files
        )
        runner = JobRunner(
            registry, settings, database, context_factory, resources, job_scheduler, slots
        )
        job_controller = JobController(job_scheduler, job_store, runner)
        processor = RequestProcessor(
            app,
            registry,
            database,
            inbox,
            context_factory,
            job_controller,
            self.environment.allowed_owners,
        )
        create_poller = partial(
            Poller, app, app_definition, settings, database, inbox, processor.is_allowed_owner
        )
        recover_deliveries = partial(
            recover_missed_deliveries,
            app,
            app_definition,
            inbox,
            RecordStore(database, RecordStore.SERVICE_ID),
        )

        leader_tasks: dict[str, BackgroundTask] = {
            "dispatcher": partial(inbox.dispatch_forever, queue),
            "overtaking": processor.run_priority_commands,
            "waker": job_scheduler.run_forever,
            "attention hook": alerts.run_forever,
            "poller": lambda: create_poller(
                has_secret=bool(self.environment.webhook_secret)
            ).run_forever(),
            "delivery log": repeat_every(
                lambda: settings.service.catch_up_seconds, recover_deliveries
            ),
            "installations": repeat_daily(partial(enqueue_installation_checks, app, inbox)),
            "schedules": repeat_daily(cron_scheduler.restore_schedules),
            "retention": repeat_daily(lambda: delete_expired_rows(database, now())),
            "queue retention": repeat_daily(lambda: queue.delete_history(now() - WORK_RETENTION)),
        }
        worker_tasks: dict[str, BackgroundTask] = {
            "seats": slots.run_forever,
            "recall": runner.watch_preemptions,
            "takeover": queue.recover_orphaned_workflows,
            **{
                f"{queue_name} lane": partial(queue.watch_queue, queue_name)
                for queue_name in QueueName
            },
            "lead": partial(self._run_as_leader, database, leader_tasks),
        }
        processors = {
            QueueName.QUICK: processor.process_request,
            QueueName.AGENT: runner.run_job,
            QueueName.PLAIN: runner.run_job,
        }
        handlers = {
            queue_name: partial(self._handle_item, database, queue_name, handler)
            for queue_name, handler in processors.items()
        }
        requeue = partial(requeue_unfinished_work, database, job_scheduler)
        async with (
            queue.run_queues(handlers, cron_scheduler.handle_tick, requeue),
            self.supervisor.supervise(worker_tasks),
        ):
            try:
                yield queue
            finally:
                await queue.cancel_handlers()  # Stop agents first: a task may be slow to cancel.

    async def _run_as_leader(self, database: Database, tasks: Mapping[str, BackgroundTask]) -> None:
        """Run `tasks` once this worker holds the leader lock, so that only one worker runs them."""
        async with database.locks.hold("lead"), self.supervisor.supervise(tasks):
            await asyncio.Future()

    async def _handle_item(
        self, database: Database, queue_name: QueueName, handler: QueueHandler, item_id: int
    ) -> float | None:
        await self.operator.refresh(database)  # A settings change may have queued the item.
        await self.files.sync_files(database)
        retry_delay = await handler(item_id)
        if retry_delay is None:
            mark_finished = (
                mark_request_handled if queue_name == QueueName.QUICK else mark_job_reported
            )
            await mark_finished(database, item_id)
        return retry_delay

    def _get_attention_hook(self) -> AttentionHook | None:
        command = self.operator.settings.service.attention_hook
        return AttentionHook(command, self.resources.sanitizer.redact) if command else None
