"""Builds the outcome that the review's check run displays."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from app.core.outcome import CheckAnnotation, CheckButton, Outcome, Verdict
from app.domain.changes.diff import Diff
from app.domain.coverage import SourceLine
from app.domain.records.pulls.review import (
    PullRevision,
    ReviewerConcern,
    ReviewEvidence,
    ReviewFinding,
    ReviewRecord,
)
from app.domain.severity import Severity
from app.text.formatting import format_count
from app.text.markdown import format_code, format_details, join_paragraphs
from bots.review.analysis.pipeline import AnalysisResult
from bots.review.analysis.scope import ReviewScope
from bots.review.analysis.tracking import sort_by_severity
from bots.review.comments import format_heading, format_location

FIX_BUTTON = CheckButton(command="fix", label="Fix", description="Have Janitor repair what is open")
REQUEST_REVIEW_HINT = (
    "A writer can comment `/janitor review`, or pass this revision with `/janitor waive REASON`."
)
REPAIR_HINT = (
    "Push a fix or press **Fix**. "
    "A writer can also `/janitor dismiss` a finding, or `/janitor waive REASON`."
)
RERUN_HINT = "Once a concern is addressed, or its thread is resolved, press **Re-run**."
EMPTY_DIFF_HEADLINE = "Nothing to review: no file is changed."
MAX_LIST_ITEMS = 100


def build_review_outcome(
    record: ReviewRecord, revision: PullRevision, block_at: Severity, web_url: str
) -> Outcome:
    """Return the current result of `revision`, which `record` has as reviewed or waived."""
    findings = sort_by_severity(record.open_findings)
    concern_count = len(record.open_concerns)
    blocking_count = sum(1 for finding in findings if finding.is_blocking(block_at))
    review = record.last_review if record.is_reviewed(revision) else None
    evidence = review.evidence if review else None
    unread_paths = review.skipped_files if review else {}
    if content := record.get_content(revision):
        unread_paths = content.unread
    outcome = Outcome(
        verdict=Verdict.DONE,
        headline=EMPTY_DIFF_HEADLINE,
        details=join_paragraphs(
            review.summary if review else "",
            evidence.report if evidence else "",
            review.dependencies if review else "",
            *_format_all_items(record, web_url),
            format_excluded_files(unread_paths),
        ),
        annotations=(
            *_build_annotations(findings, revision.head, block_at),
            *_build_coverage_annotations(evidence.uncovered if evidence else ()),
        ),
    )
    if review and not blocking_count and not concern_count:
        if unread_paths or review.files:
            headline = format_passing_headline(len(findings), evidence, was_read=bool(review.files))
            outcome = outcome.replace(headline=headline)
        return outcome.replace(buttons=(FIX_BUTTON,) if findings else ())
    if (waiver := record.waiver) and record.is_waived(revision):
        return outcome.replace(
            headline=f"Waived by {waiver.by}, not certified.",
            next_step=f"The reason: {waiver.reason}",
        )

    causes = []
    hints = []
    if blocking_count:
        causes.append(format_count(blocking_count, "blocking finding"))
        hints.append(REPAIR_HINT)
    if concern_count:
        causes.append(format_count(concern_count, "open concern"))
        hints.append(RERUN_HINT)
    return outcome.replace(
        verdict=Verdict.ATTENTION,
        headline=format_headline(" and ".join(causes), evidence),
        next_step=" ".join(hints),
        buttons=(FIX_BUTTON,),
    )


def format_passing_headline(
    finding_count: int, evidence: ReviewEvidence | None, *, was_read: bool
) -> str:
    if evidence and evidence.verdict == "broken":
        return "Nothing blocks, since a writer dismissed the test failures."
    if finding_count:
        result = f"Nothing blocks, with {format_count(finding_count, 'minor finding')}"
    else:
        result = "Clean" if was_read else "The dependency update breaks no test"
    return format_headline(result, evidence)


def format_headline(result: str, evidence: ReviewEvidence | None) -> str:
    """Return `result` as a sentence, with a suffix if `evidence` is untested or flaky."""
    if evidence is None or evidence.verdict == "untested":
        return f"{result} (not tested)."
    if evidence.flaky_count:
        return f"{result} (not tested: {format_count(evidence.flaky_count, 'flaky test')})."
    return f"{result}."


def build_untested_update_outcome(evidence: ReviewEvidence, dependencies: str) -> Outcome:
    """Return "not reviewed" for a dependency update, which has no agent review or test result."""
    outcome = build_not_reviewed_outcome(
        "It changes only dependencies, and was not tested.", "A person must review it."
    )
    return outcome.replace(details=join_paragraphs(evidence.report, dependencies))


def build_not_reviewed_outcome(reason: str, next_step: str = REQUEST_REVIEW_HINT) -> Outcome:
    return Outcome(verdict=Verdict.FAILED, headline=f"Not reviewed. {reason}", next_step=next_step)


def summarize_analysis(
    scope: ReviewScope, result: AnalysisResult | None, shown_diff: Diff
) -> tuple[str, ...]:
    """Return what this round read and dropped. `shown_diff` is what the reviewer was given."""
    readable_paths = set(scope.full_diff.paths).difference(scope.hidden_paths)
    if result is None:
        message = (
            "The patch was reviewed before, so that result still applies. "
            "`/janitor review --full` reads it again."
        )
        return (message,) if readable_paths else ()

    read_count = len(readable_paths.intersection(shown_diff.by_path))
    summary = f"Read {read_count:,} of {format_count(len(scope.full_diff.files), 'changed file')}"
    if result.part_count > 1:
        summary += f", in {result.part_count} parts"
    if read_count < len(readable_paths):
        summary += "; the rest are as they were last time"
    lines = [f"{summary}."]
    if binary_count := sum(1 for file in scope.reviewable_diff.files if file.binary):
        lines.append(f"Of {format_count(binary_count, 'binary file')}, only the name was shown.")
    if result.rejected_count:
        rejected = format_count(result.rejected_count, "suspected defect")
        lines.append(f"Dropped {rejected} that a second session did not confirm.")
    if result.below_threshold_count:
        below_threshold = format_count(result.below_threshold_count, "finding")
        lines.append(f"Dropped {below_threshold} below this round's severity threshold.")
    return tuple(lines)


def format_preexisting_vulnerabilities(result: AnalysisResult) -> str:
    """The result must never be posted on a public repository."""
    lines = [
        f"{finding.severity} {finding.title} ({format_location(finding, None)})"
        for finding in result.preexisting_vulnerabilities
    ]
    if not lines:
        return ""
    return f"Security defects that were there before this change:\n\n{_format_bullets(lines)}"


def format_excluded_files(reason_by_path: Mapping[str, str]) -> str:
    lines = [f"{format_code(path)}: {reason}" for path, reason in reason_by_path.items()]
    if not lines:
        return ""
    return format_details(f"Left out: {format_count(len(lines), 'file')}", _format_bullets(lines))


def _format_all_items(record: ReviewRecord, web_url: str) -> Iterator[str]:
    """Yield a section for the open findings and concerns, and one for the closed ones."""
    entries = [
        (finding.state, _format_finding_line(finding, web_url))
        for finding in sort_by_severity(record.findings)
    ]
    entries += [(concern.state, _format_concern_line(concern)) for concern in record.concerns]
    if open_lines := [line for state, line in entries if state == "open"]:
        yield f"Open:\n\n{_format_bullets(open_lines)}"
    if closed_lines := [line for state, line in entries if state != "open"]:
        state_counts = Counter(state for state, _ in entries if state != "open")
        summary = ", ".join(f"{count:,} {state}" for state, count in state_counts.items())
        yield format_details(f"Earlier: {summary}", _format_bullets(closed_lines))


def _format_finding_line(finding: ReviewFinding, web_url: str) -> str:
    parts = [format_heading(finding)]
    if location := format_location(finding, web_url):
        parts.append(f"({location})")
    if state := _format_state(finding):
        parts.append(state)
    return " ".join(parts)


def _format_concern_line(concern: ReviewerConcern) -> str:
    label = "Changes requested" if concern.id.startswith("R") else "A thread"
    link = f"[{label} by {format_code(concern.author)}]({concern.url})"
    return f"{link} {_format_state(concern)}".strip()


def _format_state(item: ReviewFinding | ReviewerConcern) -> str:
    if item.state == "open" and not item.reason:
        return ""
    return f"*{item.state.capitalize()}.* {item.reason}".strip()


def _build_annotations(
    findings: Sequence[ReviewFinding], head: str, block_at: Severity
) -> Iterator[CheckAnnotation]:
    for finding in findings:
        if finding.commit == head and finding.source is not None:
            yield CheckAnnotation(
                path=finding.path,
                line=finding.line,
                level="failure" if finding.is_blocking(block_at) else "notice",
                title=f"{finding.id} · {finding.severity} · {finding.title}",
                message=finding.body or finding.title,
            )


def _build_coverage_annotations(lines: Sequence[SourceLine]) -> Iterator[CheckAnnotation]:
    """Yield one annotation for each range of consecutive `lines`."""
    ranges = groupby(enumerate(lines), lambda pair: (pair[1].path, pair[1].line - pair[0]))
    for (path, _), group in ranges:
        numbers = [source_line.line for _, source_line in group]
        label = f"lines {numbers[0]}–{numbers[-1]}" if len(numbers) > 1 else "this line"
        yield CheckAnnotation(
            path=path,
            line=numbers[0],
            level="notice",
            title="Not covered",
            message=f"No test ran {label}.",
        )


def _format_bullets(lines: Sequence[str]) -> str:
    items = list(lines[:MAX_LIST_ITEMS])
    if len(lines) > MAX_LIST_ITEMS:
        items.append(f"and {len(lines) - MAX_LIST_ITEMS:,} more")
    return "\n".join(f"- {item}" for item in items)
