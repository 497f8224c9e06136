"""Handles `help`, `status`, `stop` and `retry`."""

from datetime import UTC, datetime

from app.core.bot import Command
from app.core.outcome import Verdict
from app.domain.commands import CASE_WORK_COMMANDS
from app.domain.records.cases import WriterOverrides
from app.jobs.execution.invocation import Invocation
from app.jobs.execution.status_messages import format_headline
from app.jobs.queue.schedules import Schedule
from app.settings.flags import format_synopsis
from app.text.markdown import format_code
from bots.controls.pausing import format_active_pauses
from bots.enabled_bots import EnabledBots
from bots.shared import inventory
from bots.shared.case_decisions import find_decline
from bots.shared.labels import create_missing_labels
from bots.shared.stopping import cancel_pending_work_and_list_jobs, format_stopped_jobs, stop_jobs

MAX_LISTED_JOBS = 5


async def handle_help(invocation: Invocation) -> None:
    if parse_error := invocation.request.parse_error:
        await invocation.reply(parse_error)
        return
    rows = [
        _format_help_row(command)
        for command in invocation.context.registry.public_commands
        if invocation.subject.kind in command.subject_kinds
    ]
    table = "\n".join(["| Command | Does |", "|---|---|", *rows])
    await invocation.reply(
        "Start a line with `/janitor` or `@janitor` and one of these, or mention `@janitor` in "
        f"plain language. Both need write access.\n\n{table}"
    )
    await create_missing_labels(invocation.context.writer, invocation.context.registry.labels)


async def handle_status(invocation: Invocation) -> None:
    jobs = (await invocation.list_recent_jobs())[:MAX_LISTED_JOBS]
    lines = [
        f"- **{job.request.command}** · {format_headline(job)} <sub>{job.cost}</sub>"
        for job in jobs
    ]
    case = await invocation.context.cases.get(invocation.subject.number)
    if case and (case.hold_reason or EnabledBots(invocation.context.settings).is_pipeline_enabled):
        owner = f", with {case.owner}" if case.owner else ""
        lines.insert(0, f"- **Case** · {case.stage}{owner}. {case.reason}")
    schedules = [
        schedule
        for schedule in await invocation.context.schedules.list_all()
        if schedule.is_from_settings or invocation.subject.number in schedule.subject_numbers
    ]
    lines += [await _format_schedule(invocation, schedule) for schedule in schedules]
    lines += await format_active_pauses(invocation)
    summary = "\n".join(lines) or "Nothing has run here yet."
    await invocation.reply(
        f"{summary}\n\n{await inventory.refresh_and_format_inventory(invocation)}"
    )


async def handle_stop(invocation: Invocation) -> None:
    if invocation.request.job is None:
        async with invocation.command_order.lock():
            schedules = await invocation.context.schedules.list_for_subject(
                invocation.subject.number
            )
            jobs, sentences = await cancel_pending_work_and_list_jobs(invocation, schedules)
    else:
        jobs = [
            job for job in await invocation.list_active_jobs() if job.id == invocation.request.job
        ]
        sentences = [format_stopped_jobs(jobs)] if jobs else []
    await stop_jobs(invocation, jobs)
    active_jobs = await invocation.list_active_jobs()
    if newer_jobs := [job for job in active_jobs if invocation.command_order.is_before_job(job)]:
        names = ", ".join(format_code(job.request.command) for job in newer_jobs)
        sentences.append(f"A newer request for {names} takes precedence, so it continues.")
    await invocation.reply(" ".join(sentences) or "Nothing is running here.")


async def handle_resolve_alert(invocation: Invocation) -> None:
    """Dismiss the failed job of the request's case or, with no subject, the alert in its text."""
    context = invocation.context
    job_id = invocation.request.job
    if invocation.request.subject is None or job_id is None:
        await context.alert_sender.resolve(invocation.request.text)
        return
    await context.records.update(
        WriterOverrides,
        invocation.subject.number,
        lambda overrides: overrides.replace(dismissed_job=max(overrides.dismissed_job, job_id)),
    )
    await context.alert_sender.resolve_job_alerts()
    await context.request_case_update(context.writer.scope)


async def handle_retry(invocation: Invocation) -> None:
    if not invocation.request.job and await _resume_paused_schedule(invocation):
        return
    jobs = await invocation.list_recent_jobs()
    if invocation.request.job:
        commands = {job.request.command for job in jobs if job.id == invocation.request.job}
        jobs = [job for job in jobs if job.request.command in commands]
    if not jobs:
        await invocation.reply("Nothing has run here yet, so there is nothing to retry.")
        return
    # Only each command's newest job counts. Jobs that need a retry take precedence.
    latest_jobs = {job.request.command: job for job in reversed(jobs)}.values()
    job = max(
        latest_jobs,
        key=lambda job: (job.outcome is not None and job.outcome.verdict != Verdict.DONE, job.id),
    )
    name = format_code(job.request.command)
    if job.may_be_throttled:
        await invocation.retry_job(job, job.request, resume=True)
    elif job.outcome is None:
        await invocation.record_repeated_request(job)
        await invocation.reply(f"{name} has not ended yet: {format_headline(job)}")
    elif job.outcome.verdict == Verdict.DONE:
        await invocation.reply(
            f"{name} finished: {job.outcome.headline} Give the command again for another run."
        )
    elif (
        job.request.command in CASE_WORK_COMMANDS
        and invocation.request.number
        and await find_decline(invocation, invocation.request.number)
    ):
        await invocation.reply(
            f"This case is declined, so {name} was not retried. Say `/janitor admit` first."
        )
    else:
        # The retry keeps the original text, but uses a pull request's current head.
        has_head_changed = (
            job.request.subject is not None
            and job.request.subject.head_sha != invocation.subject.head_sha
        )
        request = (
            job.request.replace(subject=invocation.subject) if has_head_changed else job.request
        )
        await invocation.retry_job(
            job, request, resume=job.outcome.verdict.is_resumable and not has_head_changed
        )


async def _resume_paused_schedule(invocation: Invocation) -> bool:
    """Resume the first paused schedule that applies to the subject. Returns whether one did."""
    schedules = invocation.context.schedules
    for schedule in await schedules.list_all():
        is_on_subject = invocation.subject.number in schedule.subject_numbers
        # A schedule that paused in shadow mode has no subject, so any `retry` resumes it.
        if schedule.paused and (is_on_subject or not schedule.subject_numbers):
            await schedules.resume_schedule(schedule)
            title = format_code(schedule.title)
            await invocation.reply(f"Resumed the schedule of {title}, with a run now.")
            return True
        if schedule.is_from_settings and is_on_subject:
            # An older `stop` may still arrive.
            await invocation.command_order.record_command(schedule.command_order_key)
    return False


async def _format_schedule(invocation: Invocation, schedule: Schedule) -> str:
    line = f"- **{schedule.title}**, on the schedule {format_code(schedule.cron)} · "
    if schedule.paused:
        line += f"⏸️ Paused. {schedule.paused}"
    else:
        line += f"🔁 Next run {schedule.get_next_run(datetime.now(UTC)):%Y-%m-%d %H:%M} UTC."
    if last_run := await invocation.context.schedules.get_last_run(schedule):
        line += f"<br>Latest run: {format_headline(last_run)} <sub>{last_run.cost}</sub>"
    return line


def _format_help_row(command: Command) -> str:
    usage = format_synopsis(command).replace("|", r"\|")
    label = f" The label {format_code(command.label.name)} does the same." if command.label else ""
    return f"| {format_code(usage)} | {command.summary}{label} |"
