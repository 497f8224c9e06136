"""A job's progress and outcome."""

from datetime import datetime
from enum import StrEnum
from typing import Any, Literal

from pydantic import Field

from app.core.model import Model


class JobProgress(Model):
    finished: tuple[str, ...] = ()
    current: str = ""  # The current stage or, for a waiting job, the reason.
    notes: tuple[str, ...] = ()
    outage: str = ""  # The unavailable dependency. Cleared when the job makes progress.
    outage_since: datetime | None = None
    retried_by: int | None = None  # For an ended job: the later job that has repeated it.

    def with_outage(self, outage: str, current_time: datetime) -> JobProgress:
        """Return a copy that records `outage`. An empty `outage` clears it."""
        if not outage:
            since = None
        elif outage == self.outage:
            since = self.outage_since
        else:
            since = current_time
        return self.replace(outage=outage, outage_since=since)


class Verdict(StrEnum):
    DONE = "done"  # The job succeeded, or had nothing to do.
    ATTENTION = "attention"  # The job finished, but its result needs a person's attention.
    FAILED = "failed"  # The job did not finish.
    STOPPED = "stopped"
    HELD = "held"  # A crash interrupted an editing turn. A person decides whether to repeat it.
    SUPERSEDED = "superseded"  # The subject changed, so the result was discarded.

    @property
    def is_resumable(self) -> bool:
        """Whether a retry resumes after the finished stages instead of starting over."""
        return self in (Verdict.FAILED, Verdict.STOPPED, Verdict.HELD)


class CheckAnnotation(Model):
    """A check run's annotation on one line."""

    path: str
    line: int
    level: Literal["notice", "warning", "failure"]
    title: str
    message: str


class CheckButton(Model):
    """A check run's action button, which triggers `command`."""

    command: str
    label: str
    description: str


class Outcome(Model):
    verdict: Verdict
    headline: str  # One sentence.
    details: str = ""  # Markdown.
    next_step: str = ""
    checks: tuple[str, ...] = ()  # One line for each check that the service ran.
    annotations: tuple[CheckAnnotation, ...] = ()
    buttons: tuple[CheckButton, ...] = ()
    # False if setup, a login or a budget ended the job, since a retry would not help.
    costs_attempt: bool = True
    # A local run's own keys in the output of `--json`. They are not stored.
    json_fields: dict[str, Any] = Field(default_factory=dict, exclude=True)
