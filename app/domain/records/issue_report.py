"""A bug report or feature request that the operator files from the dashboard."""

from typing import ClassVar, Literal

from app.core.record import Record

# Its options are `report`, which is the record's key, and the issue's `body`.
FILE_REPORT_COMMAND = "file-report"

ReportCategory = Literal["bug", "feature"]
ReportState = Literal["sending", "filed", "refused"]


class IssueReport(Record):
    """A submitted report. Keyed by a content hash, so a resubmission opens no second issue."""

    KIND: ClassVar[str] = "report"

    category: ReportCategory = "bug"
    title: str = ""
    body: str = ""  # Kept until the issue exists, so that a refused report need not be retyped.
    number: int | None = None  # The issue's number.
    url: str = ""
    problem: str = ""  # Why the latest attempt opened no issue.

    @property
    def state(self) -> ReportState:
        if self.number:
            return "filed"
        return "refused" if self.problem else "sending"

    def with_problem(self, problem: str) -> IssueReport:
        return self.replace(problem=problem)
