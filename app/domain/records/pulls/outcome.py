"""What became of a pull request that Janitor opened."""

from typing import ClassVar, Literal

from app.core.record import Record

RECORD_PULL_STATE_COMMAND = "record-pull-state"
# Its text lists what was reverted, separated by spaces: commit SHAs, and numbers such as "#12".
RECORD_REVERT_COMMAND = "record-revert"

PullState = Literal["open", "merged", "closed", "reverted"]


class PullOutcome(Record):
    """Keyed by the pull request's number."""

    KIND: ClassVar[str] = "pull outcome"

    number: int = 0
    state: PullState = "open"
    commits: tuple[str, ...] = ()  # Once it is merged: its head and its merge commit.
