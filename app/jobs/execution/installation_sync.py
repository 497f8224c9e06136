"""Updates jobs and stored state when an installation gains or loses repositories."""

from app.core.outcome import Outcome, Verdict
from app.core.requests import (
    InstallationChange,
    Repository,
)
from app.github.app import GitHubApp
from app.github.errors import AccessLostError
from app.jobs.context.request_context import RequestContextFactory
from app.jobs.execution.job_controller import JobController
from app.jobs.ingest.polling.cursor import PollCursor, initialize_cursor
from app.store.database import Database
from app.store.queries.records import RecordStore
from app.store.queries.repositories import list_repository_states
from app.store.tables.inbox import InboxRow


class InstallationSync:
    def __init__(
        self,
        app: GitHubApp,
        database: Database,
        context_factory: RequestContextFactory,
        job_controller: JobController,
    ) -> None:
        self._app = app
        self._database = database
        self._context_factory = context_factory
        self._job_controller = job_controller

    async def sync_repositories(
        self, entry: InboxRow, change: InstallationChange
    ) -> list[Repository]:
        """Return the installation's repositories, and stop the jobs of those that it has lost."""
        try:
            repositories = await self._app.list_repositories(change.installation_id)
        except AccessLostError:
            repositories = []
        reachable_ids = {repository.id for repository in repositories}
        unreachable_jobs = [
            job
            for job in await self._job_controller.job_store.list_active()
            if job.request.installation_id == change.installation_id
            and job.repository_id not in reachable_ids
        ]
        outcome = Outcome(
            verdict=Verdict.STOPPED, headline="Janitor can no longer write to this repository."
        )
        await self._job_controller.stop_jobs(unreachable_jobs, outcome)
        await self._update_poll_cursors(entry, change, repositories)
        await self._context_factory.update_reachability(change.installation_id, reachable_ids)
        return repositories

    async def _update_poll_cursors(
        self, entry: InboxRow, change: InstallationChange, repositories: list[Repository]
    ) -> None:
        """Make every event from a period without an installation count as backlog."""
        reachable_ids = {repository.id for repository in repositories}
        for state in await self._database.run(list_repository_states):
            if (
                state.installation_id == change.installation_id
                and state.repository.id not in reachable_ids
            ):
                await RecordStore(self._database, state.repository.id).remove(PollCursor)
        for repository in repositories:
            github = await self._app.create_repository_api(change.installation_id, repository)
            await initialize_cursor(
                RecordStore(self._database, repository.id), entry.received_at, github
            )
