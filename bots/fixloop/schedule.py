"""The scheduled loop: each run adds one round to the same pull request, until it is paused."""

from collections.abc import Sequence
from datetime import datetime
from typing import ClassVar

from app.core.errors import JanitorError
from app.core.outcome import Outcome, Verdict
from app.core.record import Record
from app.github.writes.issues import CreateIssue
from app.github.writes.outbox import OutboxWriter
from app.github.writes.posts import CreateComment
from app.jobs.delivery.github_job import GitHubJob
from app.jobs.execution.invocation import Invocation
from app.jobs.queue.schedules import RepositorySchedules, Schedule
from app.settings.errors import SettingsError
from app.store.queries.records import RecordStore
from app.text.formatting import format_count
from app.text.markdown import join_paragraphs
from bots.fixloop import ROUND_COMMAND, report
from bots.fixloop.delivery import deliver_fixes
from bots.fixloop.github_commands import get_run_history, load_parameters
from bots.fixloop.history import FixloopRun, HistoryEntry, LoopResult, RoundResult, StopReason
from bots.fixloop.loop import FixLoop
from bots.fixloop.parameters import RunParameters
from bots.fixloop.private_findings import PRIVATE_FINDING_NOTE
from bots.fixloop.settings import CommentOptions

MAX_CLEAN_RUNS = 2
MAX_FAILED_RUNS = 2
CRON_TEMPLATES = {  # Formatted with the time of the command.
    "hourly": "{0.minute} * * * *",
    "daily": "{0.minute} {0.hour} * * *",
    "weekly": "{0.minute} {0.hour} * * {0:%w}",
}


class ScheduleProgress(Record):
    KIND: ClassVar[str] = "fixloop series"

    since: datetime  # A copy of `Schedule.since`. The counts are reset when that changes.
    rounds: int = 0
    clean: int = 0  # The number of consecutive clean runs.
    pull: int | None = None

    def with_round(self, loop_result: LoopResult, pull_number: int | None) -> ScheduleProgress:
        clean_count = self.clean + 1 if loop_result.stop_reason == StopReason.CLEAN else 0
        return ScheduleProgress(
            since=self.since, rounds=self.rounds + 1, clean=clean_count, pull=pull_number
        )


async def handle_command(invocation: Invocation) -> None:
    """Queue a plain `fixloop`, or create a schedule if it has `--every`."""
    cadence = CommentOptions.model_validate(invocation.request.options).every
    if cadence is None:
        await invocation.enqueue_job()
    elif invocation.subject.kind == "pull":
        raise JanitorError(
            "`--every` works on the target branch, not on a pull request.",
            "Ask for it on an issue.",
        )
    elif not await invocation.reject_if_stopped():
        cron = CRON_TEMPLATES[cadence].format(invocation.request.at)
        await invocation.context.schedules.create_and_run_schedule(ROUND_COMMAND, cron)
        await invocation.reply(
            f"**fixloop** · 🔁 One round now, and then {cadence}. "
            "The fixes go onto one pull request.\n\n"
            "I will say here when it pauses: at the cap, when it is blocked, "
            f"or after {MAX_CLEAN_RUNS} clean runs. "
            "`/janitor status` shows it, and `/janitor stop` ends it."
        )


async def handle_tick(invocation: Invocation) -> None:
    """Queue a round, or pause the schedule after MAX_FAILED_RUNS.

    Scheduled runs post no comment, so repeated failures would otherwise spend tokens unnoticed.
    """
    schedule = await invocation.context.schedules.get_current()
    if schedule is None or schedule.paused:
        return
    jobs = [
        job
        for job in await invocation.list_recent_jobs()
        if schedule.is_source_of(job.request) and job.request.at >= schedule.since
    ]
    failures = [
        job.outcome
        for job in jobs[:MAX_FAILED_RUNS]
        if job.outcome and job.outcome.verdict.is_resumable
    ]
    if len(failures) < MAX_FAILED_RUNS:
        await invocation.enqueue_job()
        return
    progress = await _load_progress(invocation.context.records, schedule)
    reason = f"Its last {MAX_FAILED_RUNS} runs did not finish."
    details = f"{failures[0].headline} {failures[0].next_step}"
    await _pause_schedule(
        invocation.context.schedules, invocation.context.writer, progress, reason, details
    )


async def run_round(job: GitHubJob) -> Outcome:
    schedules = job.context.schedules
    schedule = await schedules.get_current()
    if schedule is None or schedule.paused:
        headline = "The schedule was stopped before this run began."
        return Outcome(verdict=Verdict.STOPPED, headline=headline)
    history = get_run_history(job)
    progress = await job.run_checkpointed(
        "series", ScheduleProgress, lambda: _load_progress(job.records, schedule)
    )
    start = await job.begin_on_own_pull(progress.pull)
    try:
        parameters = await load_parameters(job, history)
    except SettingsError as error:
        await _pause_schedule(
            schedules, job.writer, progress, "A configuration file is not valid.", error.cause
        )
        raise

    round_number = progress.rounds + 1
    loop = FixLoop(job, parameters, history.save_run, job.context.private_findings)
    loop_result = await loop.run_rounds(range(round_number, round_number + 1))
    earlier_fixes = _select_pushed_fixes(await history.list_runs(), start.pull, parameters.run.id)
    delivered, run = await deliver_fixes(job, parameters, loop_result, earlier_fixes)
    await history.save_run(run)

    pull_number = delivered.number if delivered and delivered.number else start.pull
    progress = progress.with_round(loop_result, pull_number)
    await job.records.put(progress, schedule.name)
    if progress.pull:
        await schedules.add_subject(schedule.name, progress.pull)
    if reason := _find_pause_reason(parameters, loop_result, progress):
        details = _format_pause_details(job, await history.list_runs(), progress)
        await _pause_schedule(schedules, job.writer, progress, reason, details)
    return report.create_round_outcome(loop_result, delivered)


def _select_pushed_fixes(
    runs: Sequence[FixloopRun], pull_number: int | None, current_run_id: str
) -> list[HistoryEntry]:
    """Return the fixes that other runs delivered to the pull request `pull_number`."""
    if not pull_number:
        return []
    entries = [entry for run in runs if run.id != current_run_id for entry in run.entries]
    return [entry for entry in entries if entry.is_deliverable and entry.pull == pull_number]


async def _load_progress(records: RecordStore, schedule: Schedule) -> ScheduleProgress:
    progress = await records.get(ScheduleProgress, schedule.name)
    if progress and progress.since == schedule.since:
        return progress
    return ScheduleProgress(since=schedule.since, pull=progress.pull if progress else None)


def _find_pause_reason(
    parameters: RunParameters, loop_result: LoopResult, progress: ScheduleProgress
) -> str | None:
    if any(entry.result == RoundResult.BLOCKED for entry in loop_result.entries):
        return "BLOCKED: it needs a person."
    if progress.clean >= MAX_CLEAN_RUNS:
        return f"The last {MAX_CLEAN_RUNS} runs found nothing new."
    if progress.rounds >= parameters.max_rounds:
        return f"It reached its cap of {format_count(parameters.max_rounds, 'round')}."
    return None


def _format_pause_details(
    job: GitHubJob, runs: Sequence[FixloopRun], progress: ScheduleProgress
) -> str:
    entries = [entry for run in runs if run.at >= progress.since for entry in run.entries]
    has_private_entry = any(entry.disclosure_key for entry in entries)
    return join_paragraphs(
        f"The fixes are in #{progress.pull}." if progress.pull else "",
        PRIVATE_FINDING_NOTE if has_private_entry else "",
        report.format_unfixed_entries(job, entries),
    )


async def _pause_schedule(
    schedules: RepositorySchedules,
    writer: OutboxWriter,
    progress: ScheduleProgress,
    reason: str,
    details: str,
) -> None:
    """Pause the schedule, and post `reason` once.

    The notice goes where the schedule was requested, else to its pull request, else to a new issue.
    """
    schedule = await schedules.get_current()
    if schedule is None:
        return
    body = (
        f"**fixloop** · ⏸️ The schedule is paused. {reason} "
        f"`/janitor retry` here resumes it.\n\n{details}"
    ).strip()
    writer = writer.with_scope(f"schedule {schedule.name} {schedule.since.isoformat()}")
    number = progress.pull if schedule.is_from_settings else schedule.subject_numbers[0]
    if number:
        await writer.send("paused", CreateComment(number=number, body=body))
    else:
        write = CreateIssue(title="The scheduled fix loop is paused", body=body)
        issue = await writer.send("paused", write)
        if issue.number:
            await schedules.add_subject(schedule.name, issue.number)
    await schedules.pause_schedule(schedule.name, reason)
