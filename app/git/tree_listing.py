"""Lists a commit's files. In a large tree, it updates another commit's listing instead."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from app.git.command import GitCommandError, GitRunner
from app.git.objects import SUBMODULE_MODE, TreeEntry, list_tree_entries

MIN_UPDATED_FILES = 1000  # Below this, listing costs less than the two git processes of an update.
MAX_SHARED_LISTINGS = 4

_ABSENT_MODE = "000000"


class _Listing(NamedTuple):
    commit: str
    entries: Mapping[bytes, TreeEntry]


# The first large listing of the latest job, by mirror. The least recent is first.
_shared_listings: dict[Path, _Listing] = {}


class IncrementalTreeLister:
    """Lists the commits of one job's repository, which borrows the objects of `mirror`."""

    def __init__(self, git: GitRunner, mirror: Path) -> None:
        self._git = git
        self._mirror = mirror
        self._latest: _Listing | None = None

    async def list_entries(self, commit: str) -> Mapping[bytes, TreeEntry]:
        entries = None
        if other := self._latest or _shared_listings.get(self._mirror):
            with suppress(GitCommandError):  # This repository may lack another job's commit.
                entries = await self._update_listing(other, commit)
        if entries is None:
            entries = await list_tree_entries(self._git, commit)
        if len(entries) >= MIN_UPDATED_FILES:
            self._remember_listing(_Listing(commit, entries))
        return entries

    def _remember_listing(self, listing: _Listing) -> None:
        if self._latest is None:
            _shared_listings.pop(self._mirror, None)
            _shared_listings[self._mirror] = listing
            if len(_shared_listings) > MAX_SHARED_LISTINGS:
                del _shared_listings[next(iter(_shared_listings))]
        self._latest = listing

    async def _update_listing(self, other: _Listing, commit: str) -> Mapping[bytes, TreeEntry]:
        options = ("-r", "-z", "--raw", "--no-renames", "--ignore-submodules=none")
        output = await self._git(
            "diff-tree", *options, "--end-of-options", other.commit, commit, "--"
        )
        # The fields alternate between ":old_mode new_mode old_sha new_sha status" and a path.
        fields = output.fields
        changes = {}
        for description, path in zip(fields[::2], fields[1::2], strict=True):
            _, mode, _, sha, _ = description.decode().split()
            changes[path] = TreeEntry(mode, sha, 0)
        if not changes:
            return other.entries
        sizes = await self._read_sizes(changes)
        return await asyncio.to_thread(_apply_changes, other.entries, changes, sizes)

    async def _read_sizes(self, changes: Mapping[bytes, TreeEntry]) -> dict[str, int]:
        """Return the size of each blob in `changes`."""
        blob_ids = [
            entry.sha
            for entry in changes.values()
            if entry.mode not in (_ABSENT_MODE, SUBMODULE_MODE)
        ]
        request = "".join(f"{blob_id}\n" for blob_id in blob_ids).encode()
        output = await self._git("cat-file", "--batch-check=%(objectsize)", stdin=request)
        lines = output.text.splitlines()
        if not all(map(str.isdigit, lines)):
            raise GitCommandError("cat-file", "a blob is missing")
        return dict(zip(blob_ids, map(int, lines), strict=True))


def _apply_changes(
    old_entries: Mapping[bytes, TreeEntry],
    changes: Mapping[bytes, TreeEntry],
    sizes: Mapping[str, int],
) -> dict[bytes, TreeEntry]:
    entries = dict(old_entries)
    for path, entry in changes.items():
        if entry.mode == _ABSENT_MODE:
            entries.pop(path, None)
        else:
            entries[path] = entry._replace(size=sizes.get(entry.sha, 0))
    if all(path in old_entries for path in changes):
        return entries
    return {path: entries[path] for path in sorted(entries)}  # This is the order of `git ls-tree`.
