"""Sends the live check's writes through a temporary outbox, and removes what they create."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from app.core.clock import now
from app.core.errors import JanitorError
from app.diagnostics.check_result import DiagnosticResult
from app.diagnostics.unexpected_errors import wrap_unexpected_error
from app.domain.branch_names import LIVE_CHECK_PREFIX
from app.github.app import GitHubApp
from app.github.errors import GitHubNotFoundError
from app.github.reads.repository import RepositoryApi
from app.github.sanitize.sanitizer import TextSanitizer
from app.github.writes.base import GitHubWrite, WriteResult
from app.github.writes.outbox import Outbox, OutboxWriter
from app.settings.environment import Environment
from app.store.database import Database
from app.system.tasks import cancel_and_wait

CLEANUP_CHECK = "cleanup"
REMOVAL_TIMEOUT_SECONDS = 90


class _NoThrottle:
    """The check opens one pull request, which counts against no bot's limits."""

    async def enforce_creation_rate_limit(self, write: str) -> None:
        pass

    async def record_opened_pull(self, scope: str, number: int) -> None:
        pass


@dataclass
class _CreatedObject:
    description: str
    remove: Callable[[], Awaitable[None]]  # Raises unless the object is gone afterwards.
    problem: str | None = "The cleanup was interrupted."


class ScratchRepository:
    def __init__(self, github: RepositoryApi, outbox: Outbox, directory: Path) -> None:
        self.github = github
        self.directory = directory
        self.run_name = LIVE_CHECK_PREFIX + secrets.token_hex(4)
        self._writer = OutboxWriter(
            outbox, github, _NoThrottle(), scope=self.run_name, shadow=False, requested_at=now()
        )
        self._writes: list[asyncio.Task[WriteResult]] = []
        self._created_objects: list[_CreatedObject] = []

    async def send_write(self, write: GitHubWrite) -> WriteResult:
        """Send `write`. It continues if the caller is cancelled, so that cleanup can await it."""
        task = asyncio.create_task(self._writer.send(f"write {len(self._writes)}", write))
        self._writes.append(task)
        return await asyncio.shield(task)

    def register_removal(self, description: str, remove: Callable[[], Awaitable[None]]) -> None:
        """Call this before the write, which can take effect even if it raises."""
        self._created_objects.append(_CreatedObject(description, remove))

    async def remove_created_objects(self) -> None:
        try:
            if self._writes:  # A write in flight could create its object after the removal.
                await asyncio.wait(self._writes, timeout=REMOVAL_TIMEOUT_SECONDS)
            await cancel_and_wait(*self._writes)
            for created_object in reversed(self._created_objects):
                created_object.problem = await _try_removal(created_object)
        finally:
            await cancel_and_wait(*self._writes)

    def describe_cleanup(self) -> DiagnosticResult:
        remaining = [
            f"Not removed: {created_object.description}. {created_object.problem}"
            for created_object in self._created_objects
            if created_object.problem
        ]
        if remaining:
            return DiagnosticResult.create_failed(
                CLEANUP_CHECK, " ".join(remaining), f"Remove them at {self.github.web_url}."
            )
        if not self._created_objects:
            return DiagnosticResult.create_passed(CLEANUP_CHECK, "Nothing was created.")
        return DiagnosticResult.create_passed(
            CLEANUP_CHECK, "No branch, open pull request or draft release of this check remains."
        )


@asynccontextmanager
async def open_scratch_repository(
    github: RepositoryApi, sanitizer: TextSanitizer
) -> AsyncIterator[ScratchRepository]:
    """The outbox has its own database, because a service may be using the real one."""
    with (
        TemporaryDirectory(prefix="janitor-doctor-") as directory,
        closing(Database.from_file(Path(directory, "outbox.db"))) as database,
    ):
        await asyncio.to_thread(database.schema.migrate)
        yield ScratchRepository(github, Outbox(database, sanitizer), Path(directory))


async def connect_to_repository(
    http: httpx.AsyncClient, environment: Environment, full_name: str
) -> RepositoryApi:
    if not (environment.app_id and environment.private_key):
        raise JanitorError(
            f"No GitHub App is set, so {full_name} was not checked.",
            "Run `janitor serve` and open /setup, or set JANITOR_APP_ID and JANITOR_PRIVATE_KEY.",
        )
    private_key = environment.private_key.get_secret_value()
    app = GitHubApp(http, environment.github_api_url, environment.app_id, private_key)
    identity = await app.get_identity()
    owner = full_name.partition("/")[0].lower()
    if owner not in (environment.allowed_owners or [identity.owner.login.lower()]):
        raise JanitorError(
            f"Janitor does not serve the owner of {full_name}.",
            f"Name another repository, or add {owner} to JANITOR_ALLOWED_OWNERS.",
        )
    for installation in await app.list_installations():
        if installation.account.login.lower() != owner:
            continue
        for repository in await app.list_repositories(installation.id):
            if repository.full_name.lower() == full_name.lower():
                return await app.create_repository_api(installation.id, repository)
    raise GitHubNotFoundError(
        404,
        f"{full_name} does not exist, is archived, or does not have the App installed.",
        f"Check the name, or add the repository at {identity.html_url}/installations/new.",
    )


async def _try_removal(created_object: _CreatedObject) -> str | None:
    """Return why `created_object` could not be removed, or None if it is gone."""
    try:
        async with asyncio.timeout(REMOVAL_TIMEOUT_SECONDS):
            await created_object.remove()
    except JanitorError as error:
        return error.cause
    except TimeoutError:
        return f"GitHub did not confirm it within {REMOVAL_TIMEOUT_SECONDS} seconds."
    except Exception as error:  # noqa: BLE001  The other objects must still be removed.
        return wrap_unexpected_error(error).cause
    return None
