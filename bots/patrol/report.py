"""Formats patrol's pull request, and its reasons for not opening one."""

from collections.abc import Sequence

from app.core.proposal import Proposal, Step
from app.domain.ci.status import CiCheck
from app.domain.test_results import SuiteReport
from app.jobs.job import Job
from app.text.formatting import collapse_whitespace, format_code_list, format_list
from app.text.markdown import format_code, join_paragraphs
from bots import checking
from bots.description import (
    DeliveryContents,
    build_proposal,
    format_omissions,
    format_patch,
    read_contents,
)
from bots.draft_policy import ChangeEvidence, DraftDecision, DraftReason, decide_for_job
from bots.patrol.answers import FailureDiagnosis
from bots.patrol.breaking_commit import BreakingCommit
from bots.patrol.evaluation import FailureBaseline, RepairDecision, explain_not_reproduced

MAX_CAUSE_BYTES = 1500
MAX_DESCRIPTION_BYTES = 15_000


def decide_draft_state(job: Job, suite: SuiteReport, evaluation: RepairDecision) -> DraftDecision:
    extra_reasons = []
    if evaluation.draft_reason:
        extra_reasons.append(DraftReason("not proven", evaluation.draft_reason))
    evidence = ChangeEvidence(
        suite=suite,
        withheld_paths=[edit.path for edit in job.withheld],
        extra_reasons=extra_reasons,
    )
    return decide_for_job(job, evidence)


def create_proposal(
    job: Job,
    decision: DraftDecision,
    contents: DeliveryContents,
    *,
    title: str,
    failures: Sequence[CiCheck],
    diagnosis: FailureDiagnosis,
    baseline: FailureBaseline,
    breaking_commit: BreakingCommit,
    suite: SuiteReport,
) -> Proposal:
    check_links = format_list([_format_check_link(check) for check in failures])
    summary = join_paragraphs(
        f"{format_code(job.start.branch)} is failing at {job.start.commit}: {check_links}.",
        breaking_commit.description,
        f"**Cause.** {job.sanitize_markdown(diagnosis.cause, MAX_CAUSE_BYTES)}",
        job.sanitize_markdown(diagnosis.description, MAX_DESCRIPTION_BYTES),
    )
    return build_proposal(
        job,
        decision,
        contents,
        title=title,
        steps=[Step(content=job.head, message=f"{title}\n\n{diagnosis.cause}")],
        summary=summary,
        evidence=join_paragraphs(_format_reproduction(baseline), checking.evidence(suite)),
    )


def format_no_repair_reason(
    job: Job,
    diagnosis: FailureDiagnosis,
    baseline: FailureBaseline,
    breaking_commit: BreakingCommit,
) -> str:
    if job.withheld:
        paths = format_list([format_code(edit.path) for edit in job.withheld])
        reason = f"The repair is in {paths}, which Janitor may not change."
    elif baseline.is_reproduced:
        reason = "Patrol reproduced the failure, but has no repair."
    else:
        reason = f"The failure could not be reproduced: {explain_not_reproduced(baseline)}."
    cause = collapse_whitespace(job.sanitize_markdown(diagnosis.cause, MAX_CAUSE_BYTES))
    sentences = (reason, breaking_commit.description, f"The agent says: {cause}")
    return " ".join(filter(None, sentences))


async def format_rejected_repair(job: Job, reason: str) -> str:
    """Return `reason` with the rejected patch, which cost tokens and may still be useful."""
    diff = await job.git.diff(job.start.commit, job.head)
    patch = format_patch("The change that was not offered", diff.text)
    return join_paragraphs(reason, patch, format_omissions(await read_contents(job)))


def _format_check_link(check: CiCheck) -> str:
    name = format_code(check.name)
    return f"[{name}]({check.url})" if check.url else name


def _format_reproduction(baseline: FailureBaseline) -> str:
    if not baseline.is_reproduced:
        return ""
    tests = format_code_list(sorted(baseline.failing_tests))
    subject = tests or format_code(baseline.runs[0].command)
    return f"Reproduced: {subject} failed twice on the failing commit."
