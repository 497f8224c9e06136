"""The output of `janitor status`. It comes from the state directory, so it survives a crash."""

from contextlib import closing
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Self

from app.core.errors import JanitorError
from app.core.model import Model
from app.settings.environment import Environment
from app.settings.state_directory import get_lock_holder_pid, read_service_info
from app.store.database import Database
from app.store.queries.row_counts import DeliveryCounts, JobCounts, RowCounts, count_rows
from app.store.queries.workers import list_live_workers


class ServiceStatus(Model):
    running: bool
    pid: int | None
    url: str | None  # None until the service is ready, and for a worker.
    started_at: datetime | None
    version: str
    state_dir: Path
    workers: list[str]  # On PostgreSQL: every worker that holds a lease.
    deliveries: DeliveryCounts
    jobs: JobCounts

    @classmethod
    async def from_environment(cls, environment: Environment) -> Self:
        state_dir = environment.state_dir
        holder_pid = get_lock_holder_pid(state_dir)
        last_info = read_service_info(state_dir)
        live_info = last_info if holder_pid is not None else None
        database_file = last_info and last_info.database
        if last_info and not (database_file or environment.database_url):
            raise JanitorError(
                "This Janitor uses PostgreSQL.", "Set JANITOR_DATABASE_URL here as well."
            )
        if database_file:
            database = Database.from_file(database_file)
        else:
            database = Database.from_url_or_default(environment.database_url, state_dir)
        with closing(database):
            workers = await database.run(list_live_workers) if database.is_shared else []
            counts = await database.run(count_rows) if database.exists else RowCounts()
        return cls(
            running=holder_pid is not None,
            pid=holder_pid or None,
            url=live_info.url if live_info else None,
            started_at=live_info.started_at if live_info else None,
            version=version("janitor-github-app"),
            state_dir=state_dir,
            workers=[worker.id for worker in workers],
            deliveries=counts.deliveries,
            jobs=counts.jobs,
        )

    def format_text(self) -> str:
        if self.started_at:
            location = f"on {self.url}" if self.url else "as a worker"
            headline = f"Janitor is running {location}, since {self.started_at:%Y-%m-%d %H:%M} UTC."
        else:
            headline = "Janitor is starting." if self.running else "Janitor is not running."
        running_label = "running" if self.running or self.workers else "interrupted"
        rows = {
            "Process": self.pid,
            "State": self.state_dir,
            "Workers": ", ".join(self.workers),
            "Deliveries": f"{self.deliveries.stored:,} stored",
            "Jobs": f"{self.jobs.running:,} {running_label}, {self.jobs.queued:,} queued, "
            f"{self.jobs.waiting:,} waiting, {self.jobs.ended:,} ended",
        }
        return "\n".join(
            [headline, *(f"  {name:<12}{value}" for name, value in rows.items() if value)]
        )
