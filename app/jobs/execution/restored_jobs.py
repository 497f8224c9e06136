"""Detects a job that is unfinished only in a database that was restored from an older backup."""

from datetime import datetime

from app.core.outcome import Outcome, Verdict
from app.github.models import Pull
from app.github.writes.base import WriteContext
from app.github.writes.outbox import OutboxWriter
from app.jobs.delivery.push import PULL_WRITE
from app.jobs.execution.status_reporters import StatusReporter
from app.store.tables.jobs import JobRow

# The verdict is STOPPED, because a case would repeat a job that failed or was superseded.
ALREADY_REPORTED_OUTCOME = Outcome(
    verdict=Verdict.STOPPED,
    headline="It had ended before Janitor's database was restored. GitHub shows its result.",
    costs_attempt=False,
)


async def find_lost_outcome(
    job: JobRow, writer: OutboxWriter, reporter: StatusReporter | None
) -> Outcome | None:
    """Return an outcome if GitHub shows a result of `job` that the database has no record of."""
    if not writer.may_lack_records:
        return None
    if reporter and await reporter.has_final_report(job):
        return ALREADY_REPORTED_OUTCOME
    work_writer = writer.with_scope(job.work)
    if await work_writer.is_recorded(PULL_WRITE):
        return None
    number = await _find_marked_pull(work_writer.create_lookup_context(PULL_WRITE))
    if number is None:
        return None
    return Outcome(
        verdict=Verdict.STOPPED,
        headline=f"It had opened #{number} before Janitor's database was restored.",
        costs_attempt=False,
    )


async def _find_marked_pull(context: WriteContext) -> int | None:
    """Search all recent pull requests, because the branch's name may be lost too."""
    github = context.github
    path = github.get_api_path("/pulls?state=all&sort=created&direction=desc&per_page=100")
    async for item in github.read_client.getiter(path):
        if datetime.fromisoformat(item["created_at"]) < context.not_before:
            break
        if result := context.find_marked_post([Pull.model_validate(item)]):
            return result.number
    return None
