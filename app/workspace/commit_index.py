"""Caches the file lists and file contents of a job's commits, which are immutable."""

import asyncio
import hashlib
import json
from collections.abc import Collection, Mapping

from app.core.paths import decode_path
from app.git.linked_tree import read_blobs
from app.git.objects import EXECUTABLE_MODE, FILE_MODE, TreeEntry
from app.git.repository import GitRepository
from app.workspace.detection.discovery import select_files_to_read
from app.workspace.detection.files import ProjectFiles

MAX_TEXT_BYTES = 1 << 20


class CommitIndex:
    def __init__(self, git: GitRepository, project_directories: Collection[str] = ()) -> None:
        self._git = git
        self._project_directories = project_directories  # From the setting `projects`.
        self._projects: dict[str, ProjectFiles] = {}
        self._files: dict[str, Mapping[str, TreeEntry]] = {}
        self._texts: dict[str, str] = {}

    async def list_files(self, commit: str) -> Mapping[str, TreeEntry]:
        if commit not in self._files:
            entries = await self._git.list_entries(commit)
            self._files[commit] = {decode_path(path): entry for path, entry in entries.items()}
        return self._files[commit]

    async def read_text(self, commit: str, path: str) -> str:
        """Return the text of `path`, or "" unless it is a regular file within MAX_TEXT_BYTES."""
        return (await self.read_texts(commit, [path]))[path]

    async def read_texts(
        self, commit: str, paths: Collection[str], max_bytes: int = MAX_TEXT_BYTES
    ) -> dict[str, str]:
        """Like `read_text` for each of `paths`, with one git process."""
        files = await self.list_files(commit)
        entries = {path: files[path] for path in paths if _is_readable(files.get(path), max_bytes)}
        unread = [entry for entry in entries.values() if entry.sha not in self._texts]
        for entry, content in zip(unread, await read_blobs(self._git, unread), strict=True):
            self._texts[entry.sha] = content.decode("utf-8-sig", errors="replace")
        return {path: self._texts[entries[path].sha] if path in entries else "" for path in paths}

    async def load_project(self, commit: str) -> ProjectFiles:
        if commit not in self._projects:
            files = await self.list_files(commit)
            paths = await asyncio.to_thread(select_files_to_read, files, self._project_directories)
            self._projects[commit] = ProjectFiles(files, await self.read_texts(commit, paths))
        return self._projects[commit]


def _is_readable(entry: TreeEntry | None, max_bytes: int) -> bool:
    return bool(entry and entry.mode in (FILE_MODE, EXECUTABLE_MODE) and entry.size <= max_bytes)


def compute_digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]
