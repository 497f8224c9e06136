"""The reviewer's and verifier's answers. The field descriptions are sent to the model."""

from typing import Literal

from pydantic import Field

from app.core.model import Strict
from app.domain.records.pulls.review import FindingState
from app.domain.severity import Severity


class ReproductionFile(Strict):
    path: str
    content: str


class ClaimedFinding(Strict):
    severity: Severity
    title: str = Field(description="The defect, in under twelve words.")
    body: str = Field(
        description="What triggers it and what goes wrong, in at most three sentences of Markdown."
    )
    path: str
    line: int = Field(description="In the head's file, as in the diff's margin.")
    end_line: int | None = None
    security: bool | None = Field(default=None, description="Whether an attacker could use it.")
    suggestion: str | None = Field(
        default=None, description="Text that replaces exactly those lines and fixes it."
    )
    reproduction: list[ReproductionFile] = Field(
        default_factory=list, description="New test files that fail because of it."
    )
    existing_test: str | None = Field(
        default=None, description="In place of those, an existing test that does: PATH::NAME."
    )


class ConcernDecision(Strict):
    id: str
    state: FindingState
    reason: str = Field(description="One sentence.")


class InvestigationAnswer(Strict):
    files: list[str] = Field(description="The path of every listed file that you reviewed.")
    summary: str | None = Field(
        default=None, description="What the change does, in one or two sentences. No defects."
    )
    look_at: list[str] = Field(
        default_factory=list,
        description="Up to three places that need a person's judgement, each as `PATH:LINE: why`.",
    )
    findings: list[ClaimedFinding] = Field(default_factory=list)
    earlier: list[ConcernDecision] = Field(
        default_factory=list, description="One for each earlier concern."
    )
    blocked: str | None = Field(
        default=None, description="What kept you from finishing, if anything did."
    )


class ClaimJudgement(Strict):
    number: int
    verdict: Literal["confirmed", "rejected", "preexisting"]
    reason: str = Field(description="The evidence, in one sentence.")
    severity: Severity | None = Field(default=None, description="Only if the claimed one is wrong.")
    security: bool | None = Field(default=None, description="Whether an attacker could use it.")
    suggestion_is_right: bool = False
    reproduction_is_right: bool = Field(
        default=False, description="Whether what its test expects is right."
    )


class VerificationAnswer(Strict):
    judgements: list[ClaimJudgement] = Field(description="One for each finding.")
