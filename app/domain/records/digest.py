"""The daily summary of merged pull requests, written for users."""

from datetime import datetime
from typing import ClassVar

from pydantic import Field

from app.core.model import Strict
from app.core.record import Record


class DigestEntry(Strict):
    text: str = Field(min_length=1, description="What changed for users, in a sentence or two.")
    pulls: tuple[int, ...] = Field(description="The listed pull requests that made this change.")


class DailyDigest(Record):
    """One day's merges, for users. Keyed by that day in UTC."""

    KIND: ClassVar[str] = "digest"

    since: datetime
    until: datetime
    pulls: tuple[int, ...]  # Every merged pull request.
    entries: tuple[DigestEntry, ...]
