"""The records through which release jobs get their input and return their result."""

from app.core.errors import SupersededError
from app.core.outcome import Outcome, Verdict
from app.domain.records.release import ActiveRelease, ReleaseJobResult, get_release_record_key
from app.jobs.delivery.github_job import GitHubJob
from bots.release import report


async def load_release(job: GitHubJob) -> ActiveRelease:
    """Return the release that waits for `job`. Raises Superseded if there is none."""
    release = await job.records.get(ActiveRelease, get_release_record_key(shadow=job.writer.shadow))
    if release is None or release.task_name != job.request.text:
        raise SupersededError("That release was cancelled.")
    return release


async def store_result(job: GitHubJob, planned: ReleaseJobResult) -> Outcome:
    await job.records.put(planned, get_release_record_key(shadow=job.writer.shadow))
    return Outcome(verdict=Verdict.DONE, headline=report.format_plan_headline(planned))
