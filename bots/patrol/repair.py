"""One repair attempt: reproduce the CI failure, fix it, compare the tests, and deliver the fix."""

import asyncio

from pydantic import Field

from app.core.errors import SupersededError
from app.core.model import Model
from app.core.outcome import Outcome, Verdict
from app.domain.ci.status import CiCheck
from app.domain.records.patrol import CiFailureStreak, CiRepairAttempt
from app.git import history
from app.github.reads.ci import fetch_job_log, fetch_test_checks
from app.jobs.delivery.github_job import GitHubJob
from app.text.markdown import format_code
from app.verification.suite_comparison import combine_code_and_tests
from app.verification.test_changes import ChangeAnalysis
from bots.checking import check_and_repair
from bots.description import create_outcome, read_contents
from bots.draft_policy import is_verified_by_ci
from bots.patrol import report
from bots.patrol.answers import FailureDiagnosis
from bots.patrol.breaking_commit import BreakingCommit, find_breaking_commit
from bots.patrol.evaluation import FailureBaseline, ModifiedTests, judge_repair
from bots.shared import branch_health

MAX_CHECK_LOGS = 5


class FailureContext(Model):
    failures: tuple[CiCheck, ...]
    logs: tuple[str, ...]  # One for each of `failures`.
    earlier_failure_reasons: tuple[str, ...] = Field(alias="setbacks")


async def repair_branch(job: GitHubJob) -> Outcome:
    start = await job.begin(needs_setup=False)  # A failing setup may be what needs the repair.
    failure = await job.run_checkpointed("scene", FailureContext, lambda: _fetch_failure(job))
    await _record_attempt(job)
    baseline = await job.stage("reproduce", FailureBaseline, lambda: _reproduce_failure(job))
    breaking_commit = BreakingCommit()
    if baseline.is_reproduced and not baseline.runs[0].setup_failed:
        breaking_commit = await job.stage(
            "bisect", BreakingCommit, lambda: find_breaking_commit(job, baseline)
        )
    conventions = await history.detect_commit_conventions(job.git, start.target_commit)
    commits = await job.git.log(None, start.commit, limit=10)

    async with job.conversation() as agent:
        edit = await agent.edit(
            "repair",
            "patrol/repair",
            FailureDiagnosis,
            failure=failure,
            baseline=baseline,
            breaking_commit=breaking_commit,
            commits=commits,
            conventions=conventions,
        )
        diagnosis = edit.answer
        if diagnosis.outcome != "repaired" or not edit.changed:
            reason = report.format_no_repair_reason(job, diagnosis, baseline, breaking_commit)
            return await _fail_attempt(job, reason, is_final=True)
        suite = await check_and_repair(job, agent, "test")
    modified_tests = await job.stage(
        "compare the tests", ModifiedTests, lambda: _find_modified_tests(job)
    )
    evaluation = judge_repair(baseline, suite, modified_tests, uses_ci=is_verified_by_ci(job))
    if evaluation.rejection_reason:
        return await _fail_attempt(job, evaluation.rejection_reason, is_final=False)

    await job.run_checkpointed(
        "still red", FailureContext, lambda: _fetch_failure(job, include_logs=False)
    )
    decision = report.decide_draft_state(job, suite, evaluation)
    contents = await read_contents(job)
    proposal = report.create_proposal(
        job,
        decision,
        contents,
        title=conventions.format_subject(diagnosis.title or f"Repair {start.branch}", kind="fix"),
        failures=failure.failures,
        diagnosis=diagnosis,
        baseline=baseline,
        breaking_commit=breaking_commit,
        suite=suite,
    )
    delivered = await job.deliver(proposal)
    reason = "" if delivered.number else delivered.headline
    await _record_attempt(job, pull_number=delivered.number, failure_reason=reason, is_final=True)
    return create_outcome(job, decision, contents, delivered, [suite.summary])


async def _fetch_failure(job: GitHubJob, *, include_logs: bool = True) -> FailureContext:
    """Raise SupersededError if the branch has left the requested commit, or its checks pass."""
    github = job.context.github
    await github.refresh_repository()  # The default branch may have been renamed during the turn.
    branch = job.target_branch
    commit = job.start.commit
    head, checks = await asyncio.gather(
        github.fetch_branch_head(branch), fetch_test_checks(github, commit, branch)
    )
    if head != commit or commit != job.request.sha:
        raise SupersededError(
            f"{format_code(branch)} has new commits, so this repair was cancelled."
        )
    if branch_health.get_health(checks) == "green":
        raise SupersededError(
            f"{format_code(branch)} is green again, so this repair was cancelled."
        )
    failures = branch_health.list_failures(checks)[:MAX_CHECK_LOGS]
    key = CiFailureStreak.get_key(shadow=job.writer.shadow)
    streak = await job.records.get(CiFailureStreak, key) or CiFailureStreak()
    logs = [
        await fetch_job_log(github, check.job) if check.job and include_logs else ""
        for check in failures
    ]
    reasons = [attempt.failure_reason for attempt in streak.attempts if attempt.failure_reason]
    return FailureContext(
        failures=tuple(failures), logs=tuple(logs), earlier_failure_reasons=tuple(reasons)
    )


async def _reproduce_failure(job: GitHubJob) -> FailureBaseline:
    workspace = await job.get_workspace()
    if is_verified_by_ci(job):
        return FailureBaseline()
    first_run = await workspace.run_tests(job.start.commit)
    second_run = None
    if first_run and not first_run.passed:
        second_run = await workspace.run_tests(job.start.commit, rerun=True)
    return FailureBaseline(runs=tuple(filter(None, (first_run, second_run))))


async def _find_modified_tests(job: GitHubJob) -> ModifiedTests:
    workspace = await job.get_workspace()
    change = await ChangeAnalysis.from_commits(workspace, job.start.commit, job.head)
    weakenings = [str(assertion) for assertion in change.changed_assertions]
    weakenings += [f"It removes {path}." for path in change.removed_tests]
    weakenings += [
        f"It changes the test configuration in {path}." for path in change.configuration_paths
    ]
    edited_paths = [
        file.old_path for file in change.changed_test_and_support_files if file.status != "added"
    ]
    edited_paths += change.inline_tests
    old_run = None
    if edited_paths and not weakenings and not is_verified_by_ci(job):
        commit = await combine_code_and_tests(workspace, change, job.head, job.start.commit)
        old_run = await workspace.run_tests(commit)
    return ModifiedTests(weakened=tuple(weakenings), edited=tuple(edited_paths), old_tests=old_run)


async def _fail_attempt(job: GitHubJob, reason: str, *, is_final: bool) -> Outcome:
    """Record the failed attempt. With `is_final`, patrol makes no other on the same commit."""
    await _record_attempt(job, failure_reason=reason, is_final=is_final)
    details = await report.format_rejected_repair(job, reason)
    return Outcome(verdict=Verdict.ATTENTION, headline="No repair was opened.", details=details)


async def _record_attempt(
    job: GitHubJob,
    *,
    pull_number: int | None = None,
    failure_reason: str = "",
    is_final: bool = False,
) -> None:
    attempt = CiRepairAttempt(
        work=job.writer.scope,
        head=job.start.commit,
        pull=pull_number,
        failure_reason=failure_reason,
        final=is_final,
    )
    key = CiFailureStreak.get_key(shadow=job.writer.shadow)
    await job.records.update(CiFailureStreak, key, lambda streak: streak.with_attempt(attempt))
