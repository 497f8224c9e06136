"""Writes the lower directories of an overlay: a base checkout, and a commit's differences from it.

Git runs only in these directories, before they are mounted, and no sandbox can write to them.
"""

import os
import shutil
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from app.core.paths import list_parent_directories
from app.git.checkout.git_directory import GitDirectoryWriter
from app.git.checkout.planner import CheckoutPlan, CheckoutPlanner
from app.git.command import GitRunner, join_nul_terminated
from app.git.objects import TreeEntry
from app.git.tracked_files import TrackedFiles
from app.system.threads import run_in_thread
from app.system.whiteouts import create_whiteout

FILES_DIRECTORY_NAME = "files"
DELETIONS_DIRECTORY_NAME = "deletions"
_INDEX_FILE_NAME = "index"


@dataclass(frozen=True)
class BaseDifferences:
    """The paths at which a commit's checkout differs from a base checkout."""

    written: Collection[bytes]
    deleted: Collection[bytes]


class LayerWriter:
    def __init__(
        self, git: GitRunner, planner: CheckoutPlanner, git_directory_writer: GitDirectoryWriter
    ) -> None:
        # The planned files are converted already, so git must write them verbatim.
        git = git.with_alternates(*planner.object_directories)
        self._git = git.with_config({"checkout.workers": "0"})
        self._git_directory_writer = git_directory_writer

    async def write_base(self, plan: CheckoutPlan, directory: Path) -> None:
        """Write all files of `plan`, and their index, to `directory`."""
        git = self._create_runner(directory)
        await git("read-tree", "--reset", "-u", "--end-of-options", plan.content_commit)

    async def compare_with_base(self, plan: CheckoutPlan, base: Path) -> BaseDifferences:
        """It reads only the index of `base`, whose commit this repository may lack."""
        git = self._git.with_environment(GIT_INDEX_FILE=base / _INDEX_FILE_NAME)
        options = ("--cached", "-z", "--name-only", "--no-renames", "--ignore-submodules=none")
        output = await git("diff-index", *options, "--end-of-options", plan.content_commit, "--")
        paths = set(output.fields)
        written = {path for path in paths if path in plan.entries}
        return BaseDifferences(written, paths - written)

    async def write_changes(
        self, plan: CheckoutPlan, base: Path, differences: BaseDifferences, directory: Path
    ) -> None:
        """Write two layers to `directory`: the files with a `.git`, and the whiteouts."""
        git = self._create_runner(directory)
        # The index keeps the status of each unchanged file, so `git status` need not read it.
        await run_in_thread(lambda: shutil.copy2(base / _INDEX_FILE_NAME, directory))
        await git("read-tree", "--reset", "--end-of-options", plan.content_commit)
        if differences.written:
            stdin = join_nul_terminated(sorted(differences.written))
            await git("checkout-index", "--index", "-z", "--stdin", stdin=stdin)
        await self._git_directory_writer.write_git_directories(git, plan)
        deletions = directory / DELETIONS_DIRECTORY_NAME
        await run_in_thread(lambda: _write_whiteouts(deletions, differences.deleted, plan.entries))

    def _create_runner(self, directory: Path) -> GitRunner:
        (directory / FILES_DIRECTORY_NAME).mkdir(parents=True)
        return self._git.with_worktree(
            directory / FILES_DIRECTORY_NAME, directory / _INDEX_FILE_NAME
        )


def _write_whiteouts(
    directory: Path, deleted_paths: Collection[bytes], entries: Mapping[bytes, TreeEntry]
) -> None:
    """Hide each of `deleted_paths`, with the directories in which `entries` has nothing left."""
    directory.mkdir()
    if not deleted_paths:
        return
    kept_directories = TrackedFiles(entries).directories
    outermost_paths = set()
    for path in deleted_paths:
        parents = list_parent_directories(path)
        outermost_paths.add(next((name for name in parents if name not in kept_directories), path))
    for path in outermost_paths:
        create_whiteout(directory / os.fsdecode(path))
