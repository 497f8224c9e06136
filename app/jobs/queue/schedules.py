"""Recurring requests. DBOS keeps each timer, a record keeps its request, and a tick submits it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, ClassVar

import structlog
from croniter import croniter
from pydantic import Field

from app.core.bot import BotRegistry
from app.core.clock import now
from app.core.errors import JanitorError
from app.core.record import Record
from app.core.requests import Actor, JobRequest, Repository
from app.github.app import GitHubApp
from app.github.errors import AccessLostError, GitHubNotFoundError, InstallationSuspendedError
from app.jobs.queue.command_order import CommandOrder
from app.jobs.queue.dbos_backend import DbosQueue
from app.jobs.queue.inbox import Inbox
from app.settings.sections.repository import RepositorySettings
from app.store.database import Database
from app.store.queries.execution.repositories import list_record_rows
from app.store.queries.jobs import JobStore
from app.store.queries.records import RecordStore
from app.store.tables.jobs import JobRow

SCHEDULE_OPTION = "schedule"  # The request option that names the schedule which made the request.
MAX_LISTED_ROWS = 200  # Applies to a repository's schedules, and to the jobs searched for a run.

log = structlog.get_logger()


class Schedule(Record):
    KIND: ClassVar[str] = "schedule"

    name: str
    title: str  # The command's name as users know it.
    cron: str  # In UTC.
    request: JobRequest  # Submitted at each tick. It has no subject, so no status comment.
    since: datetime  # When the schedule was created or last resumed.
    # The issues and pull requests on which `stop` and `retry` affect the schedule.
    subject_numbers: tuple[int, ...] = Field(default=(), alias="places")
    paused: str = ""  # The reason as a sentence, or empty while the schedule is active.

    @property
    def is_from_settings(self) -> bool:
        return self.request.origin == "auto"

    @property
    def command_order_key(self) -> str:
        """The name under which CommandOrder tracks the schedule."""
        return f"schedule {self.name}"

    def get_next_run(self, after: datetime) -> datetime:
        return croniter(self.cron, after).get_next(datetime)

    def is_source_of(self, request: JobRequest) -> bool:
        return request.options.get(SCHEDULE_OPTION) == self.name


@dataclass(frozen=True)
class CronScheduler:
    """Runs the schedules of all repositories."""

    app: GitHubApp
    registry: BotRegistry
    queue: DbosQueue
    database: Database
    inbox: Inbox
    job_store: JobStore

    async def handle_tick(self, repository_id: int, name: str, due_at: datetime) -> None:
        """Submit the schedule's request. This is idempotent, because its key contains `due_at`."""
        records = RecordStore(self.database, repository_id)
        schedule = await records.get(Schedule, name)
        repository = await self._fetch_repository(schedule.request) if schedule else None
        if schedule is None or repository is None:
            log.info("schedule ended", repository=repository_id, schedule=name)
            await records.remove(Schedule, name)
            await self.queue.delete_schedule(repository_id, name)
        elif not schedule.paused and due_at >= schedule.since:
            request = schedule.request.replace(repository=repository, at=due_at)
            await self.inbox.add_requests(
                f"{repository_id}/schedule {name}/{due_at.timestamp():.0f}", [request]
            )

    async def restore_schedules(self) -> None:
        """Set the timers, which a rebuilt queue lacks, and run each schedule's last missed tick."""
        for row in await self.database.run(partial(list_record_rows, Schedule.KIND)):
            schedule = Schedule.model_validate(row.value)
            await self.queue.set_schedule(row.repository_id, schedule.name, schedule.cron)
            last_due_at = croniter(schedule.cron, now()).get_prev(datetime)
            await self.handle_tick(row.repository_id, schedule.name, last_due_at)

    async def _fetch_repository(self, request: JobRequest) -> Repository | None:
        """Return the current repository, or None if it is deleted or the App is uninstalled.

        An outage or a suspension is temporary, so it returns the repository of `request`.
        """
        try:
            github = await self.app.create_repository_api(
                request.installation_id, request.repository
            )
            await github.refresh_repository()
        except InstallationSuspendedError:
            return request.repository
        except AccessLostError, GitHubNotFoundError:
            return None
        except JanitorError:
            return request.repository
        return github.repository


@dataclass(frozen=True)
class RepositorySchedules:
    """Reads and changes one repository's schedules on behalf of `request`."""

    scheduler: CronScheduler
    records: RecordStore
    request: JobRequest
    settings: RepositorySettings | None  # None while the repository's settings file is invalid.

    async def list_all(self) -> list[Schedule]:
        return await self.records.list_latest(Schedule, MAX_LISTED_ROWS)

    async def list_for_subject(self, number: int) -> list[Schedule]:
        return [
            schedule for schedule in await self.list_all() if number in schedule.subject_numbers
        ]

    async def get_current(self) -> Schedule | None:
        """Return the schedule whose tick made `request`, unless it has been deleted."""
        return await self.records.get(Schedule, str(self.request.options.get(SCHEDULE_OPTION)))

    async def list_active_jobs(self, schedule: Schedule) -> Sequence[JobRow]:
        jobs = await self.scheduler.job_store.list_active(repository_id=self.request.repository.id)
        return [job for job in jobs if schedule.is_source_of(job.request)]

    async def get_last_run(self, schedule: Schedule) -> JobRow | None:
        jobs = await self.scheduler.job_store.list_latest(schedule.request.topic, MAX_LISTED_ROWS)
        return next((job for job in jobs if schedule.is_source_of(job.request)), None)

    async def create_and_run_schedule(self, command: str, cron: str) -> Schedule:
        """Repeat `command` with the text and options of `request`, starting with a run now.

        A subject has at most one schedule for each command.
        """
        name = f"{command} #{self.request.number}"
        request = self._build_tick_request(command, name, self.request.options, origin="service")
        subject_numbers: tuple[int, ...] = (self.request.number,) if self.request.number else ()
        if existing_schedule := await self.records.get(Schedule, name):
            subject_numbers = existing_schedule.subject_numbers
        schedule = Schedule(
            name=name,
            title=self.request.command,
            cron=cron,
            request=request,
            since=self.request.at,
            subject_numbers=subject_numbers,
        )
        return await self._start_schedule(schedule)

    async def resume_schedule(self, schedule: Schedule) -> Schedule:
        return await self._start_schedule(schedule.replace(paused="", since=self.request.at))

    async def pause_schedule(self, name: str, reason: str) -> None:
        if schedule := await self.records.get(Schedule, name):
            await self.records.put(schedule.replace(paused=reason), name)

    async def add_subject(self, name: str, number: int) -> None:
        schedule = await self.records.get(Schedule, name)
        if schedule and number not in schedule.subject_numbers:
            await self.records.put(
                schedule.replace(subject_numbers=(*schedule.subject_numbers, number)), name
            )

    async def delete_schedule(self, name: str) -> None:
        await self.records.remove(Schedule, name)
        await self.scheduler.queue.delete_schedule(self.request.repository.id, name)

    async def sync_with_settings(self) -> None:
        """Create, update and delete schedules to match the settings. Unchanged ones are kept."""
        if self.settings is None:
            return
        existing = {
            schedule.name: schedule
            for schedule in await self.list_all()
            if schedule.is_from_settings
        }
        configured = get_configured_schedules(self.scheduler.registry, self.settings)
        for name in existing.keys() - configured.keys():
            await self.delete_schedule(name)
        for name, cron in configured.items():
            previous = existing.get(name)
            if previous and previous.cron == cron:
                continue
            owner = Actor(login=self.request.repository.owner)
            schedule = Schedule(
                name=name,
                title=self.scheduler.registry.get_bot_for_command(name).key,
                cron=cron,
                request=self._build_tick_request(
                    name, name, {}, origin="auto", text="", sender=owner
                ),
                since=now(),
                subject_numbers=previous.subject_numbers if previous else (),
            )
            await self._save_schedule(schedule)

    def _build_tick_request(
        self, command: str, name: str, options: dict[str, Any], **changes: Any
    ) -> JobRequest:
        return self.request.replace(
            command=command,
            options=options | {SCHEDULE_OPTION: name},
            subject=None,
            post=None,
            inherits_user_initiated=False,
            **changes,
        )

    async def _start_schedule(self, schedule: Schedule) -> Schedule:
        command_order = CommandOrder(self.records, self.request)
        async with command_order.lock():
            await command_order.require_not_stopped()
            await command_order.record_as_newest(schedule.command_order_key)
            await self._save_schedule(schedule)
        await self.scheduler.handle_tick(self.request.repository.id, schedule.name, schedule.since)
        return schedule

    async def _save_schedule(self, schedule: Schedule) -> None:
        # The timer is set first. After a crash, a timer without a record deletes itself, whereas a
        # record without a timer would never tick.
        await self.scheduler.queue.set_schedule(
            self.request.repository.id, schedule.name, schedule.cron
        )
        await self.records.put(schedule, schedule.name)


def get_schedule_subject(request: JobRequest) -> int | None:
    """Return the issue or pull request on which the schedule of `request` was created, if any."""
    _, separator, number = str(request.options.get(SCHEDULE_OPTION, "")).rpartition(" #")
    return int(number) if separator and number.isdecimal() else None


def get_configured_schedules(registry: BotRegistry, settings: RepositorySettings) -> dict[str, str]:
    """Return the cron expression of each command that `settings` run on a schedule."""
    crons = {}
    for bot in registry.bots:
        for command in bot.commands:
            if not (command.get_cron and settings.get_section(bot.key).auto):
                continue
            if cron := command.get_cron(settings.get_section(bot.key)):
                crons[command.name] = cron
    return crons
