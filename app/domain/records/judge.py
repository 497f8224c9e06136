"""The judge's assessment of a case."""

from typing import ClassVar

from app.domain.records.triage import CaseAssessment


class JudgeAssessment(CaseAssessment):
    KIND: ClassVar[str] = "judged"
