"""Raises and resolves the alerts for jobs that are on hold or have failed."""

from app.core.bot import Command
from app.core.outcome import Outcome, Verdict
from app.domain.commands import CASE_WORK_COMMANDS
from app.jobs.alerts.alerts import AlertSender
from app.jobs.queue.schedules import SCHEDULE_OPTION
from app.store.tables.deferred import FAILED_ALERT_PREFIX, HELD_ALERT_PREFIX
from app.store.tables.jobs import JobRow


async def sync_job_alerts(
    sender: AlertSender, job: JobRow, command: Command, outcome: Outcome, next_step: str
) -> None:
    """Alert for the ended `job`, or resolve the alert of an earlier run that failed."""
    details = f"{outcome.headline} {next_step}"
    if outcome.verdict == Verdict.HELD:
        await sender(f"{HELD_ALERT_PREFIX}/{job.id}", f"`{command.name}` is on hold. {details}")
    elif not _has_own_failure_alert(job, command):
        return
    elif outcome.verdict != Verdict.FAILED:
        await sender.resolve(_get_failure_key_prefix(job))
    elif not await sender.has_open_alert():  # A persistent failure alerts once.
        key = f"{_get_failure_key_prefix(job)}/{job.id}"
        await sender(key, f"`{command.name}` failed. {details}")


async def resolve_retried_job_alerts(sender: AlertSender, job: JobRow) -> None:
    await sender.resolve(f"{HELD_ALERT_PREFIX}/{job.id}")
    await sender.resolve(_get_failure_key_prefix(job))


def _has_own_failure_alert(job: JobRow, command: Command) -> bool:
    """A case alerts for its jobs, and a bot for its hidden steps, since both may retry them."""
    if job.request.subject and command.name in CASE_WORK_COMMANDS:
        return False
    return not command.hidden or SCHEDULE_OPTION in job.request.options


def _get_failure_key_prefix(job: JobRow) -> str:
    return f"{FAILED_ALERT_PREFIX}/{job.request.command}/{job.request.number or 0}"
