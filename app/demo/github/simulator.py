"""The entry point of the simulated GitHub: its lifecycle, repositories and installations."""

import asyncio
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from starlette.routing import BaseRoute

from app.demo.github.activity.events import emit_installation_event
from app.demo.github.api import ExchangeValidator, SimulatorApi
from app.demo.github.credentials import get_app_key, issue_token, to_pem
from app.demo.github.exchange import RecordedExchange
from app.demo.github.faults import FaultInjector
from app.demo.github.hosted_repository import HostedRepository
from app.demo.github.manifest_pages import ManifestPages
from app.demo.github.payloads import accounts
from app.demo.github.routes.checks import create_downloads_application
from app.demo.github.state.accounts import (
    SimulatedApp,
    SimulatedInstallation,
    SimulatedToken,
    get_current_time,
)
from app.demo.github.state.git import FileChanges, format_identity, read_directory
from app.demo.github.state.repository import BRANCH_REF_PREFIX, SimulatedRepository
from app.demo.github.state.server_state import ServerState
from app.demo.server import serve_on_loopback
from app.github.manifest import load_manifest

_POLL_INTERVAL_SECONDS = 0.05  # For conditions on state outside the simulator.
_MAX_REPORTED_EXCHANGES = 15


class SimulatedGitHub:
    """An async context manager that runs the simulator.

    `permissions` and `events` default to the App's manifest. On exit, it raises AssertionError if
    `problems` is not empty.
    """

    private_key: str  # In PEM format. Set by `__aenter__`.

    def __init__(
        self,
        *,
        slug: str = "janitor",
        owner: str = "acme",
        permissions: Mapping[str, str] | None = None,
        events: Iterable[str] | None = None,
        enterprise: bool = False,
        observer: ExchangeValidator | None = None,
    ) -> None:
        permissions = load_manifest()["default_permissions"] if permissions is None else permissions
        events = load_manifest()["default_events"] if events is None else events
        self.site = ServerState(
            slug=slug, owner=owner, permissions=permissions, events=events, enterprise=enterprise
        )
        self.webhooks = self.site.webhooks
        self.behaviors = self.site.behaviors
        self.problems = self.site.background.problems
        self.faults = FaultInjector()
        self._api = SimulatorApi(self.site, self.faults, observer)
        self.exchanges = self._api.exchanges  # All finished requests, including git's.

    async def __aenter__(self) -> Self:
        self.private_key = to_pem(await asyncio.to_thread(get_app_key))
        async with AsyncExitStack() as stack:
            directory = TemporaryDirectory(prefix="github-", ignore_cleanup_errors=True)
            self.site.directory = Path(stack.enter_context(directory))
            stack.push_async_callback(self.webhooks.close)
            stack.push_async_callback(self.site.background.close)
            pages = ManifestPages(self.site, self.install).build_routes()
            self._application = self._api.create_application(pages)
            self.site.url = await stack.enter_async_context(serve_on_loopback(self._application))
            self.site.downloads_url = await stack.enter_async_context(
                serve_on_loopback(create_downloads_application(self.site))
            )
            self._exit_stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._exit_stack.aclose()
        self._raise_problems()

    @property
    def app(self) -> SimulatedApp:
        """The current App, which the manifest flow replaces."""
        return self.site.app

    @property
    def api_url(self) -> str:
        return self.site.api_url

    @property
    def calls(self) -> list[RecordedExchange]:
        """Requests to the REST and GraphQL APIs."""
        return [exchange for exchange in self.exchanges if not exchange.is_git]

    @property
    def writes(self) -> list[RecordedExchange]:
        """The App's requests that changed a repository, including pushes."""
        return [exchange for exchange in self.exchanges if exchange.wrote]

    def add_pages(self, routes: Iterable[BaseRoute]) -> None:
        """Insert `routes` before the catch-all route, which rejects unknown paths."""
        self._application.routes[-1:-1] = routes

    async def wait_until[T](self, condition: Callable[[], T | None], timeout: float = 120) -> T:
        """Poll `condition` until it returns a truthy value, and return that value."""
        deadline = time.monotonic() + timeout
        while True:
            self._raise_problems()
            if result := condition():
                return result
            if time.monotonic() > deadline:
                recent = "".join(
                    f"\n  {exchange}" for exchange in self.exchanges[-_MAX_REPORTED_EXCHANGES:]
                )
                raise TimeoutError(
                    f"The condition was not met within timeout={timeout} seconds. "
                    f"The last requests were:{recent or ' none'}"
                )
            await self.site.background.wait_for_change(_POLL_INTERVAL_SECONDS)

    async def create_repository(
        self,
        full_name: str,
        files: FileChanges | Path | None = None,
        *,
        private: bool = True,
        default_branch: str = "main",
        installed: bool = True,
    ) -> HostedRepository:
        """Create a repository whose first commit has `files`, a mapping or a directory.

        Without `files`, the repository is empty.
        """
        login, name = full_name.split("/")
        owner = self.site.get_or_create_account(login, "Organization")
        repo = HostedRepository(
            self.site, owner, name, private=private, default_branch=default_branch
        )
        repo.selected = False
        await self.site.add_repository(repo)
        if isinstance(files, Path):
            files = await asyncio.to_thread(read_directory, files)
        if files:
            admin = self.site.get_or_create_admin(owner)
            sha = await repo.git.commit_files(
                None, files, "Initial commit", format_identity(admin.login, admin.email)
            )
            self.site.verified_commits.add(sha)
            await repo.git.set_ref(BRANCH_REF_PREFIX + default_branch, sha)
        if installed:
            await self.install(repo)
        return repo

    def get_installation(self, owner: str) -> SimulatedInstallation:
        return self.site.installations[self.site.get_or_create_account(owner)]

    async def install(self, repo: SimulatedRepository) -> None:
        repo.selected = True
        summaries = [accounts.render_repository_summary(repo)]
        if installation := self.site.installations.get(repo.owner):
            await self._emit_selection_event(installation, "added", added=summaries, removed=[])
        else:
            installation = SimulatedInstallation(
                self.site.next_id(), repo.owner, dict(self.app.permissions)
            )
            self.site.installations[repo.owner] = installation
            await self._emit_installation_event(
                installation, "installation.created", repositories=summaries
            )

    async def remove_from_installation(self, repo: SimulatedRepository) -> None:
        """Remove `repo` from its owner's installation."""
        repo.selected = False
        summaries = [accounts.render_repository_summary(repo)]
        await self._emit_selection_event(
            self.site.installations[repo.owner], "removed", added=[], removed=summaries
        )

    async def suspend(self, owner: str) -> None:
        self.get_installation(owner).suspended_at = get_current_time()
        await self._emit_installation_event(self.get_installation(owner), "installation.suspend")

    async def unsuspend(self, owner: str) -> None:
        self.get_installation(owner).suspended_at = None
        await self._emit_installation_event(self.get_installation(owner), "installation.unsuspend")

    async def uninstall(self, owner: str) -> None:
        installation = self.get_installation(owner)
        repositories = [
            repo for repo in self.site.repositories.values() if repo.installation is installation
        ]
        for repo in repositories:
            repo.selected = False
        del self.site.installations[installation.account]
        await self._emit_installation_event(
            installation,
            "installation.deleted",
            repositories=list(map(accounts.render_repository_summary, repositories)),
        )

    def create_token(self, owner: str) -> str:
        """Return a token with all permissions of the installation of `owner`, without a JWT."""
        installation = self.get_installation(owner)
        return issue_token(
            self.site,
            SimulatedToken(
                installation,
                dict(installation.permissions),
                None,
                get_current_time() + self.site.token_lifetime,
            ),
        )

    def expire_tokens(self) -> None:
        for token in self.site.tokens.values():
            token.expires_at = get_current_time()

    async def _emit_selection_event(
        self, installation: SimulatedInstallation, action: str, **repositories: Any
    ) -> None:
        details = {f"repositories_{key}": summaries for key, summaries in repositories.items()}
        await self._emit_installation_event(
            installation,
            f"installation_repositories.{action}",
            repository_selection="selected",
            **details,
        )

    async def _emit_installation_event(
        self, installation: SimulatedInstallation, name: str, **details: Any
    ) -> None:
        emit_installation_event(self.site, installation, name, **details)
        await self.webhooks.wait_until_delivered()

    def _raise_problems(self) -> None:
        if self.problems:
            raise AssertionError(
                "The simulated GitHub found problems:\n" + "\n".join(self.problems)
            )
