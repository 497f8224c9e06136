"""The state of the whole simulated GitHub."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path

from app.demo.github.background import BackgroundTasks
from app.demo.github.state.accounts import (
    SimulatedAccount,
    SimulatedApp,
    SimulatedInstallation,
    SimulatedToken,
)
from app.demo.github.state.behaviors import SimulatorBehaviorOptions
from app.demo.github.state.records import SimulatedPost
from app.demo.github.state.repository import SimulatedRepository
from app.demo.github.webhooks import WebhookSender

MANIFEST_CODE_LIFETIME = timedelta(hours=1)


class ServerState:
    # Set when the simulator starts.
    url: str
    downloads_url: str
    directory: Path

    def __init__(
        self,
        *,
        slug: str,
        owner: str,
        permissions: Mapping[str, str],
        events: Iterable[str],
        enterprise: bool,
    ) -> None:
        self.enterprise = enterprise
        self.behaviors = SimulatorBehaviorOptions()
        if enterprise:
            self.behaviors.write_limits = ()
            self.behaviors.signs_commits = False
        self.api_prefix = "/api/v3" if enterprise else ""
        self.apps_path = "github-apps" if enterprise else "apps"
        # Like GitHub's IDs, these overflow a signed 32-bit integer.
        self._ids = count(3_000_000_001)
        self.accounts: dict[str, SimulatedAccount] = {}  # Keyed by lowercase login.
        self.installations: dict[SimulatedAccount, SimulatedInstallation] = {}
        self.tokens: dict[str, SimulatedToken] = {}
        # The expiry time of each code of the manifest flow.
        self.manifest_codes: dict[str, datetime] = {}
        self.token_lifetime = timedelta(hours=1)
        self.repositories: dict[int, SimulatedRepository] = {}
        # By lowercase full name, including names before a rename.
        self.repositories_by_name: dict[str, SimulatedRepository] = {}
        self.posts: dict[str, SimulatedPost] = {}  # Keyed by node ID.
        self.verified_commits: set[str] = set()
        # The expiry time and text of each job log, by URL key.
        self.downloads: dict[str, tuple[float, str]] = {}
        self.lfs_downloads: dict[str, bytes] = {}  # The content of each signed URL, by signature.
        self.app = self.get_or_create_app(slug, owner, permissions, events)
        self.background = BackgroundTasks()
        self.webhooks = WebhookSender(self.app.id, self.background, enterprise=enterprise)

    @property
    def api_url(self) -> str:
        return self.url + self.api_prefix

    def next_id(self) -> int:
        return next(self._ids)

    def get_or_create_account(self, login: str, kind: str = "User") -> SimulatedAccount:
        """Return the account `login`, creating it if it does not exist."""
        if login.lower() not in self.accounts:
            self.accounts[login.lower()] = SimulatedAccount(
                self.next_id(), login, "Bot" if login.endswith("[bot]") else kind
            )
        return self.accounts[login.lower()]

    def get_or_create_admin(self, owner: SimulatedAccount) -> SimulatedAccount:
        return (
            self.get_or_create_account(f"{owner.login}-admin")
            if owner.type == "Organization"
            else owner
        )

    def get_or_create_app(
        self, slug: str, owner: str, permissions: Mapping[str, str], events: Iterable[str]
    ) -> SimulatedApp:
        bot = self.get_or_create_account(f"{slug}[bot]")
        if bot.app is None:
            number = 1_000_000 + len(self.accounts)
            bot.app = SimulatedApp(
                number,
                slug,
                self.get_or_create_account(owner, "Organization"),
                bot,
                dict(permissions),
                list(events),
            )
        return bot.app

    async def add_repository(self, repository: SimulatedRepository) -> None:
        await repository.git.create(repository.default_branch)
        self.repositories[repository.id] = self.repositories_by_name[
            repository.full_name.lower()
        ] = repository
