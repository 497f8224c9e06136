"""Decides whether a scan starts, and applies issue events to the issue cache."""

from datetime import UTC, datetime

from app.core.record import format_record_key
from app.jobs.execution.invocation import Invocation
from bots.scan.history import ScanHistory
from bots.shared.scan_settings import get_effective_scan_settings


async def handle_scan_request(invocation: Invocation) -> None:
    """Start a scan. An automatic one needs `auto`, an elapsed interval and a new head."""
    context = invocation.context
    request = invocation.request
    if request.is_user_initiated:
        await invocation.enqueue_job()
        return
    bot = context.registry.get_bot_for_command(request.command)
    config = get_effective_scan_settings(context.settings, bot.key)
    branch = invocation.target_branch
    if not config.auto or request.branch not in (None, branch):
        return

    key = format_record_key(request.command, shadow=context.writer.shadow)
    now = datetime.now(UTC)
    history = await context.records.get(ScanHistory, key) or ScanHistory()
    next_scan_at = history.get_next_scan_time(config.interval)
    if next_scan_at and next_scan_at > now:
        await _schedule_request(invocation, next_scan_at, now)
        return
    head = await context.github.fetch_branch_head(branch)
    if head in (None, history.attempted_head, history.commit):
        return
    if any(job.request.command == request.command for job in await invocation.list_active_jobs()):
        await _schedule_request(invocation, now + config.interval, now)
        return
    await invocation.start_job(request)
    await context.records.update(
        ScanHistory, key, lambda current: current.replace(at=now, attempted_head=head)
    )


async def update_issue_cache(invocation: Invocation) -> None:
    await invocation.context.issues.handle_event(invocation.request)


async def _schedule_request(invocation: Invocation, due_at: datetime, now: datetime) -> None:
    """The key depends on `due_at`, so all pushes during one interval share a timer."""
    command = invocation.request.command
    await invocation.context.enqueue_command(
        f"{command}/{due_at.isoformat()}", command, None, delay=due_at - now
    )
