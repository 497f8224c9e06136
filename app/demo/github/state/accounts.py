"""Accounts, Apps, installations and installation tokens."""

from base64 import urlsafe_b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from secrets import token_bytes

_PERMISSION_LEVELS = (None, "read", "write", "admin")


def get_current_time() -> datetime:
    """Return the time in whole seconds, like GitHub. Timestamps therefore cannot order events."""
    return datetime.now(UTC).replace(microsecond=0)


def format_node_id(prefix: str, number: int) -> str:
    return f"{prefix}_kwDO{urlsafe_b64encode(number.to_bytes(6)).decode()}"


def has_permission(permissions: Mapping[str, str], required: str) -> bool:
    """Return whether `permissions` satisfy `required`, such as `contents=write`."""
    name, level = required.split("=")
    return _PERMISSION_LEVELS.index(permissions.get(name)) >= _PERMISSION_LEVELS.index(level)


@dataclass(eq=False)
class SimulatedAccount:
    id: int
    login: str
    type: str = "User"
    deleted: bool = False
    app: SimulatedApp | None = field(default=None, repr=False)

    @property
    def email(self) -> str:
        return f"{self.id}+{self.login}@users.noreply.github.com"


@dataclass(eq=False)
class SimulatedApp:
    id: int
    slug: str
    owner: SimulatedAccount
    bot: SimulatedAccount
    permissions: dict[str, str]
    events: list[str]
    public: bool = False
    created_at: datetime = field(default_factory=get_current_time)

    @property
    def client_id(self) -> str:
        return f"Iv23li{self.id:014d}"


@dataclass(eq=False)
class SimulatedInstallation:
    id: int
    account: SimulatedAccount
    permissions: dict[str, str]
    suspended_at: datetime | None = None
    created_at: datetime = field(default_factory=get_current_time)


@dataclass(eq=False)
class SimulatedToken:
    installation: SimulatedInstallation
    permissions: dict[str, str]
    repository_ids: frozenset[int] | None  # None means all repositories of the installation.
    expires_at: datetime
    lag_requests: int = 0  # How many more requests are rejected because the token is new.
    etag_salt: bytes = field(default_factory=token_bytes, repr=False)  # An ETag is per token.
