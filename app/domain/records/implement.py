"""Records that the implement bot writes for other bots."""

from typing import ClassVar

from app.core.record import Record


class ImplementationResult(Record):
    """The result of the latest finished `implement` job. Keyed by the issue's number."""

    KIND: ClassVar[str] = "implemented"

    pull: int | None = None  # The pull request that closes the issue.
    reason: str = ""  # Why there is no pull request.


class RepairHandover(Record):
    """Automatic repair has stopped at `head`. Keyed by the pull request's number."""

    KIND: ClassVar[str] = "repair handed over"

    head: str
    reason: str
    # A person has contributed to it, or the failure is not caused by the pull request.
    by_person: bool = False
