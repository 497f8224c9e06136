"""The job that reads the commit to be released: its version files, message and workflows."""

from app.core.errors import JanitorError
from app.core.outcome import Outcome
from app.domain.records.release import ReleaseInspection, ReleaseJobResult
from app.git.command import GitCommandError
from app.git.repository import GitRepository
from app.jobs.delivery.github_job import GitHubJob
from app.release.unreleased_commits import verify_tagged_version
from app.text.skip_markers import find_skip_marker
from bots.release.step_records import load_release, store_result
from bots.release.workflows import WORKFLOW_PATH, predict_workflows

MAX_WORKFLOW_BYTES = 512 * 1024


async def inspect_commit(job: GitHubJob) -> Outcome:
    release = await load_release(job)
    await job.fetch_refs(release.commit)
    previous_commit = (await job.list_remote_tags()).get(release.previous)
    if previous_commit and not await job.git.has_commit(previous_commit):
        await job.fetch_refs(previous_commit)
    try:
        await verify_tagged_version(
            job.git.run,
            release.commit,
            release.tag,
            previous=release.previous,
            previous_commit=previous_commit,
        )
    except GitCommandError:
        raise
    except JanitorError as error:
        version_error = error.cause
    else:
        version_error = ""
    workflow_files = await _read_workflow_files(job.git, release.commit)
    inspection = ReleaseInspection(
        tag=release.tag,
        commit=release.commit,
        version_error=version_error,
        skip_marker=await read_skip_marker(job.git, release.commit),
        workflows=predict_workflows(
            workflow_files, release.tag, is_prerelease=release.is_prerelease
        ),
    )
    return await store_result(
        job, ReleaseJobResult(release=release.replace(inspection=inspection), result="inspected")
    )


async def read_skip_marker(git: GitRepository, sha: str) -> str | None:
    [commit] = await git.log(None, sha, limit=1)
    return find_skip_marker(commit.message)


async def _read_workflow_files(git: GitRepository, sha: str) -> dict[str, str]:
    files = {}
    for path in filter(WORKFLOW_PATH.fullmatch, await git.list_files(sha)):
        content = await git.read_file(sha, path)
        if content and len(content) <= MAX_WORKFLOW_BYTES:
            files[path] = content.decode(errors="replace")
    return files
