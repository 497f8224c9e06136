"""Expected errors, whose messages are shown to users."""

from typing import ClassVar, Literal

Dependency = Literal["github", "model", "disk", "mirror"]


class JanitorError(Exception):
    """An expected error. `cause` and `next_step` are complete sentences, to post or print."""

    costs_attempt = True  # False if the environment failed, not the job's own work.

    def __init__(self, cause: str, next_step: str = "") -> None:
        super().__init__(f"{cause} {next_step}".strip())
        self.cause = cause
        self.next_step = next_step


class OutageError(JanitorError):
    """`dependency` is unavailable. The service defers the job and retries automatically."""

    costs_attempt = False
    dependency: ClassVar[Dependency]


class BudgetExceededError(JanitorError):
    """A limit on tokens, sessions or time has been reached."""

    costs_attempt = False


class SupersededError(JanitorError):
    """The job's subject has changed, so its result is obsolete."""


class JobHeldError(JanitorError):
    """The job continues only on a person's `retry`, as after a crash during an editing turn."""
