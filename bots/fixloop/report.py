"""Formats the loop's commits, pull request and outcome. None of them includes a private entry."""

from collections.abc import Sequence

from app.core.outcome import Outcome, Verdict
from app.core.proposal import DeliveryResult, Proposal, Step
from app.domain.test_results import SuiteReport
from app.jobs.job import Job
from app.jobs.stages.working_copy import WithheldEdit
from app.text.formatting import collapse_whitespace, format_code_list, format_count, format_list
from app.text.markdown import format_code, join_paragraphs
from bots import checking
from bots.description import (
    DeliveryContents,
    build_proposal,
    format_credit,
    format_status_contents,
)
from bots.draft_policy import ChangeEvidence, DraftDecision, decide_for_job
from bots.fixloop.history import AnchoredFinding, HistoryEntry, LoopResult, RoundResult, StopReason
from bots.fixloop.parameters import RunParameters, get_fixes_base
from bots.proving import format_proof

MAX_FIXES_BYTES = 42_000  # For all fixes in a pull request together.
MAX_TEMPLATE_BYTES = 6000
MAX_LINE_BYTES = 600  # For the agent's text in one list item.
MAX_LISTED_ENTRIES = 20

# With these results, the defect is still in the code.
UNRESOLVED_RESULTS = (RoundResult.DROPPED, RoundResult.DEFERRED, RoundResult.BLOCKED)
RERUN_ADVICE = "Run it again to continue: it starts from the run history."


async def read_fix_contents(
    job: Job, loop_result: LoopResult, earlier_fixes: Sequence[HistoryEntry] = ()
) -> DeliveryContents:
    """Build the file lists from the entries, since the job's own lists include private fixes."""
    if not loop_result.fixes:
        return DeliveryContents()
    fixes = [*earlier_fixes, *loop_result.fixes]
    diff = await job.git.diff(get_fixes_base(job), loop_result.fixes[-1].content)
    withheld_paths = sorted({path for entry in fixes for path in entry.withheld_paths})
    withheld = [
        WithheldEdit(path=path, reason="a protected path", patch="") for path in withheld_paths
    ]
    exclusions = {exclusion.path: exclusion for entry in fixes for exclusion in entry.exclusions}
    return DeliveryContents(diff.files, withheld, list(exclusions.values()))


def decide_draft_state(
    job: Job, fixes: Sequence[HistoryEntry], suite: SuiteReport | None
) -> DraftDecision:
    proofs = [entry.proof for entry in fixes if entry.proof]
    evidence = ChangeEvidence(
        suite=suite,
        fix_count=len(fixes),
        proven_count=_count_proven(fixes),
        proof_tests={name for proof in proofs for name in proof.tests},
        lost_tests={name for proof in proofs for name in proof.lost},
        withheld_paths={path for entry in fixes for path in entry.withheld_paths},
    )
    return decide_for_job(job, evidence)


def create_proposal(
    job: Job,
    parameters: RunParameters,
    loop_result: LoopResult,
    contents: DeliveryContents,
    earlier_fixes: Sequence[HistoryEntry] = (),
) -> Proposal:
    """Return one commit for each fix. The pull request already contains `earlier_fixes`."""
    fixes = [*earlier_fixes, *loop_result.fixes]
    suite = loop_result.suite
    if len(fixes) == 1:
        title = fixes[0].subject
    else:
        title = f"Fix {len(fixes)} serious defects"
        title = parameters.conventions.format_subject(title, kind="fix")
    summary = join_paragraphs(
        job.sanitize_markdown(fixes[-1].description, MAX_TEMPLATE_BYTES),
        *(format_entry(job, entry, MAX_FIXES_BYTES // len(fixes)) for entry in fixes),
    )
    steps = [
        Step(content=entry.content, message=f"{entry.subject}\n\n{entry.reason}")
        for entry in loop_result.fixes
    ]
    return build_proposal(
        job,
        decide_draft_state(job, fixes, suite),
        contents,
        title=title,
        steps=steps,
        summary=summary,
        evidence=f"The whole suite: {checking.evidence(suite)}" if suite else "",
        appendix=format_unfixed_entries(job, loop_result.entries),
        credit=format_credit(job),
    )


async def create_loop_outcome(
    job: Job, parameters: RunParameters, loop_result: LoopResult, delivered: DeliveryResult | None
) -> Outcome:
    fixes = loop_result.fixes
    proven_count = _count_proven(fixes)
    decision = DraftDecision(())
    fix_summary = ""
    if fixes:
        decision = decide_draft_state(job, fixes, loop_result.suite)
        fix_summary = f"{format_count(len(fixes), 'fix', 'fixes')}, {proven_count} proven."
    is_success = (
        loop_result.stop_reason in (StopReason.CLEAN, StopReason.BATCH)
        and proven_count == len(fixes)
        and decision.is_ready
        and not _has_unresolved_defects(loop_result)
    )
    stop_message, next_step = _explain_stop_reason(parameters, loop_result)
    headline_parts = [
        stop_message,
        loop_result.cause,
        fix_summary,
        delivered.headline if delivered else "",
        decision.explanation,
    ]
    contents = await read_fix_contents(job, loop_result)
    return Outcome(
        verdict=Verdict.DONE if is_success else Verdict.ATTENTION,
        headline=" ".join(filter(None, headline_parts)),
        next_step=_join_next_steps(delivered, next_step),
        details=join_paragraphs(
            format_status_contents(job, contents), format_unfixed_entries(job, loop_result.entries)
        ),
        checks=tuple(_list_checks(parameters, loop_result)),
    )


def _list_checks(parameters: RunParameters, loop_result: LoopResult) -> list[str]:
    """Return a line for each proof, for the skipped findings of earlier runs, and for the suite."""
    checks = [
        f"Round {entry.round}: {entry.proof.summary}" for entry in loop_result.fixes if entry.proof
    ]
    dropped_entries = [
        entry
        for entry in parameters.known_entries
        if entry.result == RoundResult.DROPPED and not entry.disclosure_key
    ]
    if dropped_entries:
        findings = [anchored for entry in dropped_entries for anchored in entry.findings]
        locations = format_list([_format_location(anchored) for anchored in findings])
        checks.append(f"Not looked at again, though an earlier run could not fix it: {locations}.")
    if parameters.unmerged:
        locations = format_list([_format_location(anchored) for anchored in parameters.unmerged])
        checks.append(
            "Not looked at again, though an earlier run's fix does not appear to be merged: "
            f"{locations}."
        )
    if loop_result.suite:
        checks.append(f"The whole suite: {loop_result.suite.summary}")
    return checks


def create_round_outcome(loop_result: LoopResult, delivered: DeliveryResult | None) -> Outcome:
    """Return a scheduled run's outcome, which appears only in `status` and in the log."""
    results = [
        "passed to the operator" if entry.disclosure_key else entry.result.value
        for entry in loop_result.entries
    ]
    headline = f"Round {loop_result.entries[-1].round}: {', '.join(dict.fromkeys(results))}."
    has_only_successes = set(results) <= {RoundResult.CLEAN, RoundResult.PROVEN}
    is_success = has_only_successes and loop_result.stop_reason != StopReason.FAILING
    return Outcome(
        verdict=Verdict.DONE if is_success else Verdict.ATTENTION,
        headline=f"{headline} {delivered.headline}" if delivered else headline,
    )


def format_entry(job: Job, entry: HistoryEntry, max_bytes: int = MAX_FIXES_BYTES) -> str:
    """Return Markdown with the findings, the fix, and the proof's command and both outputs."""
    findings_bytes = 2 * (max_bytes // 5)
    part_bytes = max_bytes // 10
    findings = "\n\n".join(_format_finding(anchored) for anchored in entry.findings)
    label = "The fix" if entry.result.is_fix else entry.result.capitalize()
    if entry.commit:
        label += f" ({entry.commit[:10]})"
    parts = [
        job.sanitize_markdown(findings, findings_bytes),
        job.sanitize_markdown(f"**{label}.** {entry.reason}", part_bytes),
        _format_withheld_paths(entry),
    ]
    if entry.proof:
        icon = {RoundResult.PROVEN: "✅", RoundResult.DROPPED: "❌"}.get(entry.result, "⚠️")
        parts.append(format_proof(job, entry.proof, icon, part_bytes))
    return join_paragraphs(*parts)


def format_entry_line(job: Job, entry: HistoryEntry) -> str:
    findings = "; ".join(
        f"{_format_heading(anchored)} ({_format_location(anchored)})."
        for anchored in entry.findings
    )
    parts = [
        f"Round {entry.round}, **{entry.result}**.",
        job.sanitize_markdown(collapse_whitespace(f"{findings} {entry.reason}"), MAX_LINE_BYTES),
        _format_withheld_paths(entry),
    ]
    return " ".join(filter(None, parts))


def format_unfixed_entries(job: Job, entries: Sequence[HistoryEntry]) -> str:
    unfixed_entries = [
        entry
        for entry in entries
        if not (entry.disclosure_key or entry.result.is_fix or entry.result == RoundResult.CLEAN)
    ]
    if not unfixed_entries:
        return ""
    lines = [f"- {format_entry_line(job, entry)}" for entry in unfixed_entries[:MAX_LISTED_ENTRIES]]
    if omitted_count := len(unfixed_entries) - len(lines):
        lines.append(f"- and {omitted_count} more")
    return "\n".join(["### Not fixed here", "", *lines])


def _explain_stop_reason(parameters: RunParameters, loop_result: LoopResult) -> tuple[str, str]:
    """Return why the loop stopped, and the user's next step."""
    has_unresolved_defects = _has_unresolved_defects(loop_result)
    match loop_result.stop_reason:
        case StopReason.CLEAN if has_unresolved_defects:
            return (
                "The last review found nothing new, but not all that was found is fixed here.",
                "",
            )
        case StopReason.CLEAN:
            review = "last review" if loop_result.fixes else "review"
            return f"CLEAN: the {review} found no P0 or P1.", ""
        case StopReason.BLOCKED:
            return "BLOCKED: it needs a person.", "Resolve that, then run it again."
        case StopReason.FAILING:
            return "Stopped on failing tests.", "Look at them, then run it again."
        case StopReason.MAX_ROUNDS:
            rounds = format_count(parameters.max_rounds, "round")
            return f"Reached the cap of {rounds} without a clean review.", RERUN_ADVICE
        case StopReason.BATCH:
            return "The batch is done.", RERUN_ADVICE if has_unresolved_defects else ""
        case StopReason.STALLED:
            return (
                "Stalled: the reviews gave nothing to fix, and none counts as clean.",
                "Try a focus.",
            )
        case StopReason.FAILED:
            return "The loop did not finish.", RERUN_ADVICE


def _has_unresolved_defects(loop_result: LoopResult) -> bool:
    """Return whether the run found a defect that it leaves in the code."""
    return any(
        entry.disclosure_key or entry.result in UNRESOLVED_RESULTS for entry in loop_result.entries
    )


def _count_proven(fixes: Sequence[HistoryEntry]) -> int:
    return sum(1 for entry in fixes if entry.result == RoundResult.PROVEN)


def _join_next_steps(delivered: DeliveryResult | None, loop_step: str) -> str:
    delivery_step = delivered.next_step if delivered else ""
    separator = "" if delivery_step.endswith("\n") else " "
    return f"{delivery_step}{separator}{loop_step}".strip()


def _format_finding(anchored: AnchoredFinding) -> str:
    finding = anchored.finding
    lines = [
        f"### {_format_heading(anchored)}",
        "",
        f"{_format_location(anchored)} · {finding.kind}",
        "",
    ]
    lines += [
        f"- **{name}.** {collapse_whitespace(text)}" for name, text in finding.evidence.items()
    ]
    return "\n".join(lines)


def _format_heading(anchored: AnchoredFinding) -> str:
    finding = anchored.finding
    return f"{finding.severity} · {collapse_whitespace(finding.title).rstrip('.')}"


def _format_location(anchored: AnchoredFinding) -> str:
    return format_code(f"{anchored.finding.path}:{anchored.finding.line}")


def _format_withheld_paths(entry: HistoryEntry) -> str:
    if not entry.withheld_paths:
        return ""
    paths = format_code_list(entry.withheld_paths)
    return f"Janitor left out the agent's edits to {paths}, which no bot may change."
