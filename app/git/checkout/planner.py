"""Maps a commit to the files of its checkout, and edited files back to what git would commit."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from async_lru import alru_cache

from app.core.errors import JanitorError, OutageError
from app.core.paths import decode_path, list_parent_directories
from app.git.checkout.attributes import AttributeConverter
from app.git.checkout.lfs import LfsPointer, compute_lfs_pointer
from app.git.checkout.lfs_store import LfsBlobStore
from app.git.checkout.origin import ContentOrigin, Submodule
from app.git.checkout.submodules import CommitFetcher, SubmoduleFetcher, list_submodules
from app.git.command import CHECKOUT_ATTRIBUTES, GitRunner, SizeLimitError, create_repository
from app.git.objects import (
    REGULAR_MODES,
    SUBMODULE_MODE,
    FileContent,
    TreeEntry,
    TreeLister,
    compute_blob_id,
    create_scratch_commit,
    list_tree_entries,
)
from app.text.formatting import format_code_list
from app.text.markdown import format_code

MAX_LFS_BYTES = 500 * 2**20
MAX_SUBMODULE_BYTES = 1024 * 2**20
MAX_SUBMODULES = 200
MAX_CACHED_PLANS = 8


@dataclass(frozen=True)
class CheckoutPlan:
    commit: str
    content_commit: str  # Its tree has exactly the files on disk. Usually it is `commit`.
    entries: Mapping[bytes, TreeEntry]  # The files of `content_commit`.
    submodules: Mapping[Submodule, CheckoutPlan] = field(default_factory=dict)
    lfs_pointers: Mapping[bytes, LfsPointer] = field(default_factory=dict)  # Of available files.
    missing_paths: tuple[bytes, ...] = ()  # The LFS files and submodules that are not available.

    def find_submodule_path(self, path: bytes) -> bytes | None:
        """Return the path of the checked-out submodule that is or contains `path`."""
        if not self.submodules:
            return None
        submodule_paths = {submodule.path for submodule in self.submodules}
        return min(
            submodule_paths.intersection([path, *list_parent_directories(path)]), default=None
        )


@dataclass
class _RemainingLimits:
    """The remaining byte and submodule quotas of one checkout, including submodules."""

    lfs_bytes: int
    submodule_bytes: int
    submodule_count: int


@dataclass(frozen=True)
class _PlanScope:
    """The repository or submodule that is being planned."""

    origin: ContentOrigin | None
    trusted_commit: str | None  # The URLs in its `.gitmodules` come from the target branch.
    prefix: bytes  # Its path in the checkout, ending in "/" unless it is the root.
    limits: _RemainingLimits


class CheckoutPlanner:
    """Writes to the repository in `directory`, whose objects are neither stored nor pushed."""

    def __init__(
        self,
        directory: Path,
        alternates: Sequence[Path],
        list_entries: TreeLister,
        fetch_commit: CommitFetcher,
        lfs_directory: Path,
    ) -> None:
        create_repository(directory, attributes=CHECKOUT_ATTRIBUTES)
        git = GitRunner.create_isolated(directory).with_alternates(*alternates)
        self.directory = directory
        self.object_directories = (*alternates, directory / "objects")
        self._git = git
        self.omissions: dict[str, None] = {}  # An ordered set of what checkouts lacked, and why.
        self.create_plan = alru_cache(maxsize=MAX_CACHED_PLANS)(self._create_root_plan)
        self._list_entries = list_entries
        self._list_submodule_entries = alru_cache(MAX_SUBMODULES)(partial(list_tree_entries, git))
        self._converter = AttributeConverter(git, list_entries)
        self._submodule_converter = AttributeConverter(git, self._list_submodule_entries)
        self._lfs_store = LfsBlobStore(git, lfs_directory)
        self._submodule_fetcher = SubmoduleFetcher(git, fetch_commit)
        self._origin: ContentOrigin | None = None
        self._target_commit: str | None = None
        self._lock = asyncio.Lock()

    def set_origin(self, origin: ContentOrigin, target_commit: str | None = None) -> None:
        """Without an origin, submodules stay empty and LFS files stay pointers."""
        self._origin = origin
        self._target_commit = target_commit

    async def convert_for_commit(
        self, plan: CheckoutPlan, files: Mapping[bytes, FileContent]
    ) -> dict[bytes, FileContent | TreeEntry]:
        """Return what `git add` would store for `files`, without those that it finds unchanged."""
        files = {path: file for path, file in files.items() if not plan.find_submodule_path(path)}
        attributes = await self._converter.read_conversion_attributes(plan.commit, files)
        lfs_paths = {path for path in attributes if attributes[path].is_lfs}
        text_files = {path: file for path, file in files.items() if path not in lfs_paths}
        converted = await self._converter.convert_for_commit(plan.commit, text_files, attributes)

        entries = await self._list_entries(plan.commit)
        changes: dict[bytes, FileContent | TreeEntry] = dict(files)
        for path, file in converted.items():
            changes[path] = file
            blob_id = compute_blob_id(len(file.data), [file.data])
            if entries.get(path) == TreeEntry(file.mode, blob_id, len(file.data)):
                del changes[path]
        # A moved or copied LFS file keeps its pointer, since the server has that object.
        known_entries = {pointer: entries[path] for path, pointer in plan.lfs_pointers.items()}
        for path in lfs_paths:
            if entry := known_entries.get(compute_lfs_pointer(files[path].data)):
                changes[path] = entry._replace(mode=files[path].mode)
        return changes

    async def find_raw_lfs_paths(
        self, base: str, head: str, paths: Collection[bytes]
    ) -> set[bytes]:
        """Return the `paths` that belong in Git LFS, but that `head` makes ordinary files."""
        attributes = await self._converter.read_conversion_attributes(base, paths)
        lfs_paths = [path for path in attributes if attributes[path].is_lfs]

        async def list_raw_paths(commit: str) -> set[bytes]:
            entries = await self._list_entries(commit)
            pointers = await self._lfs_store.read_pointers(entries, lfs_paths)
            return {
                path
                for path in lfs_paths
                if path in entries and entries[path].mode in REGULAR_MODES and path not in pointers
            }

        # A file that was committed without LFS, despite its attribute, may stay that way.
        return await list_raw_paths(head) - await list_raw_paths(base)

    async def _create_root_plan(self, commit: str) -> CheckoutPlan:
        limits = _RemainingLimits(MAX_LFS_BYTES, MAX_SUBMODULE_BYTES, MAX_SUBMODULES)
        scope = _PlanScope(self._origin, self._target_commit, b"", limits)
        async with self._lock:
            return await self._create_plan(commit, scope)

    async def _create_plan(self, commit: str, scope: _PlanScope) -> CheckoutPlan:
        list_entries = self._list_submodule_entries if scope.prefix else self._list_entries
        converter = self._submodule_converter if scope.prefix else self._converter
        entries = await list_entries(commit)
        attributes = await converter.read_conversion_attributes(commit, entries)
        converted_files = await converter.convert_for_checkout(commit, attributes)
        changes: dict[bytes, TreeEntry | FileContent | None] = dict(converted_files)

        lfs_paths = [path for path in attributes if attributes[path].is_lfs]
        all_pointers = await self._lfs_store.read_pointers(entries, lfs_paths)
        pointers = await self._store_lfs_files(all_pointers, scope)
        for path, pointer in pointers.items():
            blob_id = self._lfs_store.blob_ids[pointer]
            changes[path] = TreeEntry(entries[path].mode, blob_id, pointer.size)

        submodules = await self._plan_submodules(entries, scope, list_entries)
        for submodule, plan in submodules.items():
            changes[submodule.path] = None
            for path, entry in plan.entries.items():
                changes[submodule.path + b"/" + path] = entry

        gitlinks = [path for path, entry in entries.items() if entry.mode == SUBMODULE_MODE]
        missing_paths = (
            *(path for path in (*all_pointers, *gitlinks) if path not in changes),
            *(path for plan in submodules.values() for path in plan.missing_paths),
        )
        if not changes:
            return CheckoutPlan(commit, commit, entries, missing_paths=missing_paths)
        content_commit = await create_scratch_commit(self._git, commit, changes)
        converter.cache_conversions(entries, attributes, converted_files)
        content_entries = await list_tree_entries(self._git, content_commit)
        return CheckoutPlan(
            commit, content_commit, content_entries, submodules, pointers, missing_paths
        )

    async def _store_lfs_files(
        self, pointers: Mapping[bytes, LfsPointer], scope: _PlanScope
    ) -> dict[bytes, LfsPointer]:
        """Return those `pointers` whose content is available, smallest first up to the limit."""
        if not (pointers and scope.origin):
            return {}
        selected = {}
        for path in sorted(pointers, key=lambda path: pointers[path].size):
            if pointers[path].size <= scope.limits.lfs_bytes:
                scope.limits.lfs_bytes -= pointers[path].size
                selected[path] = pointers[path]
        cause = "Their objects were not found."
        try:
            await self._lfs_store.fetch_and_store_objects(scope.origin, selected.values())
        except OutageError:
            raise
        except JanitorError as error:
            cause = error.cause
        available = {
            path: pointer
            for path, pointer in selected.items()
            if pointer in self._lfs_store.blob_ids
        }
        limit_cause = f"LFS files exceed the limit of {MAX_LFS_BYTES // 2**20} MB."
        self._report_pointers(pointers.keys() - selected.keys(), limit_cause, scope)
        self._report_pointers(selected.keys() - available.keys(), cause, scope)
        return available

    def _report_pointers(self, paths: Collection[bytes], cause: str, scope: _PlanScope) -> None:
        if not paths:
            return
        names = format_code_list([decode_path(scope.prefix + path) for path in sorted(paths)], 3)
        subject = f"The checkout has only Git LFS pointers for {names}."
        if not any(omission.startswith(subject) for omission in self.omissions):
            self.omissions[f"{subject} {cause}"] = None

    async def _plan_submodules(
        self, entries: Mapping[bytes, TreeEntry], scope: _PlanScope, list_entries: TreeLister
    ) -> dict[Submodule, CheckoutPlan]:
        submodules = await list_submodules(self._git, entries) if scope.origin else []
        trusted_submodules = []
        if submodules and scope.trusted_commit:
            trusted_entries = await list_entries(scope.trusted_commit)
            trusted_submodules = await list_submodules(self._git, trusted_entries)
        plans = {}
        for submodule in submodules:
            trusted_commits = {
                other.commit for other in trusted_submodules if other.url == submodule.url
            }
            try:
                plan = await self._plan_submodule(submodule, scope, trusted_commits)
            except OutageError:
                raise
            except JanitorError as error:
                name = format_code(decode_path(scope.prefix + submodule.path))
                self.omissions[f"The submodule {name} is not checked out. {error.cause}"] = None
                continue
            if plan.entries:
                plans[submodule] = plan
        return plans

    async def _plan_submodule(
        self, submodule: Submodule, scope: _PlanScope, trusted_commits: Collection[str]
    ) -> CheckoutPlan:
        """`trusted_commits` are those at which the target branch has a submodule with this URL."""
        assert scope.origin
        scope.limits.submodule_count -= 1
        if scope.limits.submodule_count < 0:
            raise SizeLimitError(f"The checkout exceeds the limit of {MAX_SUBMODULES} submodules.")
        size_error = SizeLimitError(
            f"Submodules exceed the limit of {MAX_SUBMODULE_BYTES // 2**20:,} MB."
        )
        if scope.limits.submodule_bytes < 0:
            raise size_error
        origin = await self._submodule_fetcher.fetch_submodule(
            scope.origin, submodule, is_trusted=bool(trusted_commits)
        )
        entries = await self._list_submodule_entries(submodule.commit)
        scope.limits.submodule_bytes -= sum(entry.size for entry in entries.values())
        if scope.limits.submodule_bytes < 0:
            raise size_error
        inner_scope = replace(
            scope,
            origin=origin,
            trusted_commit=submodule.commit if submodule.commit in trusted_commits else None,
            prefix=scope.prefix + submodule.path + b"/",
        )
        return await self._create_plan(submodule.commit, inner_scope)
