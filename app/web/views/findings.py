"""The fields of the review bot's findings that the dashboard shows."""

from typing import ClassVar

from app.core.model import Model
from app.core.record import Record
from app.domain.severity import Severity
from app.web.views.view import ViewContext

MAX_FINDINGS = 50


class FindingProofSummary(Model):
    command: str
    failing: str
    passing: str


class FindingSummary(Model):
    id: str
    severity: Severity
    title: str
    body: str
    path: str
    line: int
    state: str = "open"
    reason: str = ""
    suggestion: str | None = None
    proof: FindingProofSummary | None = None


class _ReviewFindingsRecord(Record):
    KIND: ClassVar[str] = "reviews"

    findings: tuple[FindingSummary, ...] = ()


def list_findings(context: ViewContext, repository_id: int, number: int) -> list[FindingSummary]:
    """Return the findings of pull request `number`: open ones first, then by severity.

    If no finding was posted, return those of a review in shadow mode.
    """
    record = context.get_record(_ReviewFindingsRecord, repository_id, number)
    if not (record and record.findings):
        record = context.get_record(_ReviewFindingsRecord, repository_id, f"shadow {number}")
    findings = record.findings if record else ()
    return sorted(findings, key=lambda finding: (finding.state != "open", finding.severity))[
        :MAX_FINDINGS
    ]
