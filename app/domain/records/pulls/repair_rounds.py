"""The repair rounds granted for a pull request, and the rule that ends them."""

from collections.abc import Collection
from typing import ClassVar

from app.core.record import Record
from app.core.requests import JobRequest
from app.text.formatting import format_count


class RepairRounds(Record):
    """Keyed by the pull request's number."""

    KIND: ClassVar[str] = "repair rounds"

    grant: JobRequest  # A writer's `fix`, or the request for the first automatic round.
    used: int = 0
    head: str | None = None  # The commit that the last round pushed. None once the loop has ended.
    tried: tuple[str, ...] = ()  # The findings that the last round was given.
    did_more: bool = False  # The last round also made a fix outside `tried`.
    settled: tuple[str, ...] = ()  # The keys of writers' completed requests, under any grant.

    def get_stop_reason(self, limit: int, still_open: Collection[str]) -> str | None:
        """Return why no further round may run, given the findings that are `still_open`."""
        if self.tried and set(self.tried) <= set(still_open) and not self.did_more:
            return "The last round fixed nothing."
        if self.used >= limit:
            return f"Repair stops after {format_count(self.used, 'round')}."
        return None
