"""The feature scan and the sections of its issues."""

from pydantic import Field

from app.core.outcome import Outcome
from app.jobs.delivery.github_job import GitHubJob
from bots.scan.candidates import (
    IssueCandidate,
    IssueProposal,
    NonEmptyText,
    ScanAnswer,
    ScanDefinition,
)
from bots.scan.report import add_issue_text
from bots.scan.run import run_scan


class FeatureProposal(IssueProposal):
    problem: NonEmptyText = Field(
        description="Who is trying to do what, and what stops them today. No solution."
    )
    scope: NonEmptyText = Field(
        description="The smallest change that solves it, as a user would see it."
    )
    non_goals: list[NonEmptyText] = Field(
        min_length=1, description="What one might expect of it, but is left out."
    )
    acceptance: list[NonEmptyText] = Field(
        min_length=1, description="Each an input and the result, which a test can check."
    )


async def scan_features(job: GitHubJob) -> Outcome:
    kind = ScanDefinition(
        name="features",
        bot="features",
        label="enhancement",
        answer_type=ScanAnswer[FeatureProposal],
        build_candidate=_build_candidate,
    )
    return await run_scan(job, kind)


async def _build_candidate(
    job: GitHubJob, feature: FeatureProposal, candidate: IssueCandidate
) -> IssueCandidate:
    list_sections = {"Non-goals": feature.non_goals, "Done when": feature.acceptance}
    return add_issue_text(
        job, candidate, {"Problem": feature.problem, "Proposal": feature.scope, **list_sections}
    )
