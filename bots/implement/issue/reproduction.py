"""Starts an implementation from the failing test that `reproduce` stored for its issue."""

from app.core.model import Model
from app.core.paths import encode_path
from app.core.record import format_record_key
from app.domain.records.reproduction import IssueReproduction
from app.jobs.delivery.github_job import GitHubJob


class StartingTest(Model):
    patch: str
    breaking_commit: str | None
    is_applied: bool  # False if the branch has changed the test's files since.


async def apply_stored_test(job: GitHubJob) -> StartingTest | None:
    """Add the issue's stored test to `job.head`, unless that would overwrite newer changes."""
    assert job.request.number
    key = format_record_key(job.request.number, shadow=job.writer.shadow)
    reproduction = await job.records.get(IssueReproduction, key)
    if reproduction is None:
        return None
    entries = await job.git.list_entries(job.head)
    is_applicable = True
    for file in reproduction.files:
        entry = entries.get(encode_path(file.path))
        current_blob = entry.sha if entry else None
        if current_blob != file.replaced_blob or job.settings.is_protected(file.path):
            is_applicable = False
    if is_applicable:
        contents = {file.path: file.content.encode() for file in reproduction.files}
        job.head = await job.git.commit_files(job.head, contents)
    return StartingTest(
        patch=reproduction.patch,
        breaking_commit=reproduction.breaking_commit,
        is_applied=is_applicable,
    )
