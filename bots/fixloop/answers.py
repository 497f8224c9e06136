"""The agent's answer schemas. The field descriptions are sent to the model."""

from typing import Literal

from pydantic import Field

from app.core.model import Strict
from app.domain.severity import Severity


class DefectFinding(Strict):
    severity: Severity
    kind: Literal["correctness", "security", "data integrity", "core workflow"] = Field(
        description="`security` whenever knowing of it would help an attacker, whatever else it is."
    )
    title: str = Field(description="The wrong behaviour, in one line.")
    path: str = Field(description="The file at fault, from the repository's root.")
    line: int
    code_path: str = Field(description="How execution gets from an entry point to that line.")
    trigger: str = Field(description="The concrete input or state that sets it off.")
    impact: str = Field(description="What then goes wrong, and for whom.")
    why_tests_missed_it: str
    group: str = Field(
        default="", description="The same word on findings that one small patch would fix together."
    )

    @property
    def evidence(self) -> dict[str, str]:
        return {
            "Code path": self.code_path,
            "Trigger": self.trigger,
            "Impact": self.impact,
            "Why the tests missed it": self.why_tests_missed_it,
        }


class DefectReview(Strict):
    findings: list[DefectFinding] = Field(
        description="The worst first. Empty if you found no P0 or P1."
    )
    blocked: str = Field(
        default="", description="What a person must do before the review can be made; else empty."
    )


class FixAnswer(Strict):
    outcome: Literal["fixed", "not a defect", "blocked"]
    title: str = Field(description="One line: the commit's subject.")
    explanation: str = Field(
        description=(
            "Plain text: the cause and the fix; or why it is no defect; or what a "
            "person must decide."
        )
    )
    description: str = Field(
        default="", description="The pull request template, filled in. Empty if none is given."
    )
    security: bool = Field(
        default=False, description="Whether knowing of the defect would help an attacker."
    )
