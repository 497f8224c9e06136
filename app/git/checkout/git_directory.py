"""Writes the disposable `.git` directories with which agents and tests run git in a checkout."""

import asyncio
import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from app.git.checkout.planner import CheckoutPlan
from app.git.command import CHECKOUT_ATTRIBUTES, GitRunner, create_repository, join_nul_terminated

# Moving a file changes its ctime, and the sandbox changes its owner. Neither should make
# `git status` read it again.
_GIT_CONFIG = "bare = false\ncheckStat = minimal\ntrustctime = false\n[gc]\nauto = 0"
_SUBMODULE_NAME_PATTERN = re.compile(r'[^"\\\n\0]+')


class GitDirectoryWriter:
    """`alternates` are the paths of the object directories inside the sandbox."""

    def __init__(self, mirror_directory: Path, alternates: Sequence[str]) -> None:
        self._mirror_directory = mirror_directory
        self._alternates = "".join(f"{path}\n" for path in alternates)

    async def write_git_directories(self, git: GitRunner, plan: CheckoutPlan) -> None:
        """Write a `.git` into the working tree of `git`, and into each of its submodules.

        The index of `git` must be that of `plan.content_commit`. It is moved.
        """
        git_directory = git.directory / ".git"
        await asyncio.to_thread(self._create_root_directory, git_directory, plan)
        Path(git.environment["GIT_INDEX_FILE"]).rename(git_directory / "index")
        if plan.content_commit != plan.commit:
            await self._write_indexes(git, git.directory, plan)

    def _create_root_directory(self, git_directory: Path, plan: CheckoutPlan) -> None:
        self._create_directory(git_directory, plan)
        if self._packed_tags:
            (git_directory / "packed-refs").write_bytes(self._packed_tags)
        shallow_file = self._mirror_directory / "shallow"
        if shallow_file.exists():
            shutil.copy(shallow_file, git_directory)

    def _create_directory(self, git_directory: Path, plan: CheckoutPlan) -> None:
        # With a URL, a submodule counts as initialized, so `git submodule update` does nothing.
        sections = [
            f'[submodule "{submodule.name}"]\nurl = /dev/null'
            for submodule in plan.submodules
            if _SUBMODULE_NAME_PATTERN.fullmatch(submodule.name)
        ]
        config = "\n".join([_GIT_CONFIG, *sections])
        create_repository(
            git_directory, head=plan.commit, config=config, attributes=CHECKOUT_ATTRIBUTES
        )
        (git_directory / "objects/info/alternates").write_text(self._alternates)

    async def _write_indexes(self, git: GitRunner, tree: Path, plan: CheckoutPlan) -> None:
        """Give `tree` the index of `plan.commit`, and each submodule a repository."""
        git = git.with_environment(GIT_INDEX_FILE=tree / ".git/index")
        await git("read-tree", "--reset", "--end-of-options", plan.commit)
        if plan.lfs_pointers:  # Git has no LFS filter here, so it would report them as modified.
            stdin = join_nul_terminated(plan.lfs_pointers)
            await git("update-index", "--assume-unchanged", "-z", "--stdin", stdin=stdin)
        for submodule, inner_plan in plan.submodules.items():
            inner_tree = tree / os.fsdecode(submodule.path)
            self._create_directory(inner_tree / ".git", inner_plan)
            (inner_tree / ".git/shallow").write_text(f"{inner_plan.commit}\n")
            await self._write_indexes(git, inner_tree, inner_plan)

    @cached_property
    def _packed_tags(self) -> bytes:
        """The mirror's tags at the first checkout, so that all checkouts of a job agree."""
        lines = []
        for path in (self._mirror_directory / "refs/tags").rglob("*"):
            name = os.fsencode(path.relative_to(self._mirror_directory))
            # A concurrent fetch may be replacing or pruning the tag.
            with suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError):
                if not name.endswith(b".lock"):
                    lines.append(b"%s %s\n" % (path.read_bytes().strip(), name))
        return b"".join(lines)
