"""Handles a writer's decisions on a case: `admit`, `decline` and `snooze`."""

from datetime import timedelta

from app.core.duration import parse_duration_seconds
from app.core.errors import JanitorError
from app.core.requests import USER_ORIGINS, CommandStamp, Subject
from app.domain.cases import (
    AdmissionDecision,
    Case,
    CaseStage,
    select_effective_decision,
)
from app.domain.commands import ADMITTING_COMMANDS
from app.domain.records.cases import WriterOverrides
from app.jobs.context.case_updates import force_case_update
from app.jobs.execution.invocation import Invocation
from app.jobs.queue.command_order import OutdatedCommandError
from app.text.formatting import collapse_whitespace
from app.text.markdown import format_code
from bots.cases.advance import update_case
from bots.shared.case_decisions import list_own_pulls
from bots.shared.stopping import cancel_pending_work_and_list_jobs, list_earlier_jobs, stop_jobs

MAX_REASON_CHARACTERS = 500
INVALID_SETTINGS_REPLY = "Noted. It takes effect when the default branch has a valid settings file."
MAX_SNOOZE_DAYS = 365
SNOOZE_UNITS = ("mo", "w", "d", "h", "m")


async def handle_admit(invocation: Invocation) -> None:
    async with invocation.command_order.lock():
        await _record_decision(invocation, admitted=True, reason="")
    await _update_case_and_reply(invocation, "Admitted.")


async def handle_decline(invocation: Invocation) -> None:
    """Decline the case. This bypasses the subject's queue, so a follow-up updates the case."""
    number = invocation.subject.number
    reason = collapse_whitespace(invocation.request.text)[:MAX_REASON_CHARACTERS]
    declined_by = f"Declined by {format_code(invocation.request.sender.login)}"
    reason = f"{declined_by}: {reason}" if reason else f"{declined_by}."
    async with invocation.command_order.lock():
        await _require_no_newer_work(invocation)
        await _record_decision(invocation, admitted=False, reason=reason)
        schedules = [
            schedule
            for schedule in await invocation.context.schedules.list_for_subject(number)
            if not schedule.is_from_settings
        ]
        jobs, _ = await cancel_pending_work_and_list_jobs(invocation, schedules)
    subjects = [invocation.subject]
    for pull_number in await list_own_pulls(invocation, number):
        jobs += await list_earlier_jobs(invocation, pull_number)
        subjects.append(Subject(kind="pull", number=pull_number))
    await stop_jobs(invocation, jobs)
    for subject in subjects:
        await force_case_update(invocation.context, invocation.context.writer.scope, subject)

    case = await invocation.context.cases.get(number)
    if invocation.context.settings_error:
        await invocation.reply(INVALID_SETTINGS_REPLY)
    elif case and case.stage in (CaseStage.RELEASE, CaseStage.DONE):
        await invocation.reply(_format_ended_reply(case))
    else:
        await invocation.reply(reason)


async def handle_snooze(invocation: Invocation) -> None:
    number = invocation.subject.number
    duration = parse_snooze_duration(invocation.request.text)
    until = invocation.request.at + duration if duration else None
    async with invocation.command_order.lock():
        await invocation.command_order.record_as_newest(f"snooze #{number}")
        await invocation.context.records.update(
            WriterOverrides, number, lambda overrides: overrides.replace(snoozed_until=until)
        )
    await _update_case_and_reply(invocation, "" if until else "It is no longer snoozed.")


def parse_snooze_duration(text: str) -> timedelta:
    """Return the duration in `text`, which is zero for `off`. Raises JanitorError."""
    normalized_text = collapse_whitespace(text.lower()).removeprefix("for ").removesuffix(".")
    if normalized_text in ("off", "0"):
        return timedelta()
    seconds = parse_duration_seconds(normalized_text, units=SNOOZE_UNITS, max_digits=6)
    if seconds is None:
        raise JanitorError(
            f"{format_code(text[:60])} is not a duration.",
            "Write it as `90m`, `12h`, `3d` or `2 weeks`, or `off`.",
        )
    if seconds > timedelta(days=MAX_SNOOZE_DAYS).total_seconds():
        raise JanitorError(
            f"Snooze duration {format_code(text[:60])} exceeds {MAX_SNOOZE_DAYS} days.",
            "Use a shorter duration, or `/janitor decline`.",
        )
    return timedelta(seconds=seconds)


async def _require_no_newer_work(invocation: Invocation) -> None:
    """A writer's command such as `implement` counts as admitting the case."""
    for job in await invocation.list_recent_jobs():
        stamp = job.request.started_by or job.request.stamp
        is_admitting_command = (
            stamp.origin in USER_ORIGINS
            and stamp.command in ADMITTING_COMMANDS
            and not job.request.sender.is_bot
        )
        if is_admitting_command and invocation.command_order.is_before_job(job):
            raise OutdatedCommandError(invocation.request, stamp)


async def _record_decision(invocation: Invocation, *, admitted: bool, reason: str) -> None:
    """Store the decision with the subject's text from the webhook, which the writer saw."""
    request = invocation.request
    number = invocation.subject.number
    await invocation.command_order.record_as_newest(f"ruling #{number}")
    has_newer_snooze = (
        await invocation.command_order.record_command(f"snooze #{number}") is not None
    )
    decision = AdmissionDecision(
        admitted=admitted,
        decided_by=request.sender.login,
        by_person=True,
        reason=reason,
        subject=invocation.subject,
        at=request.at,
        stamp=request.stamp,
    )

    def apply_decision(overrides: WriterOverrides) -> WriterOverrides:
        snoozed_until = overrides.snoozed_until if has_newer_snooze else None
        return WriterOverrides(
            decision=select_effective_decision(overrides.decision, decision),
            snoozed_until=snoozed_until,
        )

    overrides = await invocation.context.records.update(WriterOverrides, number, apply_decision)
    # A newer decision that was stored without a stamp has won.
    if overrides.decision and overrides.decision != decision:
        command = "admit" if overrides.decision.admitted else "decline"
        raise OutdatedCommandError(
            request,
            CommandStamp(
                at=overrides.decision.at, command=command, sender=overrides.decision.decided_by
            ),
        )


async def _update_case_and_reply(invocation: Invocation, confirmation: str) -> None:
    if invocation.context.settings_error:
        await invocation.reply(INVALID_SETTINGS_REPLY)
        return
    case = await update_case(invocation)
    if case is None:
        return
    if confirmation and case.is_declined:  # A later `decline` arrived first.
        await invocation.reply(case.reason)
    elif not case.stage.accepts_work:
        await invocation.reply(_format_ended_reply(case))
    elif confirmation and case.kind == "issue" and case.linked:
        # The reason comes from the linked pull request, which has not been updated yet.
        await invocation.reply(confirmation)
    else:
        await invocation.reply(f"{confirmation} {case.reason}".strip())


def _format_ended_reply(case: Case) -> str:
    return f"This case has already ended. {case.reason}"
