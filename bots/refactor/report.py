"""Formats the commits, the pull request and the outcome of `refactor` and `build`."""

from app.core.outcome import Outcome, Verdict
from app.core.proposal import Proposal, Step
from app.jobs.job import Job
from app.text.formatting import collapse_whitespace
from app.text.markdown import format_details, join_paragraphs
from app.verification.report_format import format_report
from bots.description import (
    DeliveryContents,
    build_proposal,
    format_credit,
    format_omissions,
)
from bots.draft_policy import ChangeEvidence, DraftDecision, decide_for_job
from bots.refactor.cycle import CycleChange, CycleParameters, NoChangeResult

MAX_AGENT_TEXT_BYTES = 15_000  # For all descriptions together, and again for all plans.
MAX_REMAINDER_BYTES = 2000


def decide_draft_state(job: Job, parameters: CycleParameters, change: CycleChange) -> DraftDecision:
    evidence = ChangeEvidence(
        suite=change.report.suite,
        behavior=change.report if parameters.kind == "refactor" else None,
        withheld_paths=[edit.path for edit in job.withheld],
        is_unfinished=bool(change.concerns),
    )
    return decide_for_job(job, evidence)


def create_no_change_outcome(result: NoChangeResult, contents: DeliveryContents) -> Outcome:
    return Outcome(
        verdict=Verdict.DONE if result.is_unnecessary else Verdict.ATTENTION,
        headline="Nothing worth doing." if result.is_unnecessary else "No change was made.",
        details=join_paragraphs(result.reason, format_omissions(contents)),
    )


def create_proposal(
    job: Job,
    parameters: CycleParameters,
    changes: list[CycleChange],
    decision: DraftDecision,
    contents: DeliveryContents,
    issue_number: int | None,
    reduction: str,
) -> Proposal:
    """Return one commit for each of `changes`. It closes `issue_number` unless work remains.

    `reduction` says what a refactor removed.
    """
    last_change = changes[-1]
    max_bytes = MAX_AGENT_TEXT_BYTES // len(changes)
    has_several_cycles = len(changes) > 1
    steps = []
    summaries = []
    plans = []
    for change in changes:
        implementation = change.implementation
        message = f"{_format_subject(parameters, change)}\n\n{implementation.commit_body}"
        steps.append(Step(content=change.head, message=message))
        heading = f"### {implementation.title}\n\n" if has_several_cycles else ""
        summaries.append(job.sanitize_markdown(heading + implementation.description, max_bytes))
        plan = job.sanitize_markdown(_format_plan(change), max_bytes)
        plans.append(format_details(f"Plan: {implementation.title}", plan))

    remainder = last_change.plan.remainder.strip()
    if remainder:
        remainder_text = job.sanitize_markdown(remainder, MAX_REMAINDER_BYTES)
        summaries.append(f"### Left for later\n\n{remainder_text}")
    summaries.append(_format_list("### Open concerns", last_change.concerns))
    title = _format_subject(parameters, changes[0])
    if has_several_cycles:
        title += f", and {len(changes) - 1} more"
    return build_proposal(
        job,
        decision,
        contents,
        title=title,
        steps=steps,
        summary=join_paragraphs(*summaries),
        evidence=join_paragraphs(format_report(last_change.report), reduction),
        appendix=join_paragraphs(*plans),
        credit=format_credit(job),
        closes=None if remainder else issue_number,
    )


def _format_subject(parameters: CycleParameters, change: CycleChange) -> str:
    commit_type = "refactor" if parameters.kind == "refactor" else "feat"
    return parameters.conventions.format_subject(change.implementation.title, kind=commit_type)


def _format_plan(change: CycleChange) -> str:
    plan = change.plan
    alternatives = [f"{candidate.name}: {candidate.judgement}" for candidate in plan.candidates]
    return join_paragraphs(
        f"**Purpose.** {plan.purpose}",
        _format_list("**Compared**", alternatives),
        f"**Context.** {plan.context}" if plan.context else "",
        _format_list("**Steps**", plan.steps, bullet="1."),
        f"**How to verify.** {plan.verification}" if plan.verification else "",
        _format_list("**Decisions**", plan.decisions),
        _format_list("**Corrected in review**", change.corrections),
    )


def _format_list(heading: str, items: list[str], bullet: str = "-") -> str:
    lines = [f"{bullet} {collapse_whitespace(item)}" for item in items]
    return "\n".join([heading, "", *lines]) if items else ""
