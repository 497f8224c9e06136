"""The review job: analyses a pull request, stores the certificate and posts the findings."""

from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial

from app.core.errors import SupersededError
from app.core.outcome import Outcome, Verdict
from app.core.requests import USER_ORIGINS
from app.domain.changes.diff import Diff
from app.domain.records.pulls.review import (
    CompletedReview,
    FindingDismissal,
    PullRevision,
    ReviewEvidence,
    ReviewFinding,
    ReviewRecord,
)
from app.git.command import GitCommandError
from app.github.models import Pull
from app.jobs.delivery.github_job import GitHubJob
from app.settings.sections.patterns import compile_path_matcher
from bots.review import TEST_STAGE, report
from bots.review.analysis.pipeline import AnalysisInput, AnalysisResult, FindingList, analyze_change
from bots.review.analysis.reproduction import is_still_reproducible
from bots.review.analysis.scope import (
    NotReviewedError,
    ReviewScope,
    has_same_trees,
    load_scope,
    require_single_merge_base,
)
from bots.review.analysis.tracking import (
    FindingFilter,
    relocate_findings,
)
from bots.review.ci_results import fetch_ci_summary
from bots.review.dependencies.changes import compare_dependencies, format_dependency_changes
from bots.review.discussion import fetch_discussion, restore_replies_at_trigger
from bots.review.history import ReviewHistory
from bots.review.publishing import (
    publish_agent_findings,
    publish_test_findings,
    store_and_redact_vulnerabilities,
)
from bots.review.shared_head import fail_if_shared_head_uncertified
from bots.review.testing.broken_tests import merge_suite_into_findings
from bots.review.testing.verification import (
    create_evidence,
    create_untested_report,
    start_verification,
)
from bots.shared.merge_base import queue_recheck, refresh_merge_base_state
from bots.shared.review_settings import ReviewOptions, ReviewSettings

MAX_LOADED_DISMISSALS = 50
REBASED_REASON = "the review carries over from another revision, and no test ran on this one"


@dataclass(frozen=True)
class _ReviewContext:
    job: GitHubJob
    key: str  # Of the ReviewRecord.
    revision: PullRevision
    scope: ReviewScope
    history: ReviewHistory


async def review_pull(job: GitHubJob) -> Outcome:
    context = await _load_context(job)
    scope = context.scope
    analysis = await _plan_analysis(job, scope, context.history, context.revision)
    evidence = await _find_evidence_without_run(context)
    dependencies = format_dependency_changes(
        await compare_dependencies(job.git, job.start, scope.full_diff)
    )

    async with AsyncExitStack() as stack:
        verification = None
        if evidence is None:
            tests = start_verification(job, has_agent=analysis is not None)
            verification = await stack.enter_async_context(tests)
        result = await _run_analysis(job, analysis) if analysis else None
        collect = partial(_collect_findings, job, scope, context.history, result)
        findings = (await job.run_checkpointed("findings", FindingList, collect)).findings
        if verification:
            if result and result.findings and not verification.is_finished:
                await _publish_review(context, result, findings, None, dependencies)
            tested = await verification.wait_for_report()
            evidence = create_evidence(tested)
            findings = merge_suite_into_findings(findings, tested.suite, job.start.commit)

    assert evidence
    if scope.is_unread and evidence.verdict == "untested":
        await job.delete_checkpoint(TEST_STAGE)  # A retry runs the tests again.
        return report.build_untested_update_outcome(evidence, dependencies)
    pull, record = await _publish_review(context, result, findings, evidence, dependencies)
    await publish_test_findings(job, scope, record, context.key)
    return await _build_outcome(context, pull, record, analysis, result)


async def _load_context(job: GitHubJob) -> _ReviewContext:
    subject = job.request.subject
    assert subject, "request.subject is the pull request to review"
    key = ReviewRecord.get_key(subject.number, shadow=job.writer.shadow)
    start = await job.begin(needs_setup=False)
    revision = PullRevision.from_subject(subject.replace(base=start.base))
    await require_single_merge_base(job.git, start)
    scope = await load_scope(job)
    history = await job.run_checkpointed(
        "history", ReviewHistory, lambda: _load_history(job, subject.number, key)
    )
    return _ReviewContext(job, key, revision, scope, history)


async def _run_analysis(job: GitHubJob, analysis: AnalysisInput) -> AnalysisResult:
    ci_summary = await fetch_ci_summary(job.context.github, job.start.commit)
    discussion = await job.get_discussion()
    assert discussion, "A review has a subject."
    topics = [restore_replies_at_trigger(topic, discussion) for topic in analysis.earlier_topics]
    return await analyze_change(
        job, replace(analysis, ci_summary=ci_summary, earlier_topics=topics)
    )


async def _find_evidence_without_run(context: _ReviewContext) -> ReviewEvidence | None:
    """Return the test evidence for this revision, or None if the tests must run now.

    An earlier run counts only for the same trees. Without permission for a review, no code runs.
    """
    job = context.job
    scope = context.scope
    if not scope.full_diff:
        return ReviewEvidence(verdict="holds", report="")
    last_review = context.history.record.last_review
    earlier = None
    if last_review and await has_same_trees(job.git, job.start, last_review):
        earlier = last_review.evidence
    refusal = _find_refusal(job, scope)
    if earlier and (refusal or (earlier.has_passed and not job.options(ReviewOptions).full)):
        return earlier
    if refusal is None:
        return None
    if scope.is_dependency_update or (last_review and last_review.is_awaiting_tests):
        raise NotReviewedError(refusal, report.REQUEST_REVIEW_HINT)
    return create_evidence(create_untested_report(REBASED_REASON))


async def _publish_review(
    context: _ReviewContext,
    result: AnalysisResult | None,
    findings: Sequence[ReviewFinding],
    evidence: ReviewEvidence | None,
    dependencies: str,
) -> tuple[Pull, ReviewRecord]:
    """Store the review and post the agent's findings. Without `evidence`, it is no certificate."""
    job = context.job
    scope = context.scope
    history = context.history
    pull = await job.require_current_subject()
    if pull is None or pull.base.ref != context.revision.base:
        raise SupersededError(
            f"#{job.request.number} has a new base branch, so this job was cancelled."
        )
    _, base_state = await refresh_merge_base_state(job, pull, context.key)
    review = CompletedReview(
        revision=context.revision,
        merge_base=job.start.merge_base,
        files=scope.fingerprints,
        skipped_files=scope.excluded_paths,
        rounds=history.round_count + 1 if result else history.round_count,
        examined_head=context.revision.head if result else history.last_analyzed_head,
        content=await scope.build_reviewed_content(
            job.git, job.start, base_state.divergence.commit_count
        ),
        evidence=evidence,
        is_awaiting_tests=evidence is None,
        dependencies=dependencies,
        summary=result.summary if result else _get_earlier_summary(history, scope),
    )
    concerns = history.apply_concern_decisions(result.decisions if result else {})
    # Store the findings before posting them, so that the next review posts them after a crash.
    record = await job.records.update(
        ReviewRecord,
        context.key,
        lambda current: history.merge_result(current, review, findings, concerns),
    )
    await publish_agent_findings(job, scope, history, record, context.key)
    return pull, await job.records.get(ReviewRecord, context.key) or record


async def _build_outcome(
    context: _ReviewContext,
    pull: Pull,
    record: ReviewRecord,
    analysis: AnalysisInput | None,
    result: AnalysisResult | None,
) -> Outcome:
    job = context.job
    revision = context.revision
    if PullRevision.from_subject(pull.to_subject()) != revision:
        return report.build_not_reviewed_outcome("The description changed during the review.")
    if not record.is_reviewed(revision):
        await queue_recheck(job, pull, record)
        return report.build_not_reviewed_outcome("The merge base changed during the review.")
    block_at = job.options(ReviewSettings).block_at
    outcome = report.build_review_outcome(record, revision, block_at, job.context.github.web_url)
    outcome = await fail_if_shared_head_uncertified(job, pull.number, revision.head, outcome)
    if outcome.verdict == Verdict.ATTENTION and job.request.origin == "service":
        key = f"repair after {job.writer.scope}"
        await job.context.enqueue_command(key, "repair", job.request.subject)
    details = outcome.details
    if result and job.request.repository.private:
        details += f"\n\n{report.format_preexisting_vulnerabilities(result)}"
    shown_diff = analysis.finding_filter.new_diff if analysis else Diff()
    return outcome.replace(
        checks=report.summarize_analysis(context.scope, result, shown_diff), details=details.strip()
    )


async def _load_history(job: GitHubJob, number: int, key: str) -> ReviewHistory:
    record = await job.records.get(ReviewRecord, key) or ReviewRecord()
    findings = await relocate_findings(job.git, record.findings, job.start.commit)
    return ReviewHistory(
        record=record.with_findings(findings),
        discussion=await fetch_discussion(job.context.github, number),
        dismissals=await job.records.list_latest(FindingDismissal, MAX_LOADED_DISMISSALS),
    )


async def _plan_analysis(
    job: GitHubJob, scope: ReviewScope, history: ReviewHistory, revision: PullRevision
) -> AnalysisInput | None:
    """Return what the agent must analyse, or None if the last result holds or the diff is empty."""
    request = job.request
    settings = job.options(ReviewSettings)
    last_review = history.record.last_review
    if not scope.full_diff:
        return None
    if last_review is None or job.options(ReviewOptions).full or request.text:
        new_diff = scope.reviewable_diff
        is_incremental = False
    else:
        await _fetch_reviewed_head(job, last_review)
        new_diff = await scope.get_diff_since(job.git, job.start, last_review)
        is_incremental = new_diff != scope.reviewable_diff
    has_metadata_changed = False
    if last_review is not None and not scope.is_unread:
        has_metadata_changed = last_review.revision.replace(head=revision.head) != revision
    must_read_replies = request.origin in USER_ORIGINS and history.has_new_reply
    if not (new_diff or has_metadata_changed or history.has_new_concern or must_read_replies):
        return None

    if refusal := _find_refusal(job, scope):
        raise NotReviewedError(refusal, report.REQUEST_REVIEW_HINT)
    known_findings = [
        finding
        for finding in history.record.findings
        if finding.state != "resolved" and not finding.broken_tests
    ]
    finding_filter = FindingFilter(
        new_diff, history.round_count + 1, settings.block_at, known_findings, history.dismissals
    )
    topics = history.list_pending_topics(revision.head, has_code_changed=bool(new_diff))
    summary = _get_earlier_summary(history, scope)
    return AnalysisInput(
        scope, finding_filter, topics, is_incremental, has_metadata_changed, earlier_summary=summary
    )


def _get_earlier_summary(history: ReviewHistory, scope: ReviewScope) -> str:
    last_review = history.record.last_review
    return last_review.summary if last_review and scope.reviewable_diff else ""


def _find_refusal(job: GitHubJob, scope: ReviewScope) -> str | None:
    """Return why this job may start no session and run no test, or None."""
    if job.request.refusal:
        return job.request.refusal
    patterns = job.options(ReviewSettings).paths
    if job.request.origin == "auto" and patterns:
        changed_paths = (*scope.full_diff.paths, *scope.full_diff.by_old_path)
        if not any(map(compile_path_matcher(patterns), changed_paths)):
            return "It changes nothing under `review.paths`."
    return None


async def _fetch_reviewed_head(job: GitHubJob, review: CompletedReview) -> None:
    """After a force-push, only the mirror of the worker that reviewed the old head has it."""
    if not await job.git.has_commit(review.revision.head):
        with suppress(GitCommandError):  # If GitHub no longer has it, the full diff is reviewed.
            await job.fetch_refs(review.revision.head)


async def _collect_findings(
    job: GitHubJob, scope: ReviewScope, history: ReviewHistory, result: AnalysisResult | None
) -> FindingList:
    """Return the earlier findings in their new states, then the new ones, which have no ids yet."""
    if result is None:
        findings = history.findings if scope.full_diff else history.list_findings_as_resolved()
        return FindingList(findings=findings)
    has_code_changed = history.last_analyzed_head != job.start.commit
    findings = history.apply_finding_decisions(result.decisions, has_code_changed=has_code_changed)
    for index, (previous, updated) in enumerate(zip(history.findings, findings, strict=True)):
        is_newly_resolved = previous.state == "open" and updated.state == "resolved"
        if is_newly_resolved and await is_still_reproducible(job, updated):
            findings[index] = updated.replace(state="open", reason="Its reproduction still fails.")

    if job.request.repository.private:
        return FindingList(findings=[*findings, *result.findings])
    return FindingList(
        findings=[*findings, *await store_and_redact_vulnerabilities(job, scope, result)]
    )
