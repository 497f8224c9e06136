"""Releases and their assets."""

from dataclasses import dataclass, field
from datetime import datetime

from app.demo.github.state.accounts import SimulatedAccount, get_current_time

TAG_REF_PREFIX = "refs/tags/"


@dataclass(eq=False)
class SimulatedAsset:
    id: int
    name: str
    size: int
    state: str  # "open" until its upload is complete
    uploader: SimulatedAccount
    created_at: datetime = field(default_factory=get_current_time)


@dataclass(eq=False)
class SimulatedRelease:
    id: int
    author: SimulatedAccount
    tag: str
    target: str  # Publishing creates the tag here, unless the tag exists.
    name: str | None
    body: str | None
    created_at: datetime = field(default_factory=get_current_time)
    published_at: datetime | None = None
    prerelease: bool = False
    immutable: bool = False
    assets: list[SimulatedAsset] = field(default_factory=list)

    @property
    def draft(self) -> bool:
        return self.published_at is None
