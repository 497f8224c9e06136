"""Decides whether a request or event starts a review, posts a "not reviewed" check, or neither.

A request's `origin` is "push" for a writer's push to a pull request with the review label, and
"auto" for any other event that `review.auto` may act on.
"""

from collections.abc import Sequence
from datetime import timedelta

from app.core.clock import now
from app.core.outcome import Outcome, Verdict
from app.core.requests import USER_ORIGINS, JobRequest
from app.domain.branch_names import is_live_check_branch, is_release_branch
from app.domain.commands import RECONSIDER_REVIEW_COMMAND, REVIEW_CHECK_NAME, REVIEW_LABEL
from app.domain.records.pulls.repair_rounds import RepairRounds
from app.domain.records.pulls.review import PullRevision, ReviewRecord, RevisionObservation
from app.github.errors import GitHubUnavailableError
from app.github.models import Pull
from app.jobs.execution.intake_policy import check_intake_and_consume_quota
from app.jobs.execution.invocation import Invocation
from app.store.tables.jobs import JobRow
from app.text.markdown import format_code
from bots.review import report
from bots.review.handlers.case_state import (
    ReviewHold,
    find_review_hold,
    is_admitted_by_writer,
    notify_case,
)
from bots.review.handlers.checks import (
    filter_review_jobs,
    is_check_expected,
    post_check,
    post_review_result,
    refresh_review_record,
)
from bots.shared.review_state import (
    get_auto_review_skip_reason,
    get_review_settings,
    load_review_record,
    update_review_record,
)

MAX_API_LAG = timedelta(minutes=1)  # How long after a push GitHub's API may show the old head.
AUTOMATIC_ORIGINS = ("push", "auto")
OUTSIDER_PUSH_MESSAGE = (
    f"The label {format_code(REVIEW_LABEL.name)} covers only pushes by people with write access."
)
EXPIRED_RESULT_MESSAGE = "The earlier result does not cover the diff from the current merge base."
OUTDATED_OUTCOME = Outcome(
    verdict=Verdict.SUPERSEDED,
    headline="The pull request has changed, so this review was cancelled.",
)
REPLACED_OUTCOME = Outcome(verdict=Verdict.SUPERSEDED, headline="Another run supersedes this one.")


async def handle_review_request(invocation: Invocation) -> None:
    request = invocation.request
    pull = await invocation.get_pull()
    if pull.state == "closed" or invocation.subject.head_sha != pull.head.sha:
        await _reject_outdated_request(invocation, pull)
        return
    is_automatic = request.origin in AUTOMATIC_ORIGINS
    record = await load_review_record(invocation, pull.number)
    if record.has_result_for_head(pull.head.sha) and is_automatic:
        # The merge base may have changed while the pull request was closed or at another head.
        record = await refresh_review_record(invocation, pull)
    await update_review_record(
        invocation, lambda current: _with_observation(current, request, pull)
    )

    active_jobs = filter_review_jobs(await invocation.list_active_jobs())
    outdated_jobs = [job for job in active_jobs if not _is_job_current(job, pull)]
    await invocation.stop_jobs(outdated_jobs, OUTDATED_OUTCOME)
    active_jobs = [job for job in active_jobs if job not in outdated_jobs]
    if is_automatic:
        await _handle_automatic_request(invocation, request, pull, record, active_jobs)
    elif (
        request.origin in USER_ORIGINS
        or request.is_user_initiated
        or not record.has_result(PullRevision.from_subject(pull.to_subject()))
    ):
        await _start_requested_review(invocation, active_jobs)


async def reevaluate_automatic_review(invocation: Invocation) -> None:
    """Re-evaluate the automatic review after the case changed or allowed another attempt."""
    pull = await invocation.get_pull()
    record = await load_review_record(invocation, pull.number)
    revision = PullRevision.from_subject(pull.to_subject())
    request = invocation.request.replace(command="review", origin="auto", at=pull.updated_at)
    is_observed = _get_observation(record, revision) is not None
    if pull.state == "closed" or not (is_observed or get_review_settings(invocation).auto):
        return
    if not is_observed:
        await update_review_record(
            invocation, lambda current: _with_observation(current, request, pull)
        )
    active_jobs = filter_review_jobs(await invocation.list_active_jobs())
    await _handle_automatic_request(invocation, request, pull, record, active_jobs)


async def recheck_after_base_change(invocation: Invocation) -> None:
    """Update the check after a change of the merge base, with a new review if one is allowed."""
    pull = await invocation.get_pull()
    if pull.state == "closed":
        return
    record = await load_review_record(invocation, pull.number)
    revision = PullRevision.from_subject(pull.to_subject())
    active_jobs = filter_review_jobs(await invocation.list_active_jobs())
    if record.has_result(revision) and not active_jobs:
        await post_review_result(invocation, record, revision)
    # A running review may have fetched the old base, so only a queued one replaces this.
    if not record.has_stale_result(revision) or any(job.state == "queued" for job in active_jobs):
        return

    # The job may have to wait, and the check must not stay successful until it starts.
    outcome = report.build_not_reviewed_outcome(EXPIRED_RESULT_MESSAGE)
    await post_check(invocation, pull.number, revision.head, outcome)
    is_labelled = REVIEW_LABEL.name in pull.labels and record.unadmitted != revision.head
    origin = "push" if is_labelled else "auto"
    request = invocation.request.replace(command="review", origin=origin, subject=pull.to_subject())
    hold = await find_review_hold(invocation, pull, is_labelled=is_labelled)
    refusal = hold.reason if hold else await _find_refusal(invocation, request, pull)
    if refusal:
        refusal = f"{EXPIRED_RESULT_MESSAGE} {refusal}"
    # Even when refused, the job carries the result over if git's replay matches.
    await invocation.start_job(request.replace(refusal=refusal))
    await notify_case(invocation)


async def _reject_outdated_request(invocation: Invocation, pull: Pull) -> None:
    """Deliveries arrive in any order, so the API decides the head. That head has its own event."""
    request = invocation.request
    if pull.state == "closed":
        active_jobs = filter_review_jobs(await invocation.list_active_jobs())
        await invocation.stop_jobs(active_jobs, OUTDATED_OUTCOME)
    if request.origin in ("command", "button"):
        if pull.state == "closed":
            await invocation.reply("This pull request is closed, so it was not reviewed.")
        else:
            await invocation.reply(
                "That commit is no longer the head. `/janitor review` reviews the newest."
            )
        return
    is_api_behind = pull.updated_at < request.at.replace(microsecond=0)
    if pull.state == "open" and is_api_behind and now() - request.at < MAX_API_LAG:
        raise GitHubUnavailableError("GitHub does not show the new head yet.")


async def _start_requested_review(invocation: Invocation, active_jobs: Sequence[JobRow]) -> None:
    """Start a review that a person or a repair job requested. Neither is debounced."""
    request = invocation.request
    recent_jobs = filter_review_jobs(await invocation.list_recent_jobs())
    debounced_jobs = recent_jobs[:-1]  # A pull request's first review is never debounced.
    replaced_jobs = [
        job
        for job in debounced_jobs
        if job.state == "queued" and job.request.origin in AUTOMATIC_ORIGINS
    ]
    if request.is_user_initiated:
        replaced_jobs += [
            job for job in active_jobs if job.may_be_throttled and job not in replaced_jobs
        ]
    await invocation.stop_jobs(replaced_jobs, REPLACED_OUTCOME)

    ignored_ids = {job.id for job in replaced_jobs}
    if get_review_settings(invocation).paths:  # An `auto` job may still be refused for its paths.
        ignored_ids |= {job.id for job in active_jobs if job.request.origin == "auto"}
    duplicates = [
        job
        for job in active_jobs
        if job.id not in ignored_ids and _is_duplicate_request(job.request, request)
    ]
    # The next round of a writer's `fix` is triggered only by a review that the fix requested.
    is_for_requested_fix = request.is_user_initiated and request.origin not in USER_ORIGINS
    if not duplicates or is_for_requested_fix:
        await invocation.start_job(request)
        return
    await invocation.record_repeated_request(duplicates[0])
    if request.post:
        await invocation.reply(
            "That `review` is already in progress.",
            deduplication_key=f"twin of {duplicates[0].key}",
        )


async def _handle_automatic_request(
    invocation: Invocation,
    request: JobRequest,
    pull: Pull,
    record: ReviewRecord,
    active_jobs: Sequence[JobRow],
) -> None:
    """Start or refuse an automatic review. `record` does not include this request's observation."""
    request = request.replace(subject=pull.to_subject())
    revision = PullRevision.from_subject(pull.to_subject())
    observation = _get_observation(record, revision)
    if any(_get_job_revision(job) == revision for job in active_jobs):
        return
    if await _is_own_repair(invocation, is_new_revision=not observation):
        return
    app_login = invocation.context.github.app.login
    if is_release_branch(pull.head.ref) and request.sender.login == pull.user.login == app_login:
        return  # The release bot certifies its own preparation pull request.
    if is_live_check_branch(pull.head.ref) and pull.user.login == app_login:
        return  # `janitor doctor --live` closes it within seconds.
    if record.has_result(revision):
        if not observation:  # The pull request has returned to a reviewed revision.
            await post_review_result(invocation, record, revision)
        return
    earlier_jobs = filter_review_jobs(await invocation.list_recent_jobs())
    was_attempted = any(
        _get_job_revision(job) == revision and _is_finished_attempt(job) for job in earlier_jobs
    )
    if observation and was_attempted and invocation.request.command != RECONSIDER_REVIEW_COMMAND:
        return

    if request.origin == "push" and record.unadmitted == revision.head:
        # A writer's edit of the description does not approve an outsider's push.
        request = request.replace(origin="auto", is_untrusted_push=True)
    hold = await find_review_hold(invocation, pull, is_labelled=request.origin == "push")
    refusal = hold.reason if hold else await _find_refusal(invocation, request, pull)
    previous_refusal = observation.refusal if observation else ""
    if refusal is None:
        if previous_refusal:
            await update_review_record(invocation, lambda current: _with_refusal(current, ""))
        queued_jobs = [
            job
            for job in active_jobs
            if job.state == "queued" and job.request.origin not in USER_ORIGINS
        ]
        await invocation.stop_jobs(queued_jobs, REPLACED_OUTCOME)
        debounce_seconds = get_review_settings(invocation).debounce if earlier_jobs else 0
        await invocation.start_job(request, delay=debounce_seconds or None)
        return

    if previous_refusal and (previous_refusal == refusal or request.refusal):
        return
    if hold and hold.is_temporary:
        required_checks = await invocation.context.github.fetch_required_checks(pull.base.ref)
        if REVIEW_CHECK_NAME not in required_checks:
            return  # The review will soon replace a failed check, so that would only be noise.
    # A label that was added after this event has its own event.
    is_labelled = request.origin == "push" or request.is_untrusted_push
    if (
        active_jobs
        or record.has_result_for_head(revision.head)
        or await is_check_expected(invocation, pull, is_labelled=is_labelled)
    ):
        await _report_refusal(invocation, request.replace(refusal=refusal), pull, record, hold)


async def _report_refusal(
    invocation: Invocation,
    request: JobRequest,
    pull: Pull,
    record: ReviewRecord,
    hold: ReviewHold | None,
) -> None:
    """Store `request.refusal`, and show it in the check unless the last result carries over."""
    refusal = request.refusal or ""
    settings = get_review_settings(invocation)
    revision = PullRevision.from_subject(pull.to_subject())
    by_intake = not hold and settings.auto and not get_auto_review_skip_reason(settings, pull)
    await update_review_record(
        invocation, lambda current: _with_refusal(current, refusal, by_intake=by_intake)
    )
    await notify_case(invocation)
    reviewed = record.last_review.revision if record.last_review else None
    if reviewed and reviewed.base == revision.base and reviewed.description == revision.description:
        # Anyone's rebase keeps the result, and only a job has git to detect one.
        await invocation.start_job(request)
    else:
        outcome = report.build_not_reviewed_outcome(refusal)
        await post_check(invocation, pull.number, revision.head, outcome)


async def _find_refusal(invocation: Invocation, request: JobRequest, pull: Pull) -> str | None:
    """Return why the automatic `request` may not start a review, or None."""
    settings = get_review_settings(invocation)
    if request.origin == "push":
        return request.refusal
    if not settings.auto:
        if request.is_untrusted_push:
            return OUTSIDER_PUSH_MESSAGE
        return "No review was requested for this revision."
    if await is_admitted_by_writer(invocation, pull):
        return get_auto_review_skip_reason(settings, pull)
    # The daily cap counts requests, because returning to an earlier revision also costs a session.
    quota_key = invocation.context.writer.scope
    return (
        get_auto_review_skip_reason(settings, pull)
        or request.refusal
        or await check_intake_and_consume_quota(invocation, pull.user.to_actor(), quota_key)
    )


async def _is_own_repair(invocation: Invocation, *, is_new_revision: bool) -> bool:
    """Return whether a repair job made the push. Such a job requests the review itself."""
    if invocation.request.sender.login != invocation.context.github.app.login:
        return False
    if any(job.request.command in ("fix", "repair") for job in await invocation.list_active_jobs()):
        return True
    if not is_new_revision:
        return False
    # The job may have ended before its push event arrived.
    rounds = await invocation.context.records.get(RepairRounds, invocation.subject.number)
    return rounds is not None and rounds.head == invocation.subject.head_sha


def _get_observation(record: ReviewRecord, revision: PullRevision) -> RevisionObservation | None:
    observation = record.observation
    return observation if observation and observation.revision == revision else None


def _with_observation(record: ReviewRecord, request: JobRequest, pull: Pull) -> ReviewRecord:
    """Record since when `pull` has its current revision, and whether an outsider pushed it."""
    revision = PullRevision.from_subject(pull.to_subject())
    observation = record.observation
    is_event_for_revision = (
        request.origin in AUTOMATIC_ORIGINS
        and request.subject
        and PullRevision.from_subject(request.subject) == revision
    )
    if observation is None or observation.revision != revision:
        is_new_head = observation is not None and observation.revision.head != revision.head
        since = request.at if is_event_for_revision else pull.updated_at
        observation = RevisionObservation(revision=revision, since=since)
        if is_new_head and (request.origin == "auto" or request.refusal):
            record = record.replace(unadmitted=revision.head)
    elif is_event_for_revision:  # The pull request may have left this revision and returned.
        observation = observation.replace(since=max(observation.since, request.at))
    unadmitted_head = "" if request.origin in USER_ORIGINS else record.unadmitted
    return record.replace(observation=observation, unadmitted=unadmitted_head)


def _with_refusal(record: ReviewRecord, refusal: str, *, by_intake: bool = False) -> ReviewRecord:
    if record.observation is None:
        return record
    observation = record.observation.replace(refusal=refusal, by_intake=by_intake)
    return record.replace(observation=observation)


def _get_job_revision(job: JobRow) -> PullRevision | None:
    return PullRevision.from_subject(job.request.subject) if job.request.subject else None


def _is_job_current(job: JobRow, pull: Pull) -> bool:
    """Compare the head and base only. Findings stay valid if just the description has changed."""
    subject = job.request.subject
    return (
        subject is not None
        and subject.head_sha == pull.head.sha
        and subject.base in (None, pull.base.ref)
    )


def _is_finished_attempt(job: JobRow) -> bool:
    """A failed or stopped review counts too, so that a label change does not restart it."""
    return (
        not job.request.refusal
        and job.outcome is not None
        and job.outcome.verdict != Verdict.SUPERSEDED
    )


def _is_duplicate_request(active: JobRequest, new: JobRequest) -> bool:
    if not (active.subject and new.subject) or active.refusal is not None:
        return False
    if PullRevision.from_subject(active.subject) != PullRevision.from_subject(new.subject):
        return False
    return active.text == new.text and active.options == new.options
