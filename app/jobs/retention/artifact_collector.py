"""Deletes the artifacts that jobs create, when they expire or exceed `disk_cap_gb`."""

import asyncio
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path

import structlog
from sqlmodel import Session

from app.core.clock import now
from app.core.errors import JanitorError
from app.jobs.retention.artifact_scanner import (
    ARTIFACT_DIRECTORIES,
    ArtifactUsage,
    build_artifact_rows,
    measure_artifact_disk_usage,
)
from app.settings.layers import SettingsResolver
from app.settings.state_directory import get_or_create_directory_id
from app.store.database import Database
from app.store.queries.retention import artifacts as artifact_queries
from app.store.queries.workers import list_live_workers
from app.store.reader import DatabaseReader
from app.store.tables.artifacts import ArtifactKind, ArtifactRow
from app.system.untrusted_directory import remove_tree
from app.workspace.cache import DirectoryCache

GIGABYTE = 10**9
MAX_COLLECTION_INTERVAL_SECONDS = 3600  # A job that starts or ends triggers a collection sooner.
ACTIVITY_POLL_SECONDS = 2
COOLDOWN_FACTOR = 20  # The collector sleeps this many times as long as the last collection took.
DISCARDED_PREFIX = ".discarded-"
WRITE_BATCH_SIZE = 200  # Rows per transaction. A delivery may have to wait for one transaction.

log = structlog.get_logger()


class ArtifactInUseError(JanitorError):
    def __init__(self) -> None:
        super().__init__("An unfinished job is using that.", "Stop the job, or wait until it ends.")


class ArtifactCollector:
    def __init__(
        self,
        state_directory: Path,
        database: Database,
        reader: DatabaseReader,
        settings: SettingsResolver,
        cache: DirectoryCache,
    ) -> None:
        """`reader` must not be the dashboard's, because measuring transcripts is slow."""
        self._state_directory = state_directory
        self._directory_id = get_or_create_directory_id(state_directory)
        self._database = database
        self._reader = reader
        self._settings = settings
        self._cache = cache
        self._lock = asyncio.Lock()

    async def run_forever(self) -> None:
        while True:
            fingerprint = await self._read_fingerprint()
            started_at = time.monotonic()
            try:
                await self.collect_garbage(now())
            except OSError as error:
                log.warning("artifact cleanup failed", cause=str(error))
            cooldown_seconds = (time.monotonic() - started_at) * COOLDOWN_FACTOR
            await asyncio.sleep(min(cooldown_seconds, MAX_COLLECTION_INTERVAL_SECONDS))
            while time.monotonic() < started_at + MAX_COLLECTION_INTERVAL_SECONDS:
                if await self._read_fingerprint() != fingerprint:
                    break
                await asyncio.sleep(ACTIVITY_POLL_SECONDS)

    async def _read_fingerprint(self) -> object:
        """Return a value that changes with job activity and with `disk_cap_gb`."""
        activity = await self._reader.run(artifact_queries.get_activity_fingerprint)
        return activity, self._settings.service.disk_cap_gb

    async def collect_garbage(self, timestamp: datetime) -> None:
        """Delete what has expired at `timestamp`, then evict until the total is under the cap."""
        async with self._lock:
            artifacts = await self._scan_artifacts()
            excess_bytes = (
                sum(row.size for row in artifacts) - self._settings.service.disk_cap_gb * GIGABYTE
            )
            removed_ids: set[str] = set()
            for row in sorted(artifacts, key=partial(_get_eviction_key, timestamp)):
                if row.kind == "embargo" or row.in_use or row.id in removed_ids:
                    continue
                if not _is_expired(row, timestamp) and excess_bytes <= 0:
                    continue
                with suppress(ArtifactInUseError):
                    for removed_row in await self._remove_local_artifact(row):
                        excess_bytes -= removed_row.size
                        removed_ids.add(removed_row.id)
            await asyncio.to_thread(self._delete_discarded_directories)

    async def remove_artifact(self, artifact_id: str) -> Sequence[ArtifactRow]:
        """Return the removed artifact, if any, and its dependents. Raises ArtifactInUseError."""
        async with self._lock:
            row = await self._database.run(partial(artifact_queries.find_artifact, artifact_id))
            if row and row.home not in ("", self._directory_id):
                return await self._database.run(partial(_request_remote_removal, row))
            removed_rows = await self._remove_local_artifact(row) if row else []
            await asyncio.to_thread(self._delete_discarded_directories)
            return removed_rows

    async def _scan_artifacts(self) -> list[ArtifactRow]:
        """Measure the artifacts, update their table, and return them."""
        usages = await measure_artifact_disk_usage(self._state_directory, self._cache)
        artifacts, changed_rows, deleted_ids = await self._reader.run(
            partial(self._compare_with_table, usages)
        )
        for start in range(0, max(len(changed_rows), len(deleted_ids)), WRITE_BATCH_SIZE):
            batch = slice(start, start + WRITE_BATCH_SIZE)
            await self._database.run(
                partial(artifact_queries.replace_artifacts, changed_rows[batch], deleted_ids[batch])
            )
        return artifacts

    def _compare_with_table(
        self, usages: dict[ArtifactKind, list[ArtifactUsage]], db: Session
    ) -> tuple[list[ArtifactRow], list[ArtifactRow], list[str]]:
        """Return all artifacts, those that differ from their rows, and the ids of obsolete rows."""
        # Only other live machines keep their rows. Those of a machine that has left are obsolete.
        other_directory_ids = {worker.home for worker in list_live_workers(db)} - {
            self._directory_id
        }
        stored = {
            row.id: row.model_dump()
            for row in artifact_queries.list_artifacts_outside(other_directory_ids, db)
        }
        artifacts = build_artifact_rows(usages, self._directory_id, db)
        changed_rows = []
        for row in artifacts:
            stored_row = stored.pop(row.id, {})
            row.unwanted = not row.in_use and stored_row.get("unwanted", False)
            if stored_row != row.model_dump():
                changed_rows.append(row)
        return artifacts, changed_rows, list(stored)

    async def _remove_local_artifact(self, row: ArtifactRow) -> Sequence[ArtifactRow]:
        if row.kind == "cache" and not await asyncio.to_thread(self._cache.remove, row.name):
            raise ArtifactInUseError
        removed_rows = await self._database.run(partial(self._discard_artifact, row))
        for removed in removed_rows:
            log.info(
                "artifact removed",
                kind=removed.kind,
                name=removed.name,
                size=removed.size,
            )
        return removed_rows

    def _discard_artifact(self, row: ArtifactRow, db: Session) -> Sequence[ArtifactRow]:
        """Transactions are serialized, so no job can start between the check and the rename."""
        if artifact_queries.is_used_by_active_job(row, db):
            raise ArtifactInUseError
        artifacts = [row]
        if row.kind == "mirror" and row.repository_id:
            artifacts += artifact_queries.list_dependent_work_artifacts(row, db)
        for artifact in artifacts:
            artifact_queries.delete_artifact(artifact.id, db)
            if artifact.kind == "transcript":
                artifact_queries.delete_transcript(int(artifact.name), db)
            elif artifact.kind != "cache":
                path = self._state_directory / ARTIFACT_DIRECTORIES[artifact.kind] / artifact.name
                with suppress(FileNotFoundError):
                    path.rename(path.with_name(DISCARDED_PREFIX + secrets.token_hex(8)))
            if artifact.kind == "work":
                artifact_queries.discard_resume_state(artifact.name, db)
        if row.kind == "mirror":  # Work that was created since the last scan has no row yet.
            for work_id in artifact_queries.list_checkpointed_work_ids(row.repository_id, db):
                artifact_queries.discard_resume_state(work_id, db)
        return artifacts

    def _delete_discarded_directories(self) -> None:
        for name in ARTIFACT_DIRECTORIES.values():
            for path in (self._state_directory / name).glob(f"{DISCARDED_PREFIX}*"):
                remove_tree(path)


def _request_remote_removal(row: ArtifactRow, db: Session) -> Sequence[ArtifactRow]:
    """Mark `row`, so that the machine which stores it deletes it."""
    if row.in_use or artifact_queries.is_used_by_active_job(row, db):
        raise ArtifactInUseError
    artifact_queries.mark_for_removal(row.id, db)
    return [row]


def _is_expired(row: ArtifactRow, timestamp: datetime) -> bool:
    return row.unwanted or (row.expires_at is not None and row.expires_at <= timestamp)


def _get_eviction_key(timestamp: datetime, row: ArtifactRow) -> tuple[bool, bool, bool, datetime]:
    """Sort by expired, expiring, kept for an open case, and borrowed mirror; then oldest first."""
    has_no_expiry = row.expires_at is None
    return (
        not _is_expired(row, timestamp),
        has_no_expiry,
        has_no_expiry and row.kind == "mirror",
        row.used_at,
    )
