"""Stores a job's git objects in the database, so that the job can resume on another machine.

Git never modifies an object file, so the files themselves are stored. For a commit that the job
fetched, only the SHA is stored.
"""

import asyncio
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Self

from app.git.command import GitRunner
from app.store.queries.checkpoints import CheckpointQueries
from app.store.tables.jobs import GitObjectRow

# Loose objects and packs, but not the temporary files that git is still writing.
_OBJECT_FILE_PATTERN = re.compile(r"[0-9a-f]{2}/[0-9a-f]{38}|pack/pack-[0-9a-f]{40}\.(pack|idx)")


class GitObjectStore:
    def __init__(self, git: GitRunner, work_id: str, stored_names: Iterable[str]) -> None:
        self._git = git
        self._objects_directory = git.directory / "objects"
        # Heads that need no object from the mirror beyond those of `fetched_commits`.
        self._self_contained_heads: set[str] = set()
        self._work_id = work_id
        self._stored_names = set(stored_names)
        # The mirror must have these commits before the job resumes.
        self.fetched_commits = {name for name in self._stored_names if "/" not in name}

    @classmethod
    async def restore(cls, queries: CheckpointQueries, git: GitRunner) -> Self:
        """Write the stored object files that this machine lacks into the job's repository."""
        objects_directory = git.directory / "objects"
        stored_names = await queries.list_object_names()
        stored_files = set(filter(_OBJECT_FILE_PATTERN.fullmatch, stored_names))
        if missing_files := stored_files - _list_object_files(objects_directory):
            rows = [row for row in await queries.list_object_files() if row.name in missing_files]
            await asyncio.to_thread(_write_object_files, objects_directory, rows)
        return cls(git, queries.work_id, stored_names)

    async def collect_unstored_objects(self, head: str) -> list[GitObjectRow]:
        """Return the rows that are not stored yet. Call `mark_stored` after storing them."""
        if head and self.fetched_commits and head not in self._get_available_commits():
            await self._copy_mirror_objects(head)
        new_commits = self.fetched_commits - self._stored_names
        rows = [GitObjectRow(work=self._work_id, name=commit) for commit in new_commits]
        if new_files := _list_object_files(self._objects_directory) - self._stored_names:
            rows += await asyncio.to_thread(self._read_object_files, new_files)
        return rows

    def mark_stored(self, rows: Sequence[GitObjectRow]) -> None:
        self._stored_names.update(row.name for row in rows)

    def _get_available_commits(self) -> set[str]:
        return self.fetched_commits | self._self_contained_heads

    async def _copy_mirror_objects(self, head: str) -> None:
        """Copy the objects of `head` that exist only in the mirror into the job's repository.

        Git writes no object that the mirror already has, for example from another branch. The
        mirror on another machine may not have it.
        """
        revisions = [head, *(f"^{commit}" for commit in self._get_available_commits())]
        listing = await self._git(
            "rev-list", "--objects", "--no-object-names", "--stdin", stdin=_encode_lines(revisions)
        )
        local_files = _list_object_files(self._objects_directory)
        mirror_objects = [
            sha for sha in listing.text.split() if f"{sha[:2]}/{sha[2:]}" not in local_files
        ]
        if mirror_objects:
            pack_prefix = str(self._objects_directory / "pack/pack")
            await self._git(
                "pack-objects", "--quiet", pack_prefix, stdin=_encode_lines(mirror_objects)
            )
        self._self_contained_heads.add(head)

    def _read_object_files(self, names: Collection[str]) -> list[GitObjectRow]:
        directory = self._objects_directory
        return [
            GitObjectRow(work=self._work_id, name=name, content=(directory / name).read_bytes())
            for name in names
        ]


def _encode_lines(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def _list_object_files(objects_directory: Path) -> set[str]:
    names = (f"{path.parent.name}/{path.name}" for path in objects_directory.glob("*/*"))
    return set(filter(_OBJECT_FILE_PATTERN.fullmatch, names))


def _write_object_files(objects_directory: Path, rows: Sequence[GitObjectRow]) -> None:
    temporary_path = objects_directory / "draft"
    # The reverse order writes each pack before its index.
    for row in sorted(rows, key=lambda row: row.name, reverse=True):
        path = objects_directory / row.name
        path.parent.mkdir(exist_ok=True)
        temporary_path.write_bytes(row.content or b"")
        temporary_path.replace(path)
