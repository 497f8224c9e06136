"""Posts a review's findings, and withholds those that only the operator may read."""

import hashlib
from collections.abc import Sequence

from app.domain.records.pulls.review import ReviewFinding, ReviewRecord
from app.jobs.delivery.github_job import GitHubJob
from bots.review import comments
from bots.review.analysis.pipeline import AnalysisResult, FindingList
from bots.review.analysis.scope import ReviewScope
from bots.review.analysis.tracking import is_touched_by, sort_by_severity
from bots.review.history import ReviewHistory
from bots.review.threads.resolving import WRITER_REASON_PREFIX, explain_resolution, resolve_threads
from bots.shared.review_settings import ReviewSettings


async def publish_agent_findings(
    job: GitHubJob, scope: ReviewScope, history: ReviewHistory, record: ReviewRecord, key: str
) -> None:
    """Post the agent's unposted findings in `record`, and resolve the threads of closed ones."""

    async def list_unposted_findings() -> FindingList:
        findings = [
            finding
            for finding in record.open_findings
            if not finding.posted and not finding.broken_tests
        ]
        return FindingList(findings=sort_by_severity(findings))

    unposted = await job.run_checkpointed("news", FindingList, list_unposted_findings)
    await _post_findings(job, scope, unposted.findings, key, write_name="review")
    await _resolve_closed_findings(job, history, record)


async def _resolve_closed_findings(
    job: GitHubJob, history: ReviewHistory, record: ReviewRecord
) -> None:
    threads = history.get_threads_to_resolve(record)
    if not threads:
        return
    number = job.request.number
    assert number, "request.number is the pull request to review"
    for finding_id, thread in threads.items():
        finding = record.get_finding(finding_id)
        if not finding.reason.startswith(WRITER_REASON_PREFIX):  # `dismiss` has given the reason.
            await explain_resolution(job.writer, number, thread, finding, job.start.commit)
    await resolve_threads(job.writer, list(threads.values()))


async def publish_test_findings(
    job: GitHubJob, scope: ReviewScope, record: ReviewRecord, key: str
) -> None:
    findings = [
        finding for finding in record.open_findings if finding.broken_tests and not finding.posted
    ]
    await _post_findings(job, scope, findings, key, write_name="broken tests")


async def _post_findings(
    job: GitHubJob,
    scope: ReviewScope,
    findings: Sequence[ReviewFinding],
    key: str,
    *,
    write_name: str,
) -> None:
    if not findings:
        return
    number = job.request.number
    assert number, "request.number is the pull request to review"
    max_comments = job.options(ReviewSettings).max_findings
    await comments.post_review(
        job.writer, write_name, number, job.start.commit, findings, scope.full_diff, max_comments
    )
    posted_ids = {finding.id for finding in findings}

    def mark_posted(current: ReviewRecord) -> ReviewRecord:
        posted = [finding for finding in current.findings if finding.id in posted_ids]
        return current.with_findings(finding.replace(posted=True) for finding in posted)

    await job.records.update(ReviewRecord, key, mark_posted)


async def store_and_redact_vulnerabilities(
    job: GitHubJob, scope: ReviewScope, result: AnalysisResult
) -> list[ReviewFinding]:
    """Send vulnerabilities that may affect merged code to the operator. Return what is postable."""
    private_findings = [
        finding
        for finding in result.findings
        if finding.security and not is_touched_by(scope.full_diff, finding)
    ]
    for finding in (*result.preexisting_vulnerabilities, *private_findings):
        identity = f"{finding.path} {finding.source} {finding.title}"
        key = hashlib.sha256(identity.encode()).hexdigest()[:16]
        text = f"{comments.format_finding(finding)}\n\nAt {finding.commit}.\n"
        await job.context.private_findings.save_finding_and_alert(key, text, job.git, None)
    return [
        _create_placeholder(finding) if finding in private_findings else finding
        for finding in result.findings
    ]


def _create_placeholder(finding: ReviewFinding) -> ReviewFinding:
    return ReviewFinding(
        id="",
        severity=finding.severity,
        title="A finding that only the operator can read",
        body="It may affect code that is already merged, so the details went to Janitor's "
        "operator. It stays open until a writer dismisses it.",
        path="",
        line=0,
        end_line=0,
        commit=finding.commit,
        security=True,
    )
