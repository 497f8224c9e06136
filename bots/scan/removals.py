"""The removal scan, which finds code that costs more to maintain than it is worth."""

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


class RemovalProposal(IssueProposal):
    what: NonEmptyText = Field(description="Exactly what would go, in a sentence or two.")
    cost: NonEmptyText = Field(description="What keeping it costs, with sizes.")
    evidence: NonEmptyText = Field(
        description="How you know that it is unused, or worth less than that."
    )
    risk: NonEmptyText = Field(description="Who could miss it, and what they would use instead.")
    acceptance: list[NonEmptyText] = Field(
        min_length=1, description="Checks that tell when the removal is done."
    )


async def scan_removals(job: GitHubJob) -> Outcome:
    kind = ScanDefinition(
        name="removals",
        bot="triage",
        label="enhancement",
        answer_type=ScanAnswer[RemovalProposal],
        build_candidate=_build_candidate,
    )
    return await run_scan(job, kind)


async def _build_candidate(
    job: GitHubJob, removal: RemovalProposal, candidate: IssueCandidate
) -> IssueCandidate:
    sections = {
        "Remove": removal.what,
        "What it costs": removal.cost,
        "Evidence": removal.evidence,
        "Risk": removal.risk,
    }
    return add_issue_text(job, candidate, {**sections, "Done when": removal.acceptance})
