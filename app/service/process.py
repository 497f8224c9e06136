"""The lifecycle of a service process: the state directory's lock, readiness and stop signals."""

import asyncio
import gc
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import structlog

from app.core.app_definition import AppDefinition
from app.core.clock import now
from app.core.errors import JanitorError
from app.jobs.shared_files import FILES_SIGNAL
from app.service.service import Service, run_service
from app.settings.environment import Environment
from app.settings.state_directory import ServiceInfo, lock_state_directory
from app.store.dialects import PostgresDialect, parse_database_url

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# Keeps a young-generation collection, which delays every delivery, to a few milliseconds.
GC_THRESHOLDS = (4_000, 3, 10)

log = structlog.get_logger()


@contextmanager
def acquire_state_directory(state_dir: Path) -> Iterator[None]:
    """Lock `state_dir`. Until `mark_process_ready`, a stop signal cancels the calling task."""
    startup_task = asyncio.current_task()
    assert startup_task
    _set_stop_handler(lambda: startup_task.cancelling() or startup_task.cancel())
    with lock_state_directory(state_dir):
        yield


def mark_process_ready(
    service: Service, url: str | None, stop: Callable[[], object]
) -> ServiceInfo:
    """Write the service info file. From now on, a stop signal calls `stop`."""
    _set_stop_handler(stop)
    gc.freeze()  # Objects loaded during start-up are permanent, so collections can skip them.
    gc.set_threshold(*GC_THRESHOLDS)
    environment = service.environment
    database_file = service.database.file
    service_info = ServiceInfo(
        pid=os.getpid(),
        url=url,
        public_url=environment.public_url,
        database=database_file.absolute() if database_file else None,
        started_at=now(),
    )
    service_info.write_to(environment.state_dir)
    return service_info


async def run_worker_process(
    app_definition: AppDefinition, environment: Environment, on_ready: Callable[[str], None]
) -> None:
    """Run `janitor worker`. `on_ready` is called with the worker's lease id."""
    database_url = environment.database_url
    if not (database_url and isinstance(parse_database_url(database_url), PostgresDialect)):
        raise JanitorError(
            "Workers share a PostgreSQL database.",
            "Set JANITOR_DATABASE_URL to the one that `janitor serve` uses. "
            "On SQLite, `serve` is the only worker.",
        )
    with acquire_state_directory(environment.state_dir):
        async with run_service(app_definition, environment, None) as service:
            if service.worker is None:
                log.info("no GitHub App is configured; the worker starts after /setup creates one")
                async for _ in service.database.signals.watch(FILES_SIGNAL):
                    if environment.app_id:
                        break
                await service.connect()
            assert service.worker
            stop_event = asyncio.Event()
            mark_process_ready(service, None, stop_event.set)
            on_ready(service.worker.lease.id)
            await stop_event.wait()


def _set_stop_handler(stop: Callable[[], object]) -> None:
    for signal_number in STOP_SIGNALS:
        asyncio.get_running_loop().add_signal_handler(signal_number, stop)
