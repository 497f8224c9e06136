"""What every report parser yields."""

from dataclasses import dataclass
from typing import Literal

from app.domain.test_results import TestStatus

STATUSES_BY_SEVERITY: tuple[TestStatus, ...] = ("skipped", "passed", "error", "failed")


@dataclass(frozen=True)
class ReportedTest:
    file: str
    name: str  # Empty for a whole file or package that did not load.
    status: Literal["passed", "failed", "error", "skipped"]
    detail: str = ""  # The failure, or the skip reason.
    ends_run: bool = False  # The runner crashed here, so later tests did not run.
