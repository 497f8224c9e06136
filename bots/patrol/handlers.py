"""Checks the target branch whenever its CI status may have changed, and takes the next action."""

from collections.abc import Sequence
from datetime import datetime, timedelta

import structlog

from app.core.clock import now
from app.core.outcome import Outcome, Verdict
from app.domain.ci.status import CiCheck
from app.domain.records.patrol import CiFailureStreak
from app.domain.records.pulls.bot_pull_request import BotPullRequest
from app.github.errors import GitHubRefusedError
from app.github.models import Pull
from app.github.reads.ci import fetch_test_checks, fetch_workflow_run_id
from app.github.writes.labels import CloseSubject
from app.github.writes.posts import CreateComment
from app.github.writes.reruns import RerunFailedJobs
from app.jobs.execution.invocation import Invocation
from app.store.tables.jobs import JobRow
from app.text.formatting import format_code_list
from app.text.markdown import format_code
from bots.patrol import PATROL_COMMAND, rules
from bots.shared import branch_health

TIMER_MARGIN = timedelta(minutes=1)  # A timer's key has minute precision, and it must not be early.
BRANCH_MOVED_OUTCOME = Outcome(
    verdict=Verdict.SUPERSEDED, headline="The branch has new commits, so this repair was cancelled."
)
BRANCH_GREEN_OUTCOME = Outcome(
    verdict=Verdict.SUPERSEDED, headline="The branch is green again, so this repair was cancelled."
)

log = structlog.get_logger()


async def handle_event(invocation: Invocation) -> None:
    if not invocation.context.settings.get_section("patrol").auto:
        return
    key = CiFailureStreak.get_key(shadow=invocation.context.writer.shadow)
    streak = await invocation.context.records.get(CiFailureStreak, key) or CiFailureStreak()
    if not _is_relevant_event(invocation, streak):
        return
    if invocation.request.subject:
        # Only requests with the same subject are serialized, so enqueue this one without any.
        request_key = f"{PATROL_COMMAND} after {invocation.context.writer.scope}"
        await invocation.context.enqueue_command(request_key, PATROL_COMMAND, None)
        return
    head = await invocation.context.github.fetch_branch_head(invocation.target_branch)
    if head is None:
        return
    checks = await fetch_test_checks(invocation.context.github, head, invocation.target_branch)
    active_jobs = _filter_patrol_jobs(await invocation.list_active_jobs())

    if streak.first_failing_commit and rules.has_streak_ended(streak, checks, head):
        await invocation.stop_jobs(active_jobs, BRANCH_GREEN_OUTCOME)
        await _end_streak(invocation, streak, head)
        return
    outdated_jobs = [job for job in active_jobs if job.request.sha != head]
    await invocation.stop_jobs(outdated_jobs, BRANCH_MOVED_OUTCOME)
    is_repair_active = any(job.request.sha == head for job in active_jobs)
    if branch_health.list_failures(checks) and not is_repair_active:
        await _handle_failure(invocation, key, head, checks)


def _is_relevant_event(invocation: Invocation, streak: CiFailureStreak) -> bool:
    request = invocation.request
    category = request.event_type.partition(".")[0]
    if category.startswith("pull"):
        return request.event_type == "pull_request.closed" and request.number == streak.pull
    if category == "job":
        return request.event_type == f"job.{PATROL_COMMAND}"
    if category == "sweep":
        return bool(streak.first_failing_commit) or request.event_type == "sweep.changed"
    if category == "push" and not streak.first_failing_commit:
        return False  # A new commit has no CI result yet.
    return not category or request.branch == invocation.target_branch


def _filter_patrol_jobs(jobs: Sequence[JobRow]) -> list[JobRow]:
    return [job for job in jobs if job.request.command == PATROL_COMMAND]


async def _handle_failure(
    invocation: Invocation, key: str, head: str, checks: Sequence[CiCheck]
) -> None:
    jobs = _filter_patrol_jobs(await invocation.list_recent_jobs())
    # The streak is read after the jobs, so it includes the attempt of a job that just ended.
    streak = await invocation.context.records.get(CiFailureStreak, key) or CiFailureStreak()
    streak = rules.record_failure(_drop_uncounted_attempts(streak, jobs), head, checks, now())
    failed_at = _get_job_failure_time(jobs, head)
    is_pull_open = await _fetch_open_pull(invocation, streak) is not None
    action = rules.choose_next_action(
        streak, checks, now(), pull_open=is_pull_open, failed_at=failed_at
    )

    if action.kind == "rerun":
        if deferral := await invocation.defer_if_throttled():
            action = rules.PatrolAction("wait", deferral.reason)
        else:
            failures = branch_health.list_failures(checks)
            job_ids = await _rerun_failed_jobs(invocation, head, failures)
            streak = streak.replace(rerun=job_ids, waiting_since=now())
            if not job_ids:
                action = rules.choose_next_action(
                    streak, checks, now(), pull_open=False, failed_at=None
                )
    await invocation.context.records.put(streak.replace(status_text=action.reason), key)

    branch = invocation.target_branch
    if action.kind == "repair":
        await invocation.start_job(invocation.request.replace(sha=head, branch=branch))
    elif action.kind == "call":
        failing_checks = format_code_list(streak.failing)
        message = f"{format_code(branch)} is red: {failing_checks}. {action.reason}"
        await invocation.context.alert_sender(_get_alert_key(streak), message)
    elif action.until:
        request_key = f"{PATROL_COMMAND} {head} {action.until:%FT%R}"
        delay = action.until - now() + TIMER_MARGIN
        await invocation.context.enqueue_command(request_key, PATROL_COMMAND, None, delay=delay)


def _get_job_failure_time(jobs: Sequence[JobRow], head: str) -> datetime | None:
    """Return when the newest of `jobs` ended, if it ran on `head` and did not finish."""
    if not jobs or jobs[0].request.sha != head:
        return None
    job = jobs[0]
    return job.ended_at if job.outcome and job.outcome.verdict.is_resumable else None


def _drop_uncounted_attempts(streak: CiFailureStreak, jobs: Sequence[JobRow]) -> CiFailureStreak:
    """Drop the attempts that failed through no fault of the agent and spent no tokens.

    One that spent tokens always counts. Otherwise a missing permission would cost a session hourly.
    """
    uncounted_work_ids = {
        job.work
        for job in jobs
        if job.outcome and not (job.outcome.costs_attempt or job.cost.usage.tokens)
    }
    attempts = tuple(
        attempt for attempt in streak.attempts if attempt.work not in uncounted_work_ids
    )
    return streak.replace(attempts=attempts)


async def _rerun_failed_jobs(
    invocation: Invocation, head: str, failures: Sequence[CiCheck]
) -> tuple[int, ...]:
    """Return the IDs of the restarted Actions jobs. A re-run that GitHub refuses is skipped."""
    writer = invocation.context.writer.with_scope(f"{PATROL_COMMAND} {head}")
    job_ids = [check.job for check in failures if check.is_rerunnable and check.job]
    restarted_ids = []
    for job_id in job_ids:
        try:
            run_id = await fetch_workflow_run_id(invocation.context.github, job_id)
            write = RerunFailedJobs(run=run_id, sha=head, job=job_id)
            result = await writer.send(f"rerun {run_id}", write)
            if not result.shadowed:
                restarted_ids.append(job_id)
        except GitHubRefusedError as error:
            log.warning("a failed job was not run again", cause=str(error))
    return tuple(restarted_ids)


async def _end_streak(invocation: Invocation, streak: CiFailureStreak, head: str) -> None:
    """Resolve the alert, and close the repair unless a person has reviewed it or pushed to it."""
    pull = await _fetch_open_pull(invocation, streak)
    if pull and await _has_no_human_activity(invocation, pull):
        if await invocation.defer_if_throttled():
            return
        writer = invocation.context.writer.with_scope(f"#{pull.number}")
        branch = format_code(invocation.target_branch)
        body = f"{branch} is green again at {head}, so this repair is no longer needed."
        await writer.send("not needed", CreateComment(number=pull.number, body=body))
        await writer.send("close unneeded", CloseSubject(number=pull.number, kind="pull"))
    await invocation.context.alert_sender.resolve(_get_alert_key(streak))
    key = CiFailureStreak.get_key(shadow=invocation.context.writer.shadow)
    await invocation.context.records.remove(CiFailureStreak, key)


async def _fetch_open_pull(invocation: Invocation, streak: CiFailureStreak) -> Pull | None:
    pull = await invocation.context.github.fetch_pull(streak.pull) if streak.pull else None
    return pull if pull and pull.state == "open" else None


async def _has_no_human_activity(invocation: Invocation, pull: Pull) -> bool:
    record = await invocation.context.records.get(BotPullRequest, pull.head.ref)
    is_reviewed = await invocation.context.github.has_human_review(pull.number)
    return record is not None and record.head == pull.head.sha and not is_reviewed


def _get_alert_key(streak: CiFailureStreak) -> str:
    return f"red since {streak.first_failing_commit}"
