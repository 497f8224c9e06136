"""The summary of a job that lists show."""

from datetime import datetime

from app.core.model import Model
from app.core.outcome import Verdict
from app.store.tables.jobs import JobRow, JobState
from app.web.views.view import ViewContext


class JobSummary(Model):
    id: int
    repository: str
    number: int | None
    title: str  # The title of the job's issue or pull request.
    command: str
    bot: str
    bot_title: str
    state: JobState
    verdict: Verdict | None
    headline: str  # The outcome, the current stage, or the reason for waiting.
    tokens: int
    created_at: datetime


def summarize_job(context: ViewContext, job: JobRow) -> JobSummary:
    request = job.request
    bot = context.get_bot_key(request.command)
    return JobSummary(
        id=job.id,
        repository=context.get_repository_name(job.repository_id),
        number=request.number,
        title=request.subject.title if request.subject else "",
        command=request.command,
        bot=bot,
        bot_title=context.get_bot_title(bot),
        state=job.state,
        verdict=job.outcome.verdict if job.outcome else None,
        headline=job.outcome.headline if job.outcome else job.progress.current,
        tokens=job.cost.usage.tokens,
        created_at=job.created_at,
    )
