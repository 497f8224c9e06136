"""Provides the lower directories that give an overlay the files of a commit.

The jobs of a repository share a base checkout in the cache. Each job writes only the differences
between that and its own commits.
"""

import asyncio
import os
import tempfile
from collections.abc import Collection, Hashable
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from app.git.checkout.layers import DELETIONS_DIRECTORY_NAME, FILES_DIRECTORY_NAME, BaseDifferences
from app.git.checkout.planner import CheckoutPlan
from app.git.repository import GitRepository
from app.git.tracked_files import PathSet
from app.system.untrusted_directory import remove_tree
from app.workspace.cache import (
    DirectoryCache,
    acquire_shared_directory_lock,
    remove_directory_unless_locked,
)
from app.workspace.commit_index import compute_digest

MAX_BASES = 2  # Of one repository. A pull request for an old branch must not evict the main one.
MAX_KEPT_LAYERS = 6  # Of one job. A proof alternates between four commits.
# A base is replaced when writing the differences costs over this fraction of a whole checkout.
MAX_DIFFERENCE_FRACTION = 0.1
MIN_REPLACEMENT_BYTES = 2**20
FILE_COST_BYTES = 4096  # Creating or deleting a file costs as much as writing this many bytes.

_BOOT_ID_FILE = Path("/proc/sys/kernel/random/boot_id")


class LowerDirectories(NamedTuple):
    changes: Path
    deletions: Path
    base: Path


class CheckoutLayers:
    """One job's layers, which it keeps in `directory`. All use the same base."""

    def __init__(
        self, directory: Path, git: GitRepository, cache: DirectoryCache, repository_key: str
    ) -> None:
        self._directory = directory
        self._git = git
        self._cache = cache
        # A base is not flushed to disk, so it is not trusted after a power failure.
        self._name_prefix = f"checkout-{compute_digest(repository_key, _BOOT_ID_FILE.read_text())}-"
        self._lock = asyncio.Lock()
        self._base_locks = ExitStack()
        self._base: Path | None = None
        self._differences: dict[str, BaseDifferences] = {}  # By content commit.
        self._layers: dict[Hashable, Path] = {}  # Least recent first.

    async def provide_layers(
        self, commit: str, output_paths: Collection[str], locks: ExitStack
    ) -> LowerDirectories:
        """Return the layers of `commit`, which stay unchanged until `locks` closes.

        `changes` includes each tracked file that setup's `output_paths` would otherwise hide.
        """
        plan = await self._git.checkouts.create_plan(commit)
        hidden_paths = _find_hidden_paths(plan, output_paths)
        # A layer's `.git` ends the history where the mirror's ended when it was written.
        key = (plan.commit, plan.content_commit, hidden_paths, self._git.read_shallow_commits())
        async with self._lock:
            base = self._base or await self._select_base(plan)
            self._base = base
            layer = self._layers.pop(key, None) or await self._write_layer(plan, base, hidden_paths)
            self._layers[key] = layer
            acquire_shared_directory_lock(layer, locks)
            if len(self._layers) > MAX_KEPT_LAYERS:
                oldest = self._layers.pop(next(iter(self._layers)))
                await asyncio.to_thread(remove_directory_unless_locked, oldest, self._directory)
        return LowerDirectories(
            layer / FILES_DIRECTORY_NAME,
            layer / DELETIONS_DIRECTORY_NAME,
            base / FILES_DIRECTORY_NAME,
        )

    async def close(self) -> None:
        self._base_locks.close()
        await asyncio.to_thread(remove_tree, self._directory)

    async def _select_base(self, plan: CheckoutPlan) -> Path:
        """Return a cached base that is close to `plan`, or else check `plan` out as a new one."""
        async with self._cache.get_lock(self._name_prefix):
            names = self._cache.list_names(self._name_prefix)
            for name in names[:MAX_BASES]:
                if base := await self._hold_if_close(name, plan):
                    return base
            draft = self._cache.create_draft(self._base_locks)
            await self._git.layer_writer.write_base(plan, draft)
            for name in names[MAX_BASES - 1 :]:
                await asyncio.to_thread(self._cache.remove, name)
            base = await self._cache.publish(draft, self._name_prefix + os.urandom(4).hex())
            self._differences[plan.content_commit] = BaseDifferences((), ())
            return base

    async def _hold_if_close(self, name: str, plan: CheckoutPlan) -> Path | None:
        with ExitStack() as lock:
            base = self._cache.get(name, lock)
            if base is None:
                return None
            differences = await self._git.layer_writer.compare_with_base(plan, base)
            if _is_too_costly(plan, differences):
                return None
            self._differences[plan.content_commit] = differences
            self._base_locks.push(lock.pop_all())
            return base

    async def _write_layer(
        self, plan: CheckoutPlan, base: Path, hidden_paths: Collection[bytes]
    ) -> Path:
        writer = self._git.layer_writer
        differences = self._differences.pop(plan.content_commit, None)
        differences = differences or await writer.compare_with_base(plan, base)
        differences = BaseDifferences({*differences.written, *hidden_paths}, differences.deleted)
        self._directory.mkdir(exist_ok=True)
        layer = Path(tempfile.mkdtemp(dir=self._directory))
        await writer.write_changes(plan, base, differences, layer)
        return layer


def _find_hidden_paths(plan: CheckoutPlan, output_paths: Collection[str]) -> frozenset[bytes]:
    """Return the tracked paths that are at, below or above one of `output_paths`."""
    if not output_paths:
        return frozenset()
    outputs = PathSet(output_paths)
    prefixes = tuple(path + b"/" for path in outputs.roots)
    paths = [path for path in plan.entries if path.startswith(prefixes)]
    paths += (path for path in outputs.roots | outputs.directories if path in plan.entries)
    return frozenset(paths)


def _is_too_costly(plan: CheckoutPlan, differences: BaseDifferences) -> bool:
    cost_bytes = sum(plan.entries[path].size + FILE_COST_BYTES for path in differences.written)
    cost_bytes += len(differences.deleted) * FILE_COST_BYTES
    if cost_bytes < MIN_REPLACEMENT_BYTES:
        return False
    checkout_bytes = sum(entry.size + FILE_COST_BYTES for entry in plan.entries.values())
    return cost_bytes > checkout_bytes * MAX_DIFFERENCE_FRACTION
