"""Polls one installation's repositories within its rate limits.

Each poll checks the repositories for changes, which finds commands. Scans of checks and reviews
cost far more, so they run in a separate task, within an allowance, and never delay a poll.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime

import structlog

from app.core.clock import now
from app.core.errors import JanitorError
from app.core.requests import InstallationChange, Repository
from app.github.app import GitHubApp
from app.github.errors import AccessLostError
from app.github.models import Installation, RepositoryDetails
from app.github.reads.etag_cache import EtagCache
from app.github.reads.repository import RepositoryApi
from app.jobs.ingest.polling.cursor import initialize_cursor
from app.jobs.ingest.polling.repository_poller import RepositoryPoller
from app.jobs.ingest.polling.repository_scan import ScanDepth
from app.jobs.queue.inbox import Inbox
from app.store.database import Database
from app.store.queries.records import RecordStore

# At the default interval, these two stay below GitHub's limit of 900 requests a minute.
MAX_REPOSITORIES_PER_POLL = 150
MAX_SCAN_REQUESTS_PER_POLL = 80
MAX_CONCURRENT_POLLS = 8
# The charged requests that scans of inactive repositories may use, and accumulate.
IDLE_REQUESTS_PER_POLL = 8
IDLE_REQUESTS_PER_SWEEP = 30
MAX_IDLE_REQUEST_BALANCE = 60
RESERVED_QUOTA_FRACTION = 0.2  # Scans leave this share of the hourly quota to commands and jobs.

log = structlog.get_logger()


@dataclass(eq=False)
class _PolledRepository:
    details: RepositoryDetails
    poller: RepositoryPoller
    is_poll_due: bool = True
    is_full_scan_due: bool = True
    is_recheck_due: bool = True


class InstallationPoller:
    def __init__(
        self,
        installation: Installation,
        app: GitHubApp,
        database: Database,
        inbox: Inbox,
        create_poller: Callable[[RecordStore], RepositoryPoller],
    ) -> None:
        self.installation = installation
        self._app = app
        self._database = database
        self._inbox = inbox
        self._create_poller = create_poller
        self._etag_cache = EtagCache()
        self._listed_repositories: list[Repository] | None = None
        self._repositories: deque[_PolledRepository] = deque()  # Least recently polled first.
        self._idle_request_balance = 0  # The last scan may overdraw it.
        self._scan_request_balance = 0

    @property
    def latest_event_at(self) -> datetime | None:
        event_times = (repository.poller.latest_event_at for repository in self._repositories)
        return max(filter(None, event_times), default=None)

    async def refresh_repositories(self, earliest_install_time: datetime) -> None:
        """List the repositories. A new one was added no earlier than `earliest_install_time`."""
        try:
            listed = await self._app.poll_repositories(self.installation.id, self._etag_cache)
        except AccessLostError:
            listed = []
        await self.update_repositories(listed, earliest_install_time)

    async def update_repositories(
        self, listed: list[RepositoryDetails], earliest_install_time: datetime
    ) -> None:
        repositories = [details.to_repository() for details in listed]
        if repositories != self._listed_repositories:
            await self._record_repository_changes(repositories, earliest_install_time)
            self._listed_repositories = repositories
        details_by_id = {details.id: details for details in listed}
        polled_repositories: deque[_PolledRepository] = deque()
        for repository in self._repositories:
            if details := details_by_id.pop(repository.details.id, None):
                repository.details = details
                polled_repositories.append(repository)
        for details in details_by_id.values():
            poller = self._create_poller(RecordStore(self._database, details.id))
            polled_repositories.append(_PolledRepository(details, poller))
        self._repositories = polled_repositories

    def schedule_poll(self) -> None:
        self._add_idle_requests(IDLE_REQUESTS_PER_POLL)
        for repository in self._repositories:
            repository.is_poll_due = True

    def schedule_sweep(self) -> None:
        self._add_idle_requests(IDLE_REQUESTS_PER_SWEEP)
        for repository in self._repositories:
            repository.is_poll_due = True
            repository.is_full_scan_due = True
            repository.is_recheck_due = True

    async def poll_due_repositories(self) -> None:
        due = [repository for repository in self._repositories if repository.is_poll_due]
        semaphore = asyncio.Semaphore(MAX_CONCURRENT_POLLS)
        async with asyncio.TaskGroup() as tasks:
            for repository in due[:MAX_REPOSITORIES_PER_POLL]:
                self._repositories.remove(repository)
                self._repositories.append(repository)
                tasks.create_task(self._poll_repository(repository, semaphore))

    async def scan_due_repositories(self, *, is_polling: bool) -> None:
        """Run the scans that the allowances cover, and then the due rechecks."""
        self._scan_request_balance = min(self._scan_request_balance, 0) + MAX_SCAN_REQUESTS_PER_POLL
        for repository in sorted(self._repositories, key=_get_scan_order):
            if self._scan_request_balance <= 0:
                break
            if depth := self._choose_scan_depth(repository, is_polling=is_polling):
                with log_poll_errors(repository=repository.details.to_repository().full_name):
                    await self._scan_repository(repository, depth)
        for repository in list(self._repositories):
            awaits_scan = repository.poller.is_active and repository.is_full_scan_due
            if repository.is_recheck_due and not awaits_scan:
                repository.is_recheck_due = False
                with log_poll_errors(repository=repository.details.to_repository().full_name):
                    github = await self._create_api(repository.details.to_repository())
                    await repository.poller.enqueue_recheck_requests(github)

    async def _poll_repository(
        self, repository: _PolledRepository, semaphore: asyncio.Semaphore
    ) -> None:
        async with semaphore:
            if repository.poller.lock.locked():  # A scan is reading the same listings.
                return
            repository.is_poll_due = False
            details = repository.details
            with log_poll_errors(repository=details.to_repository().full_name):
                async with repository.poller.lock:
                    github = await self._create_api(details.to_repository())
                    await repository.poller.poll_for_changes(github, details.pushed_at)

    def _choose_scan_depth(
        self, repository: _PolledRepository, *, is_polling: bool
    ) -> ScanDepth | None:
        if not repository.poller.has_baseline:
            return "changes"
        if not repository.poller.is_active and self._idle_request_balance <= 0:
            return None
        if repository.is_full_scan_due:
            return "full"
        return "recent" if is_polling else None

    async def _scan_repository(self, repository: _PolledRepository, depth: ScanDepth) -> None:
        poller = repository.poller
        details = repository.details
        github = await self._create_api(details.to_repository())
        if github.read_client.rate_limit_state.remaining_fraction < RESERVED_QUOTA_FRACTION:
            return
        if depth == "full":
            repository.is_full_scan_due = False
        is_idle = poller.has_baseline and not poller.is_active
        async with poller.lock:
            counter = poller.request_counter
            counts_before = replace(counter)
            try:
                await poller.scan_repository(github, depth, details.pushed_at)
            finally:
                self._scan_request_balance -= counter.sent - counts_before.sent
                if is_idle:
                    self._idle_request_balance -= counter.charged - counts_before.charged

    def _add_idle_requests(self, request_count: int) -> None:
        balance = self._idle_request_balance + request_count
        self._idle_request_balance = min(balance, MAX_IDLE_REQUEST_BALANCE)

    async def _create_api(self, repository: Repository) -> RepositoryApi:
        return await self._app.create_polling_api(self.installation, repository)

    async def _record_repository_changes(
        self, repositories: list[Repository], earliest_install_time: datetime
    ) -> None:
        """Record the repositories that were added to or removed from the installation."""
        noticed_at = now()
        are_new = []
        for repository in repositories:
            records = RecordStore(self._database, repository.id)
            github = await self._create_api(repository)
            are_new.append(
                await initialize_cursor(records, noticed_at, github, earliest=earliest_install_time)
            )
        # Commands given while the App is not installed are backlog.
        listed_ids = {repository.id for repository in repositories}
        for polled_repository in list(self._repositories):
            if polled_repository.details.id not in listed_ids:
                await polled_repository.poller.close()
                self._repositories.remove(polled_repository)
        if any(are_new) or self._listed_repositories is not None:
            change = InstallationChange(
                installation_id=self.installation.id, owner=self.installation.account.login
            )
            await self._inbox.add_requests(
                f"installation {change.installation_id} {now().isoformat()}", [change]
            )


def _get_scan_order(repository: _PolledRepository) -> tuple[bool, float]:
    return repository.poller.has_baseline, -repository.poller.scan_priority


@contextmanager
def log_poll_errors(**log_context: str) -> Iterator[None]:
    """Log errors instead of raising them, so one repository cannot stop all polling."""
    try:
        yield
    except JanitorError as error:
        log.warning("a poll failed", cause=str(error), **log_context)
    except Exception:
        log.exception("a poll crashed", **log_context)
