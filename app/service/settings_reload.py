"""Applies changes of the operator's settings to the running service."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass
from uuid import uuid4

from app.core.bot import BotRegistry
from app.core.clock import now
from app.core.outcome import Outcome, Verdict
from app.core.requests import Actor, JobRequest
from app.domain.records.hook_status import HookStatus
from app.domain.records.repository_state import RepositoryState
from app.jobs.context.repository_states import refresh_repository_states
from app.jobs.queue.inbox import Inbox
from app.jobs.queue.job_scheduler import WAKE_SIGNAL, mark_waiting_work_due
from app.jobs.queue.worker_slots import SLOTS_SIGNAL
from app.settings.layers import SettingsResolver
from app.settings.sections.service import ServiceSettings
from app.store.database import Database
from app.store.queries.jobs import JobStore
from app.store.queries.records import RecordStore
from app.store.queries.repositories import get_repository_names, list_repository_states
from app.store.tables.jobs import JobRow


@dataclass(frozen=True)
class SettingsChangeHandler:
    registry: BotRegistry
    settings: SettingsResolver
    database: Database
    inbox: Inbox

    @property
    def _job_store(self) -> JobStore:
        return JobStore(self.database)

    async def apply_change(self, previous: ServiceSettings) -> None:
        """Apply the current settings to jobs, and notify the bots whose settings have changed."""
        self.database.signals.send(SLOTS_SIGNAL)
        await refresh_repository_states(self.registry, self.settings, self.database)
        if previous.attention_hook != self.settings.service.attention_hook:
            await RecordStore(self.database, RecordStore.SERVICE_ID).remove(HookStatus)
        names_by_id = await self.database.run(get_repository_names)
        for job in await self._job_store.list_active():
            default_names = [job.request.repository.full_name.lower()]
            await self._apply_to_job(job, names_by_id.get(job.repository_id, default_names))
        await mark_waiting_work_due(self.database)

        requests: list[JobRequest] = []
        for state in await self.database.run(list_repository_states):
            names = names_by_id.get(state.repository.id, [])
            current_values = _get_relevant_settings(self.settings.service, names)
            if current_values != _get_relevant_settings(previous, names):
                requests.extend(self._create_push_requests(state))
        await self.inbox.add_requests(f"settings {uuid4()}", requests)

    async def stop_jobs(self, repository_id: int | None, bot: str | None) -> None:
        """Stop the active jobs of `bot` in `repository_id`. None matches all."""
        jobs = [
            job
            for job in await self._job_store.list_active()
            if repository_id in (None, job.repository_id) and bot in (None, self._get_bot_key(job))
        ]
        await asyncio.gather(*(self._stop_job(job, "Stopped by the operator.") for job in jobs))

    async def _apply_to_job(self, job: JobRow, repository_names: list[str]) -> None:
        settings = self.settings.resolve(self.settings.find_configured_name(repository_names))
        is_paused = settings.is_operator_paused(self._get_bot_key(job))
        if self.settings.service.is_repository_dropped(repository_names):
            await self._stop_job(job, "The operator has dropped this repository.")
        elif is_paused and job.state == "running" and not job.request.is_user_initiated:
            await self._job_store.preempt_job(job.id)

    async def _stop_job(self, job: JobRow, headline: str) -> None:
        """End `job`, and schedule its report, because this process may have no worker."""
        outcome = Outcome(verdict=Verdict.STOPPED, headline=headline)
        await self._job_store.cancel_job(job.id, outcome)
        await self._job_store.schedule_report_retry(job.id, now())
        self.database.signals.send(WAKE_SIGNAL)

    def _get_bot_key(self, job: JobRow) -> str:
        return self.registry.get_bot_for_command(job.request.command).key

    def _create_push_requests(self, state: RepositoryState) -> Iterator[JobRequest]:
        """Yield the same requests as for a push that changes the repository's settings file."""
        for command in self.registry.list_subscribers("push"):
            yield JobRequest(
                command=command.name,
                origin="service",
                installation_id=state.installation_id,
                repository=state.repository,
                sender=Actor(login=state.repository.owner),
                at=now(),
                event_type="push",
                branch=state.repository.default_branch,
            )


def _get_relevant_settings(service: ServiceSettings, names: list[str]) -> object:
    """Return the values that affect the repository with these `names`, for comparison."""
    overrides = [service.repositories.get(name) for name in names]
    return (
        service.shadow,
        service.paused,
        service.defaults,
        overrides,
        service.is_repository_dropped(names),
    )
