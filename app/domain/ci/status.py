"""Whether a commit's checks and statuses are passing, pending or failing."""

from collections.abc import Collection, Sequence
from typing import Literal

from pydantic import Field

from app.core.model import Model

PASSING_CONCLUSIONS = ("success", "neutral", "skipped")
CODE_FAILURE_CONCLUSIONS = ("failure", "error", "timed_out")


class CiCheck(Model):
    """A check run or a commit status. One of each can have the same name."""

    name: str
    conclusion: str | None  # GitHub's value. None until the check has finished.
    is_own: bool = Field(default=False, alias="ours")
    is_suite: bool = False  # It represents the runs that an unfinished suite has not created yet.
    url: str = ""
    summary: str = ""
    job: int | None = None  # The GitHub Actions job id, for fetching the log.
    is_rerunnable: bool = False  # `job` belongs to a workflow run that tests the commit.

    @property
    def has_failed(self) -> bool:
        """Whether it finished without passing. An unknown conclusion is a failure."""
        return self.conclusion is not None and self.conclusion not in PASSING_CONCLUSIONS

    @property
    def is_code_failure(self) -> bool:
        """Whether a code change could fix it, unlike a cancelled or unstarted check."""
        return self.conclusion in CODE_FAILURE_CONCLUSIONS and not self.is_own


class CiStatus(Model):
    colour: Literal["green", "pending", "red"]
    # The succeeded, pending or failed checks, according to `colour`. Empty if there are none.
    names: tuple[str, ...]


def compute_ci_status(checks: Sequence[CiCheck], required: Collection[str] = ()) -> CiStatus:
    """Combine `checks` into one status.

    Green requires that every check has passed, that all `required` checks are present, and that at
    least one check other than Janitor's has succeeded.
    """
    if failed := [check.name for check in checks if check.has_failed]:
        return CiStatus(colour="red", names=_sort_unique(failed))

    unfinished = [check for check in checks if check.conclusion is None]
    pending = [check.name for check in unfinished if not check.is_suite]
    if not pending:
        pending = [suite.name for suite in unfinished]
    present = {check.name.lower() for check in checks}
    pending += [name for name in required if name.lower() not in present]

    succeeded = [
        check.name for check in checks if check.conclusion == "success" and not check.is_own
    ]
    if pending or not succeeded:
        return CiStatus(colour="pending", names=_sort_unique(pending))
    return CiStatus(colour="green", names=_sort_unique(succeeded))


def _sort_unique(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(sorted(set(names)))
