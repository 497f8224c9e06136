"""Formats a repair round's status comment, thread replies, pull request and escalation."""

from collections.abc import Sequence

from pydantic import Field

from app.core.model import Model
from app.core.outcome import Outcome, Verdict
from app.core.proposal import Proposal
from app.domain.records.pulls.review import ReviewFinding, ReviewRecord
from app.domain.test_results import TestRun
from app.jobs.job import MAX_UNDELIVERED_PATCH_CHARACTERS, Job
from app.text.markdown import format_code, join_paragraphs
from app.verification.report_format import format_test_run
from bots import checking
from bots.description import (
    DeliveryContents,
    build_proposal,
    format_agent_quote,
    format_contents,
    format_patch,
)
from bots.draft_policy import (
    ChangeEvidence,
    DraftDecision,
    DraftReason,
    decide_for_job,
    is_verified_by_ci,
)
from bots.implement.repair.concerns import create_finding_concern
from bots.implement.repair.evaluation import ConcernResult, RepairResult

MAX_NOTE_BYTES = 600
MAX_LISTED_RERUNS = 3
TOO_MANY_CONCERNS_REASON = "The round had too many concerns to address this one."
NEEDS_PERSON_REASON = "What is left needs a person."
MANUAL_REPAIR_ADVICE = "Repair the rest by hand, or give `/janitor fix` again with guidance."
NOTHING_OPEN_OUTCOME = Outcome(
    verdict=Verdict.DONE,
    headline=(
        "Nothing to fix: no open finding, new request from a writer, failing check or conflict."
    ),
    next_step="For another change, say which: `/janitor fix GUIDANCE`.",
)


class RepairDelivery(Model):
    """Where the round's commits went, if it made any."""

    headline: str = ""
    head: str | None = None  # The new head of the pull request's own branch.
    # `#NUMBER` of a separate pull request that has the commits instead.
    other_pull: str | None = Field(default=None, alias="elsewhere")
    has_own_report: bool = False  # Suggestions and pull requests come with the evidence.


def create_round_outcome(
    job: Job,
    repairs: Sequence[RepairResult],
    contents: DeliveryContents,
    delivery: RepairDelivery,
    other_open_items: Sequence[str],
    *,
    is_review_queued: bool,
) -> Outcome:
    results = [result for repair in repairs for result in repair.results]
    open_count = sum(1 for result in results if result.state == "open")
    warnings = (_get_warning(job, repair) for repair in repairs if repair.step)
    warning = next(filter(None, warnings), "")
    if contents.files and contents.withheld:
        warning = f"{warning} It lacks edits that Janitor may not make.".strip()
    headline_parts = [
        delivery.headline or "Nothing was fixed or pushed.",
        f"Still open: {open_count} of {len(results)}." if open_count else "",
        warning,
    ]
    next_step = ""
    if is_review_queued:
        next_step = "The review follows."
    elif open_count:
        next_step = MANUAL_REPAIR_ADVICE
    lines = [f"- ❌ {label}: still open." for label in other_open_items]
    if delivery.has_own_report:
        sections = [_format_evidence(repair) for repair in repairs if not repair.step]
    else:
        lines[:0] = [_format_result_line(job, result) for result in results]
        sections = [format_contents(contents), *map(_format_evidence, repairs)]
    return Outcome(
        verdict=Verdict.ATTENTION if open_count or warning else Verdict.DONE,
        headline=" ".join(filter(None, headline_parts)),
        next_step=next_step,
        details=join_paragraphs("\n".join(lines), *sections),
    )


def decide_draft_state(job: Job, repairs: Sequence[RepairResult]) -> DraftDecision:
    """Decide for a repair that becomes a separate pull request."""
    reasons: dict[DraftReason, None] = {}
    for repair in repairs:
        if repair.step:
            change_evidence = ChangeEvidence(
                suite=repair.suite,
                proof_tests=repair.proof.tests if repair.proof else (),
                withheld_paths=[edit.path for edit in job.withheld],
                is_unfinished=any(result.state == "open" for result in repair.results),
            )
            reasons |= dict.fromkeys(decide_for_job(job, change_evidence).reasons)
    return DraftDecision(tuple(reasons))


def create_proposal(
    job: Job, repairs: Sequence[RepairResult], contents: DeliveryContents
) -> Proposal:
    """Propose `repairs` for a branch to which Janitor may not push. One must have a step."""
    steps = [repair.step for repair in repairs if repair.step]
    results = [result for repair in repairs for result in repair.results]
    lines = "\n".join(_format_result_line(job, result) for result in results)
    return build_proposal(
        job,
        decide_draft_state(job, repairs),
        contents,
        title=steps[-1].message.partition("\n")[0],
        steps=steps,
        summary=f"This answers, in #{job.request.number}:\n\n{lines}",
        evidence=join_paragraphs(*(_format_evidence(repair) for repair in repairs if repair.step)),
    )


def format_thread_reply(
    job: Job, result: ConcernResult, repair: RepairResult, delivery: RepairDelivery
) -> str:
    quote = ""
    if result.agent_note:
        quote = f"> {format_agent_quote(job, result.agent_note, MAX_NOTE_BYTES)}"
    if result.state == "open":
        return f"**Not fixed.** {result.observation}\n\n{quote}".strip()
    if delivery.head:
        verb = "Fixed" if result.state == "verified" else "Changed"
        headline = f"{verb} in {delivery.head}."
    else:
        location = delivery.other_pull or "a review of this pull request"
        headline = f"A change is proposed in {location}."
    observations = [result.observation, summarize_tests(job, repair)]
    return f"**{headline}** {' '.join(filter(None, observations))}\n\n{quote}".strip()


def summarize_tests(job: Job, repair: RepairResult) -> str:
    sentences = [repair.suite.summary if repair.suite else "", _get_warning(job, repair)]
    return " ".join(filter(None, sentences))


def format_open_review_items(
    reviews: ReviewRecord, *, excluding: Sequence[ReviewFinding] = ()
) -> list[str]:
    """Return a Markdown label for each open finding, and for each open concern of a person."""
    labels = [
        create_finding_concern(finding).label
        for finding in reviews.open_findings
        if finding not in excluding
    ]
    labels += [
        f"[The concern]({concern.url}) of {format_code(concern.author)}"
        for concern in reviews.open_concerns
    ]
    return labels


def format_escalation(reason: str, open_items: Sequence[str]) -> str:
    lines = "\n".join(f"- {label}" for label in open_items)
    return (
        f"**fix** · ⚠️ {reason} Still open:\n\n{lines}\n\n{MANUAL_REPAIR_ADVICE} "
        "`/janitor dismiss` in a finding's thread dismisses it."
    )


def _format_result_line(job: Job, result: ConcernResult) -> str:
    icon = {"verified": "✅", "changed": "✏️", "open": "❌"}[result.state]
    state = {"verified": "fixed", "changed": "changed", "open": "still open"}[result.state]
    line = f"- {icon} {result.concern.label}: {state}. {result.observation}".strip()
    # If the concern has a thread, the reply there quotes the agent.
    if result.agent_note and not result.concern.thread:
        line += f"\n  > {format_agent_quote(job, result.agent_note, MAX_NOTE_BYTES)}"
    return line


def _get_warning(job: Job, repair: RepairResult) -> str:
    """Return why a delivered change still needs attention, or an empty string."""
    suite = repair.suite
    proof = repair.proof
    if suite:
        if suite.after and not suite.after.passed:
            return "The tests still do not pass."
        # A failing test may be outdated or correct. Only a person can decide which.
        edits_failing_tests = proof and suite.before and not suite.before.passed
        is_proven = proof and proof.verdict == "proven"
        if (suite.weakened or edits_failing_tests) and not is_proven:
            return "It changes the tests themselves: check that those changes are right."
    if is_verified_by_ci(job) or (suite and suite.verdict == "holds"):
        return ""
    return "It is not tested."


def _format_evidence(repair: RepairResult) -> str:
    parts = []
    if repair.suite:
        parts.append(checking.evidence(repair.suite))
    if proof := repair.proof:
        parts += [proof.summary, _format_run_pair("Its tests", proof.before, proof.after)]
    for key, rerun in list(repair.reruns.items())[:MAX_LISTED_RERUNS]:
        parts.append(_format_run_pair(f"The reproduction of {key}", rerun.failing, rerun.passing))
    patch = format_patch(
        "The agent's change, which was not pushed",
        repair.unpushed_patch,
        MAX_UNDELIVERED_PATCH_CHARACTERS // 2,
    )
    return join_paragraphs(*parts, patch)


def _format_run_pair(label: str, before: TestRun | None, after: TestRun | None) -> str:
    runs = {f"{label}, without the fix": before, f"{label}, with the fix": after}
    return "\n\n".join(format_test_run(title, run) for title, run in runs.items() if run)
