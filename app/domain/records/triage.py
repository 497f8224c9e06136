"""The assessment that triage stores for the case and the judge."""

from datetime import datetime
from typing import ClassVar

from pydantic import Field

from app.core.record import Record
from app.core.requests import Subject
from app.domain.cases import AdmissionDecision, CaseCategory
from app.domain.records.pulls.review import hash_description


class CaseAssessment(Record):
    """A bot's assessment of a case. Keyed by the case's number."""

    subject: Subject = Field(alias="text")  # The text that was assessed.
    at: datetime
    shadow: bool
    admit: bool
    category: CaseCategory
    summary: str
    reasons: tuple[str, ...] = ()  # One line of Markdown each.

    def to_decision(self, bot_key: str) -> AdmissionDecision:
        return AdmissionDecision(
            admitted=self.admit,
            decided_by=bot_key,
            reason=self.summary,
            subject=self.subject,
            at=self.at,
            shadow=self.shadow,
        )


class TriageAssessment(CaseAssessment):
    KIND: ClassVar[str] = "triaged"


def get_subject_revision(subject: Subject) -> str:
    return f"{hash_description(subject)[:16]} {subject.head_sha or ''}".strip()
