"""Applies `.gitattributes` as git does: line endings, `ident` and `working-tree-encoding`.

Git runs with no filter configured, so an attribute can never start a program.
"""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from async_lru import alru_cache

from app.git.command import GitRunner, join_nul_terminated
from app.git.objects import (
    REGULAR_MODES,
    FileContent,
    TreeEntry,
    TreeLister,
    compute_blob_id,
)

_ATTRIBUTE_NAMES = ("eol", "ident", "working-tree-encoding", "filter")
# Most attribute files have none of these, which avoids `git check-attr` on every path.
_CHECKOUT_ATTRIBUTE_PATTERN = re.compile(rb"eol=crlf|ident|working-tree-encoding|filter=lfs")


class FileAttributes(NamedTuple):
    """The values of `_ATTRIBUTE_NAMES`, as `git check-attr` prints them."""

    eol: bytes
    ident: bytes
    encoding: bytes
    filter: bytes

    @property
    def is_lfs(self) -> bool:
        return self.filter == b"lfs"

    @property
    def is_converted(self) -> bool:
        has_encoding = self.encoding not in (b"unspecified", b"unset")
        return not self.is_lfs and (self.eol == b"crlf" or self.ident == b"set" or has_encoding)


class AttributeConverter:
    """`git` must run in a repository that does not override attributes."""

    def __init__(self, git: GitRunner, list_entries: TreeLister) -> None:
        self._git = git
        self._list_entries = list_entries
        self._converted_entries: dict[tuple[TreeEntry, FileAttributes], TreeEntry] = {}
        self._affects_checkout = alru_cache(maxsize=None)(self._has_checkout_attributes)

    async def read_conversion_attributes(
        self, commit: str, paths: Collection[bytes]
    ) -> dict[bytes, FileAttributes]:
        """Return the attributes of those `paths` whose checked-out content is not their blob's."""
        blob_ids = await self._list_attribute_blob_ids(commit)
        if not paths or not any([await self._affects_checkout(blob_id) for blob_id in blob_ids]):
            return {}
        async with self._open_index(commit) as git:
            arguments = ("check-attr", "--cached", "-z", "--stdin", *_ATTRIBUTE_NAMES)
            output = await git(*arguments, stdin=join_nul_terminated(paths))
        # The fields repeat in the order path, attribute, value.
        values = output.fields[2::3]
        name_count = len(_ATTRIBUTE_NAMES)
        attributes_by_path = {}
        for index, path in enumerate(paths):
            attributes = FileAttributes(*values[index * name_count : (index + 1) * name_count])
            if attributes.is_lfs or attributes.is_converted:
                attributes_by_path[path] = attributes
        return attributes_by_path

    async def convert_for_checkout(
        self, commit: str, attributes: Mapping[bytes, FileAttributes]
    ) -> dict[bytes, TreeEntry | FileContent]:
        """Return the checked-out form of each converted file. The caller must store the content."""
        entries = await self._list_entries(commit)
        cache_keys = {
            path: (entries[path], file_attributes)
            for path, file_attributes in attributes.items()
            if file_attributes.is_converted and entries[path].mode in REGULAR_MODES
        }
        files: dict[bytes, TreeEntry | FileContent] = {
            path: self._converted_entries[key]
            for path, key in cache_keys.items()
            if key in self._converted_entries
        }
        missing_paths = cache_keys.keys() - files.keys()
        if not missing_paths:
            return files
        async with self._open_index(commit) as git:
            await git("checkout-index", "-z", "--stdin", stdin=join_nul_terminated(missing_paths))
            contents = await asyncio.to_thread(_read_files, git.directory, missing_paths)
        for path, data in contents.items():
            files[path] = FileContent(entries[path].mode, data)
        return files

    def cache_conversions(
        self,
        entries: Mapping[bytes, TreeEntry],
        attributes: Mapping[bytes, FileAttributes],
        files: Mapping[bytes, TreeEntry | FileContent],
    ) -> None:
        """Record the `files` from `convert_for_checkout`, once their content is stored."""
        for path, file in files.items():
            if isinstance(file, FileContent):
                blob_id = compute_blob_id(len(file.data), [file.data])
                converted_entry = TreeEntry(file.mode, blob_id, len(file.data))
                self._converted_entries[entries[path], attributes[path]] = converted_entry

    async def convert_for_commit(
        self, commit: str, files: Mapping[bytes, FileContent], converted_paths: Collection[bytes]
    ) -> dict[bytes, FileContent]:
        """Return the content that `git add` would store for those `files` that it may convert."""
        if not await self._list_attribute_blob_ids(commit):
            return {}
        candidates = {
            path: file
            for path, file in files.items()
            if file.mode in REGULAR_MODES
            and (path in converted_paths or b"\r\n" in file.data)
            and not _is_attributes_file(path)  # Git would apply the edited file.
        }
        if not candidates:
            return {}
        # With the commit's index, `text=auto` keeps the CRLF of a file that was committed with it.
        async with self._open_index(commit) as git:
            await asyncio.to_thread(_write_files, git.directory, candidates)
            stdin = join_nul_terminated(candidates)
            await git("update-index", "--add", "--replace", "-z", "--stdin", stdin=stdin)
            revisions = join_nul_terminated([b":0:" + path for path in candidates])
            output = await git("cat-file", "--batch=%(objectsize)", "-z", stdin=revisions)
        contents = split_batch_output(output.stdout)
        return {
            path: FileContent(file.mode, data)
            for (path, file), data in zip(candidates.items(), contents, strict=True)
        }

    async def _list_attribute_blob_ids(self, commit: str) -> set[str]:
        entries = await self._list_entries(commit)
        return {
            entry.sha
            for path, entry in entries.items()
            if path.endswith(b".gitattributes")  # This is faster than the exact test.
            and _is_attributes_file(path)
            and entry.mode in REGULAR_MODES
        }

    async def _has_checkout_attributes(self, blob_id: str) -> bool:
        output = await self._git("cat-file", "blob", blob_id)
        return bool(_CHECKOUT_ATTRIBUTE_PATTERN.search(output.stdout))

    @asynccontextmanager
    async def _open_index(self, commit: str) -> AsyncIterator[GitRunner]:
        """Yield a runner with the index of `commit` and an empty working tree."""
        with TemporaryDirectory(dir=self._git.directory) as directory:
            tree = Path(directory, "files")
            tree.mkdir()
            git = self._git.with_worktree(tree, Path(directory, "index"))
            await git("read-tree", "--end-of-options", commit)
            yield git


def split_batch_output(output: bytes) -> list[bytes]:
    """Return the objects in the output of `git cat-file --batch=%(objectsize)`."""
    contents = []
    offset = 0
    while offset < len(output):
        start = output.index(b"\n", offset) + 1
        end = start + int(output[offset:start])
        contents.append(output[start:end])
        offset = end + 1
    return contents


def _is_attributes_file(path: bytes) -> bool:
    return path == b".gitattributes" or path.endswith(b"/.gitattributes")


def _read_files(directory: Path, paths: Collection[bytes]) -> dict[bytes, bytes]:
    return {path: (directory / os.fsdecode(path)).read_bytes() for path in paths}


def _write_files(directory: Path, files: Mapping[bytes, FileContent]) -> None:
    for path, file in files.items():
        target = directory / os.fsdecode(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(file.data)
