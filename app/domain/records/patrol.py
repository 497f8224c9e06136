"""The patrol bot's records: the repository inventory, and its repair of a failing branch."""

from datetime import datetime
from typing import ClassVar, Literal

from pydantic import Field

from app.core.model import Model
from app.core.record import Record, format_record_key
from app.text.formatting import format_code_list, format_count
from app.text.markdown import format_code

BranchHealth = Literal["green", "pending", "red", "unchecked"]
HEALTH_DESCRIPTIONS = {
    "green": "is green",
    "pending": "awaits its checks",
    "red": "is red",
    "unchecked": "has no passing check",
}


class RepositoryInventory(Record):
    KIND: ClassVar[str] = "inventory"

    at: datetime
    branch: str
    head: str | None  # None if the branch has no commits.
    health: BranchHealth
    failing: tuple[str, ...] = ()
    issues: int
    pulls: int
    release: str | None = None  # The latest release's tag.
    unreleased: int | None = None  # Commits since `release`. None if there is no release.

    def format_summary(self) -> str:
        """Return the inventory as one line of Markdown."""
        parts = (
            f"{format_code(self.branch)} {self._describe_branch()}",
            format_count(self.issues, "open issue"),
            format_count(self.pulls, "open pull request"),
            self._describe_release(),
        )
        return " · ".join(parts)

    def _describe_branch(self) -> str:
        if not self.head:
            return "has no commits"
        description = f"at {self.head[:7]} {HEALTH_DESCRIPTIONS[self.health]}"
        if self.failing:
            description += f" ({format_code_list(self.failing)})"
        return description

    def _describe_release(self) -> str:
        if not self.release:
            return "no release yet"
        description = f"released {format_code(self.release)}"
        if self.unreleased is not None:
            description += f", {format_count(self.unreleased, 'commit')} since"
        return description


class CiRepairAttempt(Model):
    work: str  # The job's `work` key.
    head: str
    pull: int | None = None
    failure_reason: str = Field(default="", alias="setback")  # Why it opened no pull request.
    final: bool = False  # Another attempt on `head` would have the same result.


class CiFailureStreak(Record):
    """The period from a branch's first failing check until its checks pass again."""

    KIND: ClassVar[str] = "red streak"

    first_failing_commit: str = Field(default="", alias="began")  # Identifies the streak.
    failing: tuple[str, ...] = ()  # The checks that must pass to end the streak.
    head: str = ""  # The latest head that was seen failing.
    # Since when patrol has waited for that head's other checks, or for re-run jobs.
    waiting_since: datetime | None = None
    # The ids of the re-run CI jobs. None until a re-run has been attempted.
    rerun: tuple[int, ...] | None = None
    attempts: tuple[CiRepairAttempt, ...] = ()
    status_text: str = Field(default="", alias="doing")  # One sentence, for display.

    @staticmethod
    def get_key(*, shadow: bool) -> str:
        return format_record_key(shadow=shadow)

    @property
    def pull(self) -> int | None:
        return next((attempt.pull for attempt in reversed(self.attempts) if attempt.pull), None)

    def with_attempt(self, attempt: CiRepairAttempt) -> CiFailureStreak:
        others = (earlier for earlier in self.attempts if earlier.work != attempt.work)
        return self.replace(attempts=(*others, attempt))
