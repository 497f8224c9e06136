"""`janitor review`: analyses a local checkout, including its uncommitted changes."""

from collections.abc import Sequence
from typing import Any

from app.core.outcome import Outcome, Verdict
from app.domain.evidence import VerificationReport
from app.domain.records.pulls.review import ReviewFinding
from app.domain.severity import Severity
from app.local.job import LocalJob
from app.text.formatting import format_count
from app.text.markdown import join_paragraphs
from bots.review import TEST_STAGE, comments, report
from bots.review.analysis.pipeline import AnalysisInput, analyze_change
from bots.review.analysis.scope import ReviewScope, load_scope
from bots.review.analysis.tracking import FindingFilter
from bots.review.dependencies.changes import (
    DependencyChanges,
    compare_dependencies,
    format_dependency_changes,
)
from bots.review.testing.broken_tests import merge_suite_into_findings
from bots.review.testing.verification import (
    create_evidence,
    create_untested_report,
    start_verification,
)
from bots.shared.review_settings import LocalReviewOptions, ReviewSettings

JSON_FINDING_FIELDS = {
    *("id", "severity", "title", "body", "path", "line", "end_line"),
    *("security", "suggestion", "reproduction", "proof", "broken_tests"),
}


async def review_checkout(job: LocalJob) -> Outcome:
    block_at = job.options(ReviewSettings).block_at
    base = job.options(LocalReviewOptions).base
    start = await job.begin_with_uncommitted(base, needs_setup=False)
    scope = await load_scope(job)
    dependencies = await compare_dependencies(job.git, start, scope.full_diff)
    if not scope.full_diff:
        untested = create_untested_report("no file is changed")
        return Outcome(
            verdict=Verdict.DONE,
            headline=report.EMPTY_DIFF_HEADLINE,
            json_fields=_build_json_fields(scope, [], block_at, untested, dependencies),
        )

    result = None
    async with start_verification(job, has_agent=not scope.is_unread) as verification:
        if not scope.is_unread:
            analysis = AnalysisInput(scope, FindingFilter(scope.reviewable_diff))
            result = await analyze_change(job, analysis)
        tested = await verification.wait_for_report()
    evidence = create_evidence(tested)
    unnumbered = merge_suite_into_findings(
        result.findings if result else [], tested.suite, start.commit
    )
    findings = [finding.replace(id=f"F{number}") for number, finding in enumerate(unnumbered, 1)]
    json_fields = _build_json_fields(scope, findings, block_at, tested, dependencies)
    versions = format_dependency_changes(dependencies)
    if result is None and evidence.verdict == "untested":
        await job.delete_checkpoint(TEST_STAGE)  # `--resume` runs the tests again.
        outcome = report.build_untested_update_outcome(evidence, versions)
        next_step = f"{tested.suite.summary} {outcome.next_step}"
        return outcome.replace(next_step=next_step, json_fields=json_fields)

    blocking_count = sum(1 for finding in findings if finding.is_blocking(block_at))
    if blocking_count:
        blocking = format_count(blocking_count, "blocking finding")
        headline = report.format_headline(blocking, evidence)
    else:
        headline = report.format_passing_headline(len(findings), evidence, was_read=bool(result))
    details = join_paragraphs(
        result.summary if result else "",
        evidence.report,
        versions,
        *map(_format_finding, findings),
        report.format_preexisting_vulnerabilities(result) if result else "",
        report.format_excluded_files(scope.unread_paths),
    )
    return Outcome(
        verdict=Verdict.ATTENTION if blocking_count else Verdict.DONE,
        headline=headline,
        details=details,
        checks=report.summarize_analysis(scope, result, scope.reviewable_diff),
        json_fields=json_fields,
    )


def _format_finding(finding: ReviewFinding) -> str:
    if finding.broken_tests:  # The verification report has the output.
        return comments.format_heading(finding)
    return comments.format_finding(finding)


def _build_json_fields(
    scope: ReviewScope,
    findings: Sequence[ReviewFinding],
    block_at: Severity,
    tested: VerificationReport,
    dependencies: DependencyChanges,
) -> dict[str, Any]:
    return {
        "findings": [
            finding.model_dump(mode="json", include=JSON_FINDING_FIELDS)
            | {"blocking": finding.is_blocking(block_at)}
            for finding in findings
        ],
        "verification": tested.to_json_document(),
        "dependencies": [change.model_dump(mode="json") for change in dependencies.changes],
        "unread": scope.unread_paths,
    }
