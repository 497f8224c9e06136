"""Stops the work on a subject, for `stop` and `decline`. Work from a newer command continues."""

from app.domain.commands import MERGE_GATE_COMMAND
from app.domain.records.pulls.merge import MergeState
from app.jobs.execution.invocation import Invocation
from app.jobs.queue.command_order import StopCommand
from app.jobs.queue.schedules import Schedule
from app.store.tables.jobs import JobRow
from app.text.markdown import format_code
from bots.shared.release_control import stop_release


async def cancel_pending_work_and_list_jobs(
    invocation: Invocation, schedules: list[Schedule]
) -> tuple[list[JobRow], list[str]]:
    """Cancel `schedules` and the subject's pending merge and release. Call it under the order lock.

    Returns the jobs to stop, and a sentence for each thing that was cancelled.
    """
    # Before listing jobs, so a job that starts meanwhile sees it.
    await invocation.command_order.record_stop()
    jobs = await list_earlier_jobs(invocation)
    sentences = [format_stopped_jobs(jobs)] if jobs else []
    for schedule in schedules:
        if await invocation.command_order.record_command(schedule.command_order_key) is None:
            sentences.append(await _cancel_schedule(invocation, schedule))
            jobs += await invocation.context.schedules.list_active_jobs(schedule)
    if await _withdraw_merge(invocation):
        sentences.append("Withdrew `merge`.")
    if await stop_release(invocation):
        sentences.append("Cancelled the release.")
    return jobs, sentences


async def list_earlier_jobs(invocation: Invocation, number: int | None = None) -> list[JobRow]:
    """List the active jobs requested before it, on its subject or on `number`."""
    return [
        job
        for job in await invocation.list_active_jobs(number)
        if not invocation.command_order.is_before_job(job)
    ]


async def stop_jobs(invocation: Invocation, jobs: list[JobRow]) -> None:
    await invocation.stop_jobs(jobs, StopCommand.from_request(invocation.request).outcome)


def format_stopped_jobs(jobs: list[JobRow]) -> str:
    return f"Stopped {', '.join(format_code(job.request.command) for job in jobs)}."


async def _cancel_schedule(invocation: Invocation, schedule: Schedule) -> str:
    title = format_code(schedule.title)
    if schedule.is_from_settings:  # The next push would recreate an ended schedule.
        await invocation.context.schedules.pause_schedule(
            schedule.name, StopCommand.from_request(invocation.request).outcome.headline
        )
        return f"Paused the schedule of {title}. To end it, remove it from the settings."
    await invocation.context.schedules.delete_schedule(schedule.name)
    return f"Ended the schedule of {title}."


async def _withdraw_merge(invocation: Invocation) -> bool:
    merge_state = await invocation.context.records.get(MergeState, invocation.subject.number)
    if merge_state is None or merge_state.command is None:
        return False
    if merge_state.command.request.stamp.is_after(invocation.request.stamp):
        return False
    await invocation.context.enqueue_command(
        f"{invocation.context.writer.scope}/withdrawn",
        MERGE_GATE_COMMAND,
        invocation.subject,
        user_initiated=False,
    )
    return True
