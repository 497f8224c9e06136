"""The release's state machine. Each invocation reads the current state and advances it."""

import hashlib

from app.core.clock import now
from app.core.errors import JanitorError
from app.core.outcome import Outcome, Verdict
from app.domain.ci.release_triggers import find_earliest_trigger
from app.domain.records.release import (
    ActiveRelease,
    ReleaseJobResult,
    UnreleasedCommits,
    get_release_record_key,
)
from app.github.errors import AccessLostError, GitHubRefusedError, GitHubUnavailableError
from app.github.models import RepositoryDetails
from app.jobs.execution.invocation import Invocation
from bots.release import (
    PREPARE_COMMAND,
    PROPOSE_BUMP_COMMAND,
    REPLAN_COMMAND,
    TRACK_CHANGES_COMMAND,
    report,
)
from bots.release.context import ReleaseContext, find_step_job, schedule_wakeup, start_step_job
from bots.release.preparation_pull import close_preparation_pull, track_preparation_pull
from bots.release.publishing import publish_release
from bots.release.rules import get_release_cadence
from bots.shared.release_control import CANCEL_ARGUMENT, get_release_settings

ARCHIVED_ERROR = JanitorError(
    "This repository is archived, so nothing can be released.", "Unarchive it first."
)
CANCELLED_OUTCOME = Outcome(verdict=Verdict.STOPPED, headline="The release was cancelled.")


async def advance_release(invocation: Invocation) -> None:
    if invocation.context.settings_error:  # The push that fixes the settings triggers this again.
        return
    release = await _select_release(invocation)
    if release is None or release.blocked:
        return
    context = ReleaseContext(invocation, release)
    try:
        await context.save_release(release)
        if invocation.request.text == CANCEL_ARGUMENT or await context.is_cancelled():
            await _cancel_release(context)
            return
        while await _run_step(context):
            pass
    except GitHubUnavailableError, AccessLostError:
        raise
    except JanitorError as error:
        await context.block_or_end_release(error)


async def _select_release(invocation: Invocation) -> ActiveRelease | None:
    """Return the release that the request applies to, which may be a new one."""
    key = get_release_record_key(shadow=invocation.context.writer.shadow)
    release = await invocation.context.records.get(ActiveRelease, key)
    stopped_on = invocation.request.options.get("stopper")
    requested_on = invocation.request.options.get("asker")
    if isinstance(stopped_on, int):
        if release and release.is_linked_to(stopped_on):
            return release.replace(blocked=False)
        return None
    if isinstance(requested_on, int):
        return _apply_command(invocation, release, requested_on)
    if release is None and get_release_settings(invocation).auto:
        return await _create_release_if_due(invocation)
    return release


def _apply_command(
    invocation: Invocation, release: ActiveRelease | None, number: int
) -> ActiveRelease:
    """Apply a `/janitor release` that was given on issue or pull request `number`.

    A command joins an active release and retries it. It can change the version until tagging.
    """
    attempt_id = _get_attempt_id(invocation)
    version_request = invocation.request.text
    if release is None:
        release = ActiveRelease(
            id=attempt_id,
            attempt=attempt_id,
            since=now(),
            requested_on=(number,),
            version_request=version_request,
        )
        return release.with_task(PREPARE_COMMAND)
    if release.attempt == attempt_id:  # The same request, repeated after a crash.
        return release
    updated = release.replace(
        requested_on=tuple({*release.requested_on, number}),
        attempt=attempt_id,
        since=now(),
        blocked=False,
    )
    is_new_version = version_request not in ("", CANCEL_ARGUMENT, release.version_request)
    if is_new_version and not release.is_tagged:
        return updated.replace(version_request=version_request, replan=True, rationale="")
    return updated.with_task(release.task) if release.blocked and release.task else updated


async def _create_release_if_due(invocation: Invocation) -> ActiveRelease | None:
    key = get_release_record_key(shadow=invocation.context.writer.shadow)
    watch = await invocation.context.records.get(UnreleasedCommits, key) or UnreleasedCommits()
    head = await _fetch_target_head(invocation)
    if head is None:
        return None
    if head != watch.head:
        await _start_change_tracking(invocation, f"{watch.head}..{head}")
        return None
    changes = list(filter(None, watch.changes.values()))
    cadence = get_release_cadence(get_release_settings(invocation))
    trigger = find_earliest_trigger(cadence, watch.waiting_since, changes, watch.last_release)
    if trigger is None:
        return None
    if trigger.at > now():
        await schedule_wakeup(invocation, trigger.at)
        return None
    if await invocation.defer_if_throttled():
        return None
    release = ActiveRelease(id=_get_attempt_id(invocation), since=now(), trigger=trigger.reason)
    return release.with_task(PREPARE_COMMAND)


async def _start_change_tracking(invocation: Invocation, commit_range: str) -> None:
    """Start at most one survey job per `commit_range`, so that a failed one is not repeated."""
    job = await find_step_job(invocation, commit_range)
    if job is None:
        await start_step_job(invocation, TRACK_CHANGES_COMMAND, commit_range, user_initiated=False)
    elif job.outcome and job.outcome.verdict == Verdict.FAILED:
        message = report.format_tracking_failure(job.outcome)
        await invocation.context.alert_sender(f"release/{job.outcome.headline}", message)


async def _run_step(context: ReleaseContext) -> bool:
    """Run one transition. Return True if another may follow immediately."""
    release = context.release
    if release.task:
        return await _track_job(context)
    if release.replan and not release.is_tagged:
        await context.save_release(release.replace(replan=False).with_task(REPLAN_COMMAND))
        return True
    if release.stage == "merging":
        return await track_preparation_pull(context)
    return await publish_release(context)


async def _track_job(context: ReleaseContext) -> bool:
    """Start the job for `release.task`, wait for it, or apply its result."""
    invocation = context.invocation
    release = context.release
    job = await find_step_job(invocation, release.task_name)
    # Read the result second, because a job stores its result before it ends.
    job_result = await invocation.context.records.get(ReleaseJobResult, context.record_key)
    if job_result and job_result.release.task_name == release.task_name:
        return await _apply_job_result(context, job_result)
    if job is None:
        repository = await invocation.context.github.fetch_model(RepositoryDetails, "")
        if repository.archived:
            raise ARCHIVED_ERROR
        await start_step_job(
            invocation, release.task, release.task_name, user_initiated=bool(release.requested_on)
        )
    if job is None or job.outcome is None:
        if job and job.state == "waiting":  # A deferral, such as quiet hours, needs no alert.
            await context.post_status(f"⏸️ Waiting. {job.progress.current}")
        elif release.stage == "preparing":
            await context.schedule_wait("Planning the release.")
        return False

    # The job ended without a result.
    is_superseded = job.outcome.verdict == Verdict.SUPERSEDED
    if release.task == PROPOSE_BUMP_COMMAND:  # Without a proposal, the default bump applies.
        await context.save_release(_with_planning_task(release.replace(sized=True)))
    elif is_superseded and release.stage == "merging":
        await context.save_release(release.replace(task=""))
    elif is_superseded and not release.is_tagged:  # A force-push superseded the job.
        await context.save_release(_with_planning_task(release))
    else:
        raise JanitorError(job.outcome.headline, job.outcome.next_step)
    return True


async def _apply_job_result(context: ReleaseContext, job_result: ReleaseJobResult) -> bool:
    current = context.release
    # Keep the fields that a command may have changed while the job was running.
    release = job_result.release.replace(
        task="",
        requested_on=current.requested_on,
        version_request=current.version_request,
        replan=current.replan,
        attempt=current.attempt,
        since=current.since,
    )
    match job_result.result:
        case "unsized":
            await context.save_release(release.with_task(PROPOSE_BUMP_COMMAND))
        case "sized":
            await context.save_release(_with_planning_task(release.replace(sized=True)))
        case "pull":
            await context.save_release(release.with_stage("merging", now()))
        case "ready":
            await close_preparation_pull(context)
            await context.save_release(release.with_stage("checking", now()))
        case "inspected":
            await context.save_release(release)
        case "nothing" | "shadowed" if release.replan:
            await context.save_release(release)
        case _:
            context.release = release
            await close_preparation_pull(context)
            await context.end_release(report.format_no_release(job_result))
            return False
    return True


async def _cancel_release(context: ReleaseContext) -> None:
    release = context.release
    if release.task and (job := await find_step_job(context.invocation, release.task_name)):
        await context.invocation.stop_jobs([job], CANCELLED_OUTCOME)
    await close_preparation_pull(context)
    if release.version_request == CANCEL_ARGUMENT:  # The `cancel` itself created this record.
        await context.end_release("No release is in progress.")
    else:
        await context.end_release(report.format_cancelled(release))


async def _fetch_target_head(invocation: Invocation) -> str | None:
    try:
        return await invocation.context.github.fetch_branch_head(invocation.target_branch)
    except GitHubRefusedError as error:
        if error.status == 409:  # The repository is empty.
            return None
        raise


def _with_planning_task(release: ActiveRelease) -> ActiveRelease:
    return release.with_task(REPLAN_COMMAND if release.pull else PREPARE_COMMAND)


def _get_attempt_id(invocation: Invocation) -> str:
    return hashlib.sha256(invocation.context.writer.scope.encode()).hexdigest()[:12]
