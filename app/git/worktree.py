"""Reads the changes in a directory in which agents and tests run.

The service never runs git there, and git receives edits as bytes. The tree's `.git` exists only for
the agent, and the service never reads it.
"""

import asyncio
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from async_lru import alru_cache

from app.core.errors import JanitorError
from app.core.paths import decode_path, encode_path
from app.git.checkout.planner import CheckoutPlan, CheckoutPlanner
from app.git.command import GitRunner, SizeLimitError, join_nul_terminated
from app.git.objects import FileContent, compute_blob_id, create_scratch_commit
from app.git.tracked_files import MAX_DIRECTORY_DEPTH, PathSet, TrackedFiles
from app.git.tree_scanner import (
    BlobIdCache,
    ScannedEntry,
    TreeChanges,
    TreeScanner,
    scan_directory_children,
)
from app.system.threads import run_in_thread
from app.system.untrusted_directory import UntrustedDirectory, remove_tree

MAX_EDITED_FILES = 10_000
MAX_EDITED_BYTES = 100 * 2**20
MAX_SCANNED_FILES = 200_000
MAX_INDEXED_COMMITS = 4

_SIZE_LIMIT_HINT = (
    "If they are build output, add them to .gitignore; otherwise ask for a smaller change."
)


@dataclass(frozen=True)
class WorktreeScan:
    """The differences between a working tree and `commit`."""

    commit: str
    edits: TreeChanges
    new_files: Mapping[str, ScannedEntry]  # Excludes ignored files and caches.
    ignored: Sequence[ScannedEntry]  # An ignored directory is one entry.


class Worktree:
    """A subclass puts a commit's files at `path`. No sandbox can reach `private_directory`."""

    def __init__(
        self, path: Path, private_directory: Path, git: GitRunner, planner: CheckoutPlanner
    ) -> None:
        self.path = path
        self._git = git
        self._planner = planner
        self._blob_ids = BlobIdCache()
        self._private_directory = private_directory
        self._head_file = private_directory / "head"
        self._load_tracked_files = alru_cache(MAX_INDEXED_COMMITS)(self._index_tracked_files)

    def read_head(self) -> str:
        """Return the commit that is checked out."""
        if not self._head_file.exists():
            raise JanitorError("The working tree has not been checked out.", "Run the job again.")
        return self._head_file.read_text()

    async def list_unavailable_paths(self, commit: str) -> list[str]:
        """Return the submodules and LFS files that a checkout of `commit` lacks."""
        return list(map(decode_path, (await self._planner.create_plan(commit)).missing_paths))

    async def create_snapshot(self, excluded_paths: Collection[str] = ()) -> str:
        """Return a scratch commit of the tree, or the checked-out commit if nothing changed.

        It omits new files that are ignored or in well-known caches, and every change under
        `excluded_paths`. The same content always gives the same SHA.
        """
        scan = await self.scan(excluded_paths)
        return await self.commit_scan(scan, scan.new_files.values())

    async def scan(self, excluded_paths: Collection[str] = ()) -> WorktreeScan:
        """Compare the tree with the checked-out commit, without reading any new file."""
        commit = self.read_head()
        scanner = await self._create_scanner(commit)
        excluded = PathSet(excluded_paths)
        changes = await self._run_on_root(lambda root: scanner.find_changes(root, excluded))
        new_files, ignored = await self._list_new_files(changes, excluded)
        plan = await self._planner.create_plan(commit)
        new_files = _separate_submodule_edits(plan, changes, new_files)
        return WorktreeScan(
            commit, changes, {decode_path(entry.path): entry for entry in new_files}, ignored
        )

    async def commit_scan(self, scan: WorktreeScan, new_files: Iterable[ScannedEntry]) -> str:
        """Return a scratch commit with the changes to tracked files in `scan`, plus `new_files`."""
        files = [*scan.edits.changed, *new_files]
        contents = await self._run_on_root(lambda root: _read_contents(root, files))
        plan = await self._planner.create_plan(scan.commit)
        changes = await self._planner.convert_for_commit(plan, contents)
        deletions = dict.fromkeys(scan.edits.deleted)
        return await create_scratch_commit(self._git, scan.commit, {**deletions, **changes})

    async def list_ignored_files(self, scan: WorktreeScan) -> dict[str, ScannedEntry]:
        """Return up to about MAX_SCANNED_FILES ignored files outside caches, shallowest first."""
        files: dict[str, ScannedEntry] = {}
        level = scan.ignored
        while level and len(files) <= MAX_SCANNED_FILES:
            files |= {decode_path(entry.path): entry for entry in level if not entry.is_directory}
            directories = [
                entry
                for entry in level
                if entry.is_directory and entry.path.count(b"/") < MAX_DIRECTORY_DEPTH
            ]
            children = await self._run_on_root(
                partial(scan_directory_children, directories=directories, excluded=PathSet(()))
            )
            level = children.new
        return files

    async def list_omitted_files(self, scan: WorktreeScan) -> dict[str, ScannedEntry]:
        """Return the untracked files that `scan` omits, which are ignored or in a cache."""
        scanner = await self._create_scanner(scan.commit)
        entries = await self._run_on_root(
            lambda root: scanner.list_untracked_files(root, MAX_SCANNED_FILES)
        )
        files = {decode_path(entry.path): entry for entry in entries}
        return {path: entry for path, entry in files.items() if path not in scan.new_files}

    async def compute_blob_ids(self, files: Mapping[str, ScannedEntry]) -> dict[str, str]:
        """Return the blob ID of each of `files`, without storing any of them."""

        def hash_files(root: UntrustedDirectory) -> dict[str, str]:
            blob_ids = {}
            for path, entry in files.items():
                with root.open_subdirectory(entry.path.rpartition(b"/")[0]) as directory:
                    chunks = directory.read_chunks(entry.name, entry.status)
                    blob_ids[path] = compute_blob_id(entry.status.st_size, chunks)
            return blob_ids

        return await self._run_on_root(hash_files)

    async def list_written_files(self, since_ns: int) -> tuple[str, ...]:
        """Return the files written after `since_ns`, except caches and ignored new files."""
        scanner = await self._create_scanner(self.read_head())
        tracked_paths = await self._run_on_root(
            lambda root: scanner.list_modified_since(root, since_ns)
        )
        changes = await self._run_on_root(scanner.list_new)
        new_files, _ = await self._list_new_files(changes, PathSet(()))
        # A copy or an unpacked archive can have an old mtime, but not an old ctime.
        new_paths = [entry.path for entry in new_files if entry.status.st_ctime_ns > since_ns]
        return tuple(map(decode_path, [*tracked_paths, *new_paths]))

    async def list_modified_files(
        self, commit: str, among: Collection[str] | None
    ) -> tuple[str, ...]:
        """Return the changed or deleted files of `commit`. `among`, if given, limits the search."""
        tracked = await self._load_tracked_files(commit)
        if among is not None:
            files = tracked.entries
            tracked = TrackedFiles(
                {path: files[path] for path in map(encode_path, among) if path in files}
            )
        scanner = TreeScanner(tracked, self._blob_ids, await self._find_touched_paths(commit))
        changes = await self._run_on_root(lambda root: scanner.find_changes(root, PathSet(())))
        paths = changes.deleted | {entry.path for entry in changes.changed}
        return tuple(sorted(map(decode_path, paths)))

    async def list_untracked_paths(self) -> list[str]:
        """Return all untracked paths, ignored or not. A directory is one path that ends in "/"."""
        scanner = await self._create_scanner(self.read_head())
        return [decode_path(path) for path in await self._run_on_root(scanner.list_untracked)]

    def _write_head(self, commit: str | None) -> None:
        """`commit` is None during a checkout, whose partial result must not be read as edits."""
        if commit is None:
            self._head_file.unlink(missing_ok=True)
        else:
            self._private_directory.mkdir(parents=True, exist_ok=True)
            self._head_file.write_text(commit)

    async def _index_tracked_files(self, commit: str) -> TrackedFiles:
        plan = await self._planner.create_plan(commit)
        return await asyncio.to_thread(TrackedFiles, plan.entries)

    async def _find_touched_paths(self, commit: str) -> set[bytes] | None:
        """Return the only tracked paths that can differ from `commit`, or None if any can."""
        return None

    async def _create_scanner(self, commit: str) -> TreeScanner:
        tracked = await self._load_tracked_files(commit)
        return TreeScanner(tracked, self._blob_ids, await self._find_touched_paths(commit))

    async def _run_on_root[T](self, function: Callable[[UntrustedDirectory], T]) -> T:
        """Call `function` in a thread, with the tree's root directory open."""

        def call_with_root() -> T:
            with UntrustedDirectory.open(self.path) as root:
                return function(root)

        return await run_in_thread(call_with_root)

    async def _reset_staging(self) -> GitRunner:
        """Return a runner for an empty staging directory with an empty index."""
        staging = self._private_directory / "staging/files"
        if staging.parent.exists():
            await run_in_thread(lambda: remove_tree(staging.parent))
        staging.mkdir(parents=True)
        # The planned files are converted already, so git must write them verbatim.
        git = self._git.with_alternates(*self._planner.object_directories)
        git = git.with_config({"checkout.workers": "0"})
        return git.with_worktree(staging, staging.with_name("index"))

    async def _list_new_files(
        self, changes: TreeChanges, excluded: PathSet
    ) -> tuple[list[ScannedEntry], list[ScannedEntry]]:
        """Return the new files, and the ignored files and directories.

        It descends one level at a time, so that an ignored directory is never entered.
        """
        files: list[ScannedEntry] = []
        ignored: list[ScannedEntry] = []
        if not changes.new:
            return files, ignored
        git = await self._reset_staging()
        while changes.new:
            if len(files) + len(changes.new) > MAX_SCANNED_FILES:
                raise SizeLimitError(
                    f"The tree has more than {MAX_SCANNED_FILES:,} new files.", _SIZE_LIMIT_HINT
                )
            await self._run_on_root(
                partial(_stage_ignore_rules, changes=changes, staging=git.directory)
            )
            ignored_paths = await _find_ignored_paths(git, changes.new)
            ignored += (entry for entry in changes.new if entry.path in ignored_paths)
            included = [entry for entry in changes.new if entry.path not in ignored_paths]
            files += (entry for entry in included if not entry.is_directory)
            directories = [entry for entry in included if entry.is_directory]
            changes = await self._run_on_root(
                partial(scan_directory_children, directories=directories, excluded=excluded)
            )
        return files, ignored


def _separate_submodule_edits(
    plan: CheckoutPlan, changes: TreeChanges, new_files: Sequence[ScannedEntry]
) -> list[ScannedEntry]:
    """Report edits in checked-out submodules as `edited_submodules`. Return the other new files."""
    paths = [*changes.deleted, *(entry.path for entry in (*changes.changed, *new_files))]
    submodule_paths = {path: plan.find_submodule_path(path) for path in paths}
    edited_paths = set(filter(None, submodule_paths.values()))
    changes.edited_submodules += (path + b"/" for path in sorted(edited_paths))
    changes.deleted = {path for path in changes.deleted if not submodule_paths[path]}
    changes.changed = [entry for entry in changes.changed if not submodule_paths[entry.path]]
    return [entry for entry in new_files if not submodule_paths[entry.path]]


def _stage_ignore_rules(root: UntrustedDirectory, changes: TreeChanges, staging: Path) -> None:
    """Give `staging` what `git check-ignore` needs: the ignore files, and empty directories."""
    for entry in changes.new:
        if entry.is_directory:
            (staging / os.fsdecode(entry.path)).mkdir(parents=True)
    for path, content in _read_contents(root, changes.ignore_files).items():
        target = staging / os.fsdecode(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content.data)


async def _find_ignored_paths(git: GitRunner, candidates: Sequence[ScannedEntry]) -> set[bytes]:
    # `check-ignore` rejects literal pathspecs. "./" keeps a leading colon from being read as magic.
    git = git.with_environment(GIT_LITERAL_PATHSPECS="0")
    paths = join_nul_terminated([b"./" + entry.path for entry in candidates])
    output = await git("check-ignore", "--no-index", "-z", "--stdin", stdin=paths, ok=(0, 1))
    return {path.removeprefix(b"./") for path in output.fields}


def _read_contents(
    root: UntrustedDirectory, files: Sequence[ScannedEntry]
) -> dict[bytes, FileContent]:
    if len(files) > MAX_EDITED_FILES:
        raise SizeLimitError(
            f"The edits touch more than the limit of {MAX_EDITED_FILES:,} files.", _SIZE_LIMIT_HINT
        )
    if sum(entry.status.st_size for entry in files) > MAX_EDITED_BYTES:
        largest_file = max(files, key=lambda entry: entry.status.st_size)
        raise SizeLimitError(
            f"The edited files are over the limit of {MAX_EDITED_BYTES // 2**20} MB; "
            f"the largest is {decode_path(largest_file.path)!r}.",
            _SIZE_LIMIT_HINT,
        )
    contents = {}
    for entry in files:
        assert entry.mode
        with root.open_subdirectory(entry.path.rpartition(b"/")[0]) as directory:
            data = b"".join(directory.read_chunks(entry.name, entry.status))
        contents[entry.path] = FileContent(entry.mode, data)
    return contents
