"""Lists the artifacts that jobs create, with each one's size, expiry and retention reason."""

import asyncio
import hashlib
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from sqlmodel import Session

from app.jobs.retention.policy import (
    UNUSED_CACHE_RETENTION,
    WORK_RETENTION,
)
from app.store.queries.retention.artifact_usage import (
    JobRetentionInfo,
    list_active_repository_ids,
    list_owning_jobs,
    measure_transcripts,
)
from app.store.tables.artifacts import ArtifactKind, ArtifactRow
from app.workspace.cache import DirectoryCache

ARTIFACT_DIRECTORIES: dict[ArtifactKind, str] = {
    "work": "work",
    "cache": "cache",
    "mirror": "mirrors",
    "embargo": "security",
}
SHARED_ARTIFACT_KINDS = ("transcript", "embargo")
IN_USE_REASON = "An unfinished job is using it."


class ArtifactUsage(NamedTuple):
    name: str
    size: int  # In bytes.
    changed_at: datetime


async def measure_artifact_disk_usage(
    state_directory: Path, cache: DirectoryCache
) -> dict[ArtifactKind, list[ArtifactUsage]]:
    usages = {
        kind: await _measure_subdirectories(state_directory / name)
        for kind, name in ARTIFACT_DIRECTORIES.items()
        if kind != "cache"
    }
    cache_entries = await asyncio.to_thread(cache.list_entries)
    cache_usages = [
        ArtifactUsage(entry.name, entry.size, datetime.fromtimestamp(entry.last_used_at, UTC))
        for entry in cache_entries
    ]
    return usages | {"cache": cache_usages}


def build_artifact_rows(
    usages: Mapping[ArtifactKind, list[ArtifactUsage]], directory_id: str, db: Session
) -> list[ArtifactRow]:
    """Return the artifacts of the state directory `directory_id`, and those all machines share."""
    transcript_sizes = measure_transcripts(db)
    jobs = list_owning_jobs({usage.name for usage in usages["work"]}, set(transcript_sizes), db)
    jobs_by_id = {job.id: job for job in jobs}
    latest_jobs_by_work = {job.work: job for job in jobs}  # A retry inherits the work id.
    active_repository_ids = list_active_repository_ids(db)

    rows = [
        _build_job_artifact("work", usage, latest_jobs_by_work.get(usage.name))
        for usage in usages["work"]
    ]
    borrower_repository_ids = {row.repository_id for row in rows}
    epoch = datetime.fromtimestamp(0, UTC)  # A transcript whose job was deleted expires at once.
    for job_id, size in transcript_sizes.items():
        rows.append(
            _build_job_artifact(
                "transcript", ArtifactUsage(str(job_id), size, epoch), jobs_by_id.get(job_id)
            )
        )
    rows += [_build_cache_artifact(usage) for usage in usages["cache"]]
    rows += [
        _build_mirror_artifact(usage, active_repository_ids, borrower_repository_ids)
        for usage in usages["mirror"]
    ]
    rows += [_build_finding_artifact(usage, active_repository_ids) for usage in usages["embargo"]]
    for row in rows:
        row.home = "" if row.kind in SHARED_ARTIFACT_KINDS else directory_id
        row.id = hashlib.sha256(f"{row.home}/{row.kind}/{row.name}".encode()).hexdigest()[:16]
    return rows


def _build_job_artifact(
    kind: ArtifactKind, usage: ArtifactUsage, job: JobRetentionInfo | None
) -> ArtifactRow:
    if job is None:
        return _build_row(
            kind, usage, "No job refers to it.", expires_at=usage.changed_at + WORK_RETENTION
        )
    columns = {
        "repository_id": job.repository_id,
        "job_id": job.id,
        "number": job.number,
        "command": job.command,
    }
    usage = usage._replace(changed_at=job.ended_at or job.created_at)
    if job.ended_at is None:
        return _build_row(kind, usage, IN_USE_REASON, in_use=True, **columns)
    if job.released_at is None:
        return _build_row(kind, usage, "Its case is open.", **columns)
    last_to_end = "case" if job.released_at > job.ended_at else "job"
    reason = f"Kept for {WORK_RETENTION.days} days after its {last_to_end} ended."
    return _build_row(kind, usage, reason, expires_at=job.released_at + WORK_RETENTION, **columns)


def _build_cache_artifact(usage: ArtifactUsage) -> ArtifactRow:
    reason = "Caches a checkout, a dependency installation or a test run."
    return _build_row("cache", usage, reason, expires_at=usage.changed_at + UNUSED_CACHE_RETENTION)


def _build_mirror_artifact(
    usage: ArtifactUsage, active_repository_ids: set[int], borrower_repository_ids: set[int | None]
) -> ArtifactRow:
    repository_id = _parse_id(usage.name.removesuffix(".git"))
    if repository_id in active_repository_ids:
        return _build_row("mirror", usage, IN_USE_REASON, in_use=True, repository_id=repository_id)
    if repository_id in borrower_repository_ids:
        reason = "Jobs' repositories use its objects, and are deleted with it."
        return _build_row("mirror", usage, reason, repository_id=repository_id)
    expires_at = usage.changed_at + UNUSED_CACHE_RETENTION
    return _build_row(
        "mirror",
        usage,
        "Saves each job from cloning the repository.",
        expires_at=expires_at,
        repository_id=repository_id,
    )


def _build_finding_artifact(usage: ArtifactUsage, active_repository_ids: set[int]) -> ArtifactRow:
    repository_id = _parse_id(usage.name.partition("-")[0])
    path = f"{ARTIFACT_DIRECTORIES['embargo']}/{usage.name}"
    reason = f"A private security finding: `{path}`. It is never deleted automatically."
    in_use = repository_id in active_repository_ids
    return _build_row("embargo", usage, reason, in_use=in_use, repository_id=repository_id)


def _build_row(
    kind: ArtifactKind, usage: ArtifactUsage, reason: str, **columns: Any
) -> ArtifactRow:
    return ArtifactRow(
        id="",
        kind=kind,
        name=usage.name,
        size=usage.size,
        used_at=usage.changed_at,
        why=reason,
        **columns,
    )


def _parse_id(text: str) -> int | None:
    return int(text) if text.isdecimal() else None


async def _measure_subdirectories(directory: Path) -> list[ArtifactUsage]:
    """Run `du`, which follows no symlink, handles any depth and skips files deleted meanwhile."""
    if not await asyncio.to_thread(directory.is_dir):
        return []
    command = ("du", "-k", "-d", "1", ".")
    process = await asyncio.create_subprocess_exec(
        *command, cwd=directory, stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.DEVNULL
    )
    output, _ = await process.communicate()
    return await asyncio.to_thread(_parse_du_output, directory, output.decode(errors="replace"))


def _parse_du_output(directory: Path, output: str) -> list[ArtifactUsage]:
    usages = []
    for line in output.splitlines():
        kilobytes, _, name = line.partition("\t./")
        if not name or name.startswith("."):
            continue
        with suppress(FileNotFoundError):
            # A fetch updates a mirror's `refs/fetched/*`, but not the directory's own mtime.
            paths = [directory / name, *(directory / name).glob("refs/fetched/*")]
            changed_at = datetime.fromtimestamp(max(path.stat().st_mtime for path in paths), UTC)
            usages.append(ArtifactUsage(name, int(kilobytes) * 1024, changed_at))
    return usages
