"""Compares the App's permissions and event subscriptions with those in its manifest."""

from datetime import datetime

from app.core.model import Model
from app.github.client import GitHubClient
from app.github.manifest import load_manifest
from app.github.models import AuthorAccount

PERMISSION_LEVELS = (None, "read", "write", "admin")


class AppPermissions(Model):
    permissions: dict[str, str]
    events: tuple[str, ...]

    @property
    def missing_permissions(self) -> list[str]:
        missing = []
        for name, required_level in load_manifest()["default_permissions"].items():
            sufficient_levels = PERMISSION_LEVELS[PERMISSION_LEVELS.index(required_level) :]
            if self.permissions.get(name) not in sufficient_levels:
                missing.append(f"{name}: {required_level}")
        return missing

    @property
    def missing_events(self) -> list[str]:
        return [event for event in load_manifest()["default_events"] if event not in self.events]


class InstallationPermissions(AppPermissions):
    """An installation keeps its old permissions until its owner accepts the App's new ones."""

    account: AuthorAccount
    html_url: str
    suspended_at: datetime | None = None


async def fetch_app_permissions(app_client: GitHubClient) -> AppPermissions:
    return AppPermissions.model_validate(await app_client.getitem("/app"))


async def list_installation_permissions(app_client: GitHubClient) -> list[InstallationPermissions]:
    return [
        InstallationPermissions.model_validate(item)
        async for item in app_client.getiter("/app/installations?per_page=100")
    ]
