"""How far polling has read a repository, and the state that the next scan is compared with."""

import hashlib
import json
from datetime import datetime, timedelta
from typing import ClassVar

from pydantic import Field

from app.core.model import Model
from app.core.record import Record
from app.github.reads.etag_cache import Json
from app.github.reads.repository import RepositoryApi
from app.jobs.ingest.cutoff import BacklogCutoff, read_cutoff
from app.store.queries.records import RecordStore

# How far GitHub's listings may lag, or its clock may differ from the service's.
MAX_LISTING_LAG = timedelta(minutes=5)
MAX_EVENT_AGE = timedelta(days=3)  # The retention of GitHub's delivery log.


class PullSnapshot(Model):
    """An open pull request as it was last seen."""

    head: str
    branch: str | None  # None if the head is in a fork.
    base: str
    text: str  # A digest of the title and body.
    updated_at: datetime

    @classmethod
    def from_json(cls, pull: Json) -> PullSnapshot:
        head = pull["head"]
        base = pull["base"]
        is_same_repository = head["repo"] and head["repo"]["id"] == base["repo"]["id"]
        return cls(
            head=head["sha"],
            branch=head["ref"] if is_same_repository else None,
            base=base["ref"],
            text=compute_digest(pull["title"], pull["body"]),
            updated_at=pull["updated_at"],
        )


class PollCursor(Record):
    KIND: ClassVar[str] = "polling mark"

    first_seen: datetime  # Older events are always ignored.
    # When Janitor detected the repository. No earlier event starts a bot on its own.
    cutoff: BacklogCutoff | None = None
    # True if polling found the repository, so `first_seen` is the earliest possible installation.
    is_estimate: bool = False
    # None until the first scan, which only records the state below.
    read_until: datetime | None = None
    branches: dict[str, str] = Field(default_factory=dict)  # The head of each branch.
    moved: dict[str, datetime] = Field(default_factory=dict)  # When each branch last moved.
    pulls: dict[int, PullSnapshot] = Field(default_factory=dict)
    releases: str = ""  # A digest of the latest releases.
    issues: str = ""  # A digest of the first page of recently updated issues and pull requests.
    pushed_at: datetime | None = None  # As the repository's metadata last reported it.
    last_swept_pull: int = 0  # Full scans rotate through the open pull requests by number.
    # While a listing fails, the time from which it is unread. Scans keep starting there.
    unread_since: datetime | None = None

    @property
    def last_activity_at(self) -> datetime:
        pull_times = (snapshot.updated_at for snapshot in self.pulls.values())
        return max(self.first_seen, self.read_until or self.first_seen, *pull_times)

    def get_earliest_event_time(self, now: datetime) -> datetime:
        """Return the time before which a command has expired."""
        return max(self.first_seen, now - MAX_EVENT_AGE)

    def get_scan_start(self, now: datetime) -> datetime:
        """Return the start of the next scan. Scans overlap, so event keys must be stable."""
        read_until = self.unread_since or self.read_until or self.first_seen
        return max(self.get_earliest_event_time(now), read_until - MAX_LISTING_LAG)


async def initialize_cursor(
    records: RecordStore,
    at: datetime,
    github: RepositoryApi | None = None,
    *,
    earliest: datetime | None = None,
) -> bool:
    """Record that the repository was detected at time `at`. Returns whether it is new.

    `earliest` is when it may have been installed, if no delivery reported the installation.
    """
    async with records.lock(PollCursor.KIND):
        if await records.get(PollCursor):
            return False
        cutoff = await read_cutoff(github, at) if github else BacklogCutoff(at=at)
        first_seen = (earliest or at).replace(microsecond=0)  # GitHub's times are in whole seconds.
        await records.put(
            PollCursor(first_seen=first_seen, cutoff=cutoff, is_estimate=earliest is not None)
        )
        return True


def compute_digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]
