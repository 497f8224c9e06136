"""Records that the `advance` command uses in addition to the cases."""

from collections.abc import Iterable
from datetime import datetime
from typing import ClassVar

from pydantic import Field

from app.core.record import Record
from app.domain.cases import AdmissionDecision


class WriterOverrides(Record):
    """Writers' decision and snooze for a case. Keyed by the case's number."""

    KIND: ClassVar[str] = "word on a case"

    decision: AdmissionDecision | None = Field(default=None, alias="ruling")
    snoozed_until: datetime | None = None
    dismissed_job: int = 0  # The failures of jobs up to this ID need no person.


class PullSourceCase(Record):
    """The case for which Janitor opened a pull request. Keyed by the pull request's number."""

    KIND: ClassVar[str] = "pull source"

    number: int | None = None  # None if its job had no subject.


class IssueBacklogCutoff(Record):
    """Since when bots have handled new issues. Older issues are the backlog."""

    KIND: ClassVar[str] = "watch for issues"

    since: datetime | None = None  # None while no bot handles issues.


class ImplementationQueue(Record):
    """The issues that `implement` is working on automatically, and those that are waiting."""

    KIND: ClassVar[str] = "turns to be implemented"

    active: frozenset[int] = Field(default=frozenset(), alias="taken")
    waiting: frozenset[int] = frozenset()

    def list_startable(self, limit: int) -> list[int]:
        free_count = max(limit - len(self.active), 0)
        return sorted(self.waiting)[:free_count]

    def with_waiting(self, numbers: Iterable[int]) -> ImplementationQueue:
        return ImplementationQueue(
            active=self.active, waiting=self.waiting.union(numbers) - self.active
        )

    def with_started(self, number: int, limit: int) -> ImplementationQueue:
        if number not in self.list_startable(limit):
            return self
        return ImplementationQueue(active=self.active | {number}, waiting=self.waiting - {number})

    def without_issue(self, number: int) -> ImplementationQueue:
        return ImplementationQueue(active=self.active - {number}, waiting=self.waiting - {number})
