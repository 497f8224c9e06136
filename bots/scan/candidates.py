"""A scan's proposals, the candidates that are built from them, and their dispositions."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Self

from pydantic import AfterValidator, Field, StringConstraints

from app.core.model import Model, Strict
from app.core.paths import normalize_repository_path
from app.jobs.delivery.github_job import GitHubJob

NonEmptyText = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
RepositoryPath = Annotated[str, AfterValidator(normalize_repository_path)]


class IssueProposal(Strict):
    """The fields that every kind of proposal has."""

    title: NonEmptyText = Field(
        description="The issue's title: specific, in under twelve words, with no prefix."
    )
    files: list[RepositoryPath] = Field(
        min_length=1, description="Existing files that it is about; the main one first."
    )
    # An answer that omits this must not publish a vulnerability.
    security: bool = Field(
        default=True, description="Whether knowing of it would help an attacker."
    )


class ScanAnswer[P: IssueProposal](Strict):
    candidates: list[P] = Field(
        description="The most valuable first. Empty if you found nothing worth an issue."
    )
    examined: list[RepositoryPath] = Field(description="The files that you read closely.")
    blocked: str = Field(
        default="", description="What a person must do before a scan can be made; else empty."
    )


class CandidateDisposition(StrEnum):
    PENDING = "pending"
    UNFOUNDED = "unfounded"
    DUPLICATE = "duplicate"
    UNDECIDED = "unruled"
    OVER_LIMIT = "over the limit"
    PRIVATE = "private"
    FILED = "filed"


class IssueCandidate(Model):
    title: str
    files: tuple[str, ...]
    # The prose without the evidence, for the similarity search over existing issues.
    search_text: str = Field(default="", alias="gist")
    body: str = ""
    sensitive: bool = False
    disposition: CandidateDisposition = Field(default=CandidateDisposition.PENDING, alias="fate")
    reason: str = ""
    related: tuple[int, ...] = ()
    number: int = 0  # Of the filed issue. It stays 0 in shadow mode.

    @property
    def is_pending(self) -> bool:
        return self.disposition == CandidateDisposition.PENDING

    def with_disposition(self, disposition: CandidateDisposition, reason: str = "") -> Self:
        return self.replace(disposition=disposition, reason=reason)


@dataclass(frozen=True, kw_only=True)
class ScanDefinition[P: IssueProposal]:
    name: str  # Also the name of its prompt.
    bot: str
    label: str
    answer_type: type[ScanAnswer[P]]
    # Verifies the proposal as far as the service can, and sets the candidate's text.
    build_candidate: Callable[[GitHubJob, P, IssueCandidate], Awaitable[IssueCandidate]]
    needs_tests: bool = False
