"""Stores the content of LFS files as git blobs, so that git can check them out."""

import os
from collections.abc import Collection, Mapping
from itertools import batched
from pathlib import Path

from app.git.checkout.attributes import split_batch_output
from app.git.checkout.lfs import MAX_POINTER_BYTES, LfsPointer, parse_lfs_pointer
from app.git.checkout.origin import ContentOrigin
from app.git.command import GitRunner
from app.git.objects import REGULAR_MODES, TreeEntry

MAX_PATH_ARGUMENTS = 500


class LfsBlobStore:
    def __init__(self, git: GitRunner, cache_directory: Path) -> None:
        self.blob_ids: dict[LfsPointer, str] = {}
        self._git = git.with_config({"core.compression": "0", "core.fsync": "none"})
        self._cache_directory = cache_directory
        self._requested_pointers: set[LfsPointer] = set()

    async def read_pointers(
        self, entries: Mapping[bytes, TreeEntry], paths: Collection[bytes]
    ) -> dict[bytes, LfsPointer]:
        """Return the pointer in each of `paths` that is a pointer file."""
        blob_ids = {
            path: entry.sha
            for path in paths
            if (entry := entries.get(path))
            and entry.mode in REGULAR_MODES
            and entry.size <= MAX_POINTER_BYTES
        }
        if not blob_ids:
            return {}
        stdin = "".join(f"{blob_id}\n" for blob_id in blob_ids.values()).encode()
        output = await self._git("cat-file", "--batch=%(objectsize)", stdin=stdin)
        contents = zip(blob_ids, split_batch_output(output.stdout), strict=True)
        return {path: pointer for path, data in contents if (pointer := parse_lfs_pointer(data))}

    async def fetch_and_store_objects(
        self, origin: ContentOrigin, pointers: Collection[LfsPointer]
    ) -> None:
        """Add each of `pointers` that `origin` has to `blob_ids`. No object is requested twice."""
        new_pointers = set(pointers) - self._requested_pointers
        if not new_pointers:
            return
        self._requested_pointers |= new_pointers
        paths = await origin.find_or_download_lfs_objects(new_pointers, self._cache_directory)
        available = [
            pointer
            for pointer, path in paths.items()
            if path.is_file() and path.stat().st_size == pointer.size
        ]
        for batch in batched(available, MAX_PATH_ARGUMENTS, strict=False):
            arguments = [os.fsencode(paths[pointer]) for pointer in batch]
            output = await self._git("hash-object", "-w", "--no-filters", "--", *arguments)
            self.blob_ids |= zip(batch, output.text.split(), strict=True)
