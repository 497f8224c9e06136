"""A pull request's state at the merge gate."""

from collections.abc import Iterable
from datetime import datetime
from typing import ClassVar, Literal, Self

from pydantic import Field

from app.core.model import Model
from app.core.record import Record, format_record_key
from app.core.requests import JobRequest
from app.domain.ci.status import CiCheck
from app.domain.records.pulls.divergence import Divergence

BlockerWaitReason = Literal[
    "person",  # It requires manual action.
    "event",  # For example, a check's result or the end of a job.
    "github",  # GitHub is computing something and sends no event, so the gate must poll.
]


class MergeBlocker(Model):
    rule: str  # For example, "review", "checks" or "conflict".
    cause: str  # One sentence of Markdown.
    next_step: str  # One sentence of Markdown.
    awaits: BlockerWaitReason = "person"

    @property
    def needs_person(self) -> bool:
        return self.awaits == "person"

    def __str__(self) -> str:
        return f"{self.cause} {self.next_step}".strip()


class MergeCommand(Model):
    """A writer's `/janitor merge`."""

    key: str
    request: JobRequest


class MergeState(Record):
    """A pull request's merge blockers and progress. Keyed by the pull request's number.

    The record exists only if a setting or a command requests a merge.
    """

    KIND: ClassVar[str] = "merge standing"

    number: int
    head: str
    base: str
    since: datetime  # `head` was the head by this time.
    blockers: tuple[MergeBlocker, ...] = ()
    command: MergeCommand | None = Field(default=None, alias="order")
    # Heads that differ from `head` only by Janitor's own branch updates.
    earlier_heads: tuple[str, ...] = Field(default=(), alias="forebears")
    # An approval before this time was for other code, whichever commit GitHub shows it on.
    approvable_from: datetime | None = None
    divergence: Divergence | None = None  # As of the gate's last full evaluation of this head.
    checks: frozenset[str] = frozenset()  # The checks seen on `head`.
    earlier_checks: frozenset[str] = frozenset()  # The checks seen on the previous head.
    updating: bool = False  # Janitor has asked GitHub to update `head` from the base branch.
    was_enqueued: bool = Field(default=False, alias="joined")  # `head` has been in the merge queue.
    refusal: MergeBlocker | None = None  # GitHub's latest refusal for `head`.
    refusal_count: int = Field(default=0, alias="refusals")
    # Consecutive timer polls while GitHub was computing the state.
    poll_count: int = Field(default=0, alias="looks")
    # Distinguishes one series of polls from the next.
    poll_series: int = Field(default=0, alias="waits")
    comment_id: int = Field(default=0, alias="comment")  # The comment that lists the blockers.
    shown_text: str = Field(default="", alias="shown")

    @staticmethod
    def get_key(number: int, *, shadow: bool) -> str:
        """Keep shadow state separate, so that a command in shadow mode never merges later."""
        return format_record_key(number, shadow=shadow)

    @property
    def needs_person(self) -> bool:
        return any(blocker.needs_person for blocker in self.blockers)

    @property
    def reason(self) -> str:
        return " ".join(map(str, self.blockers))

    def with_seen_checks(self, checks: Iterable[CiCheck]) -> Self:
        """Record `checks`. A re-run check is briefly absent, and must still be waited for."""
        names = {check.name for check in checks if not (check.is_own or check.is_suite)}
        return self.replace(checks=self.checks | names)
