"""A GitHub outage or rate limit that delays work."""

from datetime import datetime
from typing import ClassVar, Literal

from pydantic import Field

from app.core.clock import now
from app.core.record import Record

DisruptionKind = Literal["outage", "rate_limit", "write_limit"]


class GitHubDisruption(Record):
    """A service-wide record, keyed by `key`. It is in effect until `until`."""

    KIND: ClassVar[str] = "github disruption"

    kind: DisruptionKind  # During a `write_limit`, reads continue.
    installation_id: int | None = None  # None if it affects the whole App.
    cause: str  # A complete sentence.
    since: datetime = Field(default_factory=now)  # An outage keeps it while it is renewed.
    # When the limit ends. The end of an outage is unknown, so this is when its record expires.
    until: datetime

    @property
    def key(self) -> str:
        return f"{self.kind} {self.installation_id}"
