"""Formats the commit, the pull request and the outcome of `implement`."""

from dataclasses import dataclass, replace

from app.core.outcome import Outcome, Verdict
from app.core.proposal import DeliveryResult, Proposal, Step
from app.domain.evidence import VerificationReport
from app.domain.test_results import FixProof, SuiteReport
from app.git.history import CommitConventions
from app.jobs.job import MAX_UNDELIVERED_PATCH_CHARACTERS, Job
from app.text.markdown import format_code, join_paragraphs
from app.verification.report_format import list_coverage_lines
from bots import checking
from bots.description import (
    DeliveryContents,
    build_proposal,
    create_outcome,
    format_agent_quote,
    format_omissions,
    format_patch,
)
from bots.draft_policy import ChangeEvidence, DraftDecision, decide_for_job
from bots.implement.issue.answers import IssueSolution
from bots.proving import ProofSummary, format_proof

MAX_DESCRIPTION_BYTES = 15_000
MAX_REASON_BYTES = 600
MAX_PROOF_BYTES = 40_000


@dataclass(frozen=True)
class VerifiedSolution:
    solution: IssueSolution
    suite: SuiteReport
    proof: FixProof | None = None  # Only a bug fix has one.


def decide_draft_state(job: Job, verified: VerifiedSolution) -> DraftDecision:
    withheld_paths = [edit.path for edit in job.withheld]
    evidence = ChangeEvidence(suite=verified.suite, withheld_paths=withheld_paths)
    if proof := verified.proof:
        proven_count = 1 if proof.verdict == "proven" else 0
        evidence = replace(
            evidence, fix_count=1, proven_count=proven_count, proof_tests=proof.tests
        )
    return decide_for_job(job, evidence)


def create_proposal(
    job: Job, verified: VerifiedSolution, conventions: CommitConventions, contents: DeliveryContents
) -> Proposal:
    request = job.request
    assert request.subject
    solution = verified.solution
    title = conventions.format_subject(
        solution.title.strip() or request.subject.title, kind="fix" if verified.proof else "feat"
    )
    credit = ""
    if request.is_user_initiated:
        credit = f"Requested by {format_code(request.sender.login)}"
    return build_proposal(
        job,
        decide_draft_state(job, verified),
        contents,
        title=title,
        steps=[Step(content=job.head, message=f"{title}\n\n{solution.commit_body}")],
        summary=job.sanitize_markdown(solution.description, MAX_DESCRIPTION_BYTES),
        evidence=_format_evidence(job, verified),
        credit=credit,
        closes=request.subject.number,
    )


def _format_evidence(job: Job, verified: VerifiedSolution) -> str:
    proof = verified.proof
    if proof is None or verified.suite.verdict != "holds":
        return checking.evidence(verified.suite)
    icon = {"proven": "✅", "refuted": "❌"}.get(proof.verdict, "⚠️")
    proof_text = format_proof(job, ProofSummary.from_proof(proof), icon, MAX_PROOF_BYTES // 10)
    coverage_lines = list_coverage_lines(VerificationReport.from_suite(verified.suite))
    return join_paragraphs(proof_text, verified.suite.summary, *coverage_lines)


def create_delivered_outcome(
    job: Job, verified: VerifiedSolution, contents: DeliveryContents, delivered: DeliveryResult
) -> Outcome:
    checks = [verified.suite.summary]
    if verified.proof and verified.suite.verdict == "holds":
        checks.insert(0, verified.proof.summary)
    return create_outcome(job, decide_draft_state(job, verified), contents, delivered, checks)


def format_failure_reason(job: Job, solution: IssueSolution) -> str:
    """Return one line on why there is no pull request, which is stored for the case."""
    if solution.outcome == "blocked":
        return format_agent_quote(job, solution.description, MAX_REASON_BYTES)
    if job.withheld:
        return "It needs edits that no bot may make."
    return "The agent reported a change, but left none."


def create_undelivered_outcome(
    job: Job, solution: IssueSolution, contents: DeliveryContents, patch: str
) -> Outcome:
    if solution.outcome == "blocked":
        reason = "The agent could not do it."
    else:
        reason = format_failure_reason(job, solution)
    description = job.sanitize_markdown(solution.description, MAX_DESCRIPTION_BYTES)
    return Outcome(
        verdict=Verdict.ATTENTION,
        headline=f"No pull request was opened. {reason}",
        next_step="Resolve that, then say `/janitor implement GUIDANCE`.",
        details=join_paragraphs(
            f"The agent says:\n\n{description}",
            format_omissions(contents),
            _format_undelivered_patch(patch),
        ),
    )


def create_existing_pull_outcome(number: int, patch: str = "") -> Outcome:
    return Outcome(
        verdict=Verdict.ATTENTION if patch else Verdict.DONE,
        headline=f"#{number} is open for this issue already, so it gets no second pull request.",
        next_step=f"Say `/janitor fix GUIDANCE` on #{number}, or close it and repeat the command.",
        details=_format_undelivered_patch(patch),
    )


def _format_undelivered_patch(patch: str) -> str:
    max_characters = MAX_UNDELIVERED_PATCH_CHARACTERS // 2
    return format_patch("The work that was not delivered", patch, max_characters)
