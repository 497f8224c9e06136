"""Loads a repository's settings file from GitHub, with one API call while it is unchanged."""

import time
from dataclasses import dataclass
from typing import ClassVar, Self

from app.core.record import Record
from app.github.models import DirectoryEntry
from app.github.reads.repository import RepositoryApi
from app.settings.errors import SettingsError, ValidationIssue
from app.settings.layers import MAX_FILE_BYTES, SettingsFile
from app.settings.sections.repository import SETTINGS_PATHS
from app.store.database import Database
from app.store.queries.records import RecordStore


@dataclass(frozen=True)
class _CachedFile:
    at: float
    entry: DirectoryEntry | None
    file: SettingsFile | None


class SettingsFileSnapshot(Record):
    """The file as it was last read, for the Settings page."""

    KIND: ClassVar[str] = "settings file"

    path: str = ""
    content: str = ""  # Latin-1, because the bytes need not be valid UTF-8.

    @classmethod
    def from_file(cls, file: SettingsFile | None) -> Self:
        return cls(path=file.path, content=file.content.decode("latin-1")) if file else cls()

    @property
    def file(self) -> SettingsFile | None:
        return SettingsFile(self.path, self.content.encode("latin-1")) if self.path else None


class SettingsFileLoader:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._cache: dict[int, _CachedFile] = {}

    async def load_current(self, github: RepositoryApi, as_of: float) -> SettingsFile | None:
        """Return the default branch's file.

        A cached read that started at or after `as_of` is reused, unless another worker has stored a
        different file since.
        """
        records = RecordStore(self._database, github.repository.id)
        cached = self._cache.get(github.repository.id)
        if (
            cached
            and self._database.is_shared
            and await records.get(SettingsFileSnapshot)
            != SettingsFileSnapshot.from_file(cached.file)
        ):
            cached = None
        if cached is None or cached.at < as_of:
            started_at = time.time()
            entry = await _find_settings_entry(github, None)
            file = (
                cached.file
                if cached and cached.entry == entry
                else await _fetch_settings_file(github, entry)
            )
            if cached is None or cached.file != file:
                await records.put(SettingsFileSnapshot.from_file(file))
            cached = _CachedFile(started_at, entry, file)
            self._cache[github.repository.id] = cached
        return cached.file

    async def load_proposed(
        self, github: RepositoryApi, number: int, head: str
    ) -> SettingsFile | None:
        """Return the file that pull request `number` changes, if any, for validation only."""
        entry = await _find_settings_entry(github, head)
        cached = self._cache.get(github.repository.id)
        if (
            entry is None
            or (cached and cached.entry == entry)
            or entry.path not in await github.list_changed_paths(number)
        ):
            return None
        return await _fetch_settings_file(github, entry)


async def _find_settings_entry(github: RepositoryApi, ref: str | None) -> DirectoryEntry | None:
    entries = [
        entry
        for entry in await github.list_directory(".github", ref)
        if entry.path.lower() in SETTINGS_PATHS
    ]
    if len(entries) > 1:
        issue = ValidationIssue(
            (), f"conflicts with a second settings file, {entries[1].path}. Keep one of them."
        )
        raise SettingsError(entries[0].path, [issue.to_problem(None)])
    if entries and entries[0].size > MAX_FILE_BYTES:
        issue = ValidationIssue((), f"is over {MAX_FILE_BYTES:,} bytes.")
        raise SettingsError(entries[0].path, [issue.to_problem(None)])
    return entries[0] if entries else None


async def _fetch_settings_file(
    github: RepositoryApi, entry: DirectoryEntry | None
) -> SettingsFile | None:
    return SettingsFile(entry.path, await github.fetch_blob(entry.sha)) if entry else None
