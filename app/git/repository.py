"""A job's own repository. It stores every object that the job creates, and is never pruned."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from async_lru import alru_cache

from app.core.errors import JanitorError
from app.core.model import Model
from app.core.paths import decode_path, encode_path, is_safe_path, list_parent_directories
from app.domain.changes.diff import Diff
from app.git.checkout.git_directory import GitDirectoryWriter
from app.git.checkout.layers import LayerWriter
from app.git.checkout.planner import CheckoutPlanner
from app.git.checkout.submodules import CommitFetcher
from app.git.command import GitCommandError, GitRunner, SizeLimitError, join_nul_terminated
from app.git.copied_worktree import CopiedWorktree
from app.git.notebook_diff import mask_notebook_outputs
from app.git.objects import (
    EXECUTABLE_MODE,
    FILE_MODE,
    FileContent,
    GitIdentity,
    TreeEntry,
    TreeLister,
    commit_tree,
    compute_blob_id,
    create_scratch_commit,
    create_scratch_commit_from_tree,
)
from app.git.remote import GitRemote, PushRejectedError, get_remote_head, push_commit
from app.git.tree_listing import IncrementalTreeLister
from app.system.untrusted_directory import remove_tree

__all__ = [
    "GitCommit",
    "GitIdentity",
    "GitRepository",
    "MergeTreeResult",
    "PushRejectedError",
    "SizeLimitError",
]

MAX_DIFF_BYTES = 32 * 2**20
MAX_DIFF_LINES = 500_000
MAX_CACHED_TREES = 8

# Matches GitHub's diffs: rename detection, and three lines of context.
_DIFF_ARGUMENTS = (
    "diff-tree",
    "-r",
    "-z",
    "--raw",
    "--patch",
    "--unified=3",
    "--find-renames",
    "--no-ext-diff",
    "--no-textconv",
)


class GitCommit(Model):
    sha: str
    parents: tuple[str, ...]
    author: GitIdentity
    message: str


class MergeTreeResult(Model):
    commit: str  # A scratch commit with both parents. Conflicting files have conflict markers.
    conflicts: tuple[str, ...]


class GitRepository:
    def __init__(self, directory: Path, mirror: Path, fetch_submodule: CommitFetcher) -> None:
        self.directory = directory
        self.object_directories = (directory / "objects", mirror / "objects")
        # The alternate is set in the environment, since an alternates file would expose the
        # mirror's path inside the sandbox.
        runner = GitRunner.create_isolated(directory).with_alternates(mirror / "objects")
        self._shallow_file = mirror / "shallow"
        self.run = runner.with_environment(GIT_SHALLOW_FILE=self._shallow_file)
        # Commits are immutable, and starting git costs more than any use of its output.
        self.list_entries: TreeLister = alru_cache(maxsize=MAX_CACHED_TREES)(
            IncrementalTreeLister(self.run, mirror).list_entries
        )
        self.checkouts = CheckoutPlanner(
            directory.with_name(f"{directory.name}-checkout"),
            self.object_directories,
            self.list_entries,
            fetch_submodule,
            lfs_directory=mirror / "lfs",
        )
        self.mounts = {
            path: f"/git/objects-{index}"
            for index, path in enumerate(self.checkouts.object_directories)
        }
        self._git_directory_writer = GitDirectoryWriter(mirror, list(self.mounts.values()))
        self.layer_writer = LayerWriter(self.run, self.checkouts, self._git_directory_writer)

    def read_shallow_commits(self) -> bytes:
        """Return the list of commits at which the mirror's history ends."""
        try:
            return self._shallow_file.read_bytes()
        except FileNotFoundError:
            return b""

    async def has_commit(self, commit: str) -> bool:
        options = ("--verify", "--quiet", "--end-of-options")
        output = await self.run("rev-parse", *options, f"{commit}^{{commit}}", ok=(0, 1))
        return output.exit_code == 0

    async def create_empty_commit(self) -> str:
        """Return the placeholder for the head of a repository that has no commits."""
        return await create_scratch_commit(self.run, None, {})

    async def read_file(self, commit: str, path: str) -> bytes | None:
        """Return the content of `path`, or None if it is not a regular file in `commit`."""
        entry = (await self.list_entries(commit)).get(encode_path(path))
        if entry and entry.mode in (FILE_MODE, EXECUTABLE_MODE):
            return await self.read_blob(entry.sha)
        return None

    async def read_blob(self, sha: str) -> bytes:
        return (await self.run("cat-file", "--end-of-options", "blob", sha)).stdout

    async def list_files(self, commit: str) -> list[str]:
        return [decode_path(path) for path in await self.list_entries(commit)]

    async def find_generated_paths(self, commit: str, paths: Iterable[str]) -> set[str]:
        """Return the `paths` that `.gitattributes` in `commit` marks as generated or vendored."""
        stdin = join_nul_terminated(
            [path for path in map(encode_path, paths) if is_safe_path(path)]
        )
        attributes = ("linguist-generated", "linguist-vendored")
        with TemporaryDirectory(dir=self.directory) as directory:
            git = self.run.with_environment(GIT_INDEX_FILE=Path(directory, "index"))
            await git("read-tree", "--end-of-options", commit)
            output = await git("check-attr", "--cached", "-z", "--stdin", *attributes, stdin=stdin)
        # The fields repeat in the order path, attribute, value.
        path_values = zip(output.fields[::3], output.fields[2::3], strict=True)
        return {decode_path(path) for path, value in path_values if value in (b"set", b"true")}

    async def find_merge_base(self, first_commit: str, second_commit: str) -> str | None:
        output = await self.run(
            "merge-base", "--end-of-options", first_commit, second_commit, ok=(0, 1)
        )
        # Git exits with 1 both for unrelated histories and for an unreadable commit.
        if output.exit_code != 0 and output.stderr:
            raise GitCommandError("merge-base", output.stderr)
        return output.text or None

    async def is_ancestor(self, ancestor: str, descendant: str) -> bool:
        output = await self.run(
            "merge-base", "--is-ancestor", "--end-of-options", ancestor, descendant, ok=(0, 1)
        )
        return output.exit_code == 0

    async def log(
        self, base: str | None, head: str, limit: int = 250, *, first_parent: bool = False
    ) -> list[GitCommit]:
        """Return up to `limit` commits that `head` has and `base` lacks, newest first."""
        options = ["-z", "--date-order", f"--max-count={limit}", "--format=%H%n%P%n%an%n%ae%n%B"]
        if first_parent:
            options.append("--first-parent")
        revision_range = f"{base}..{head}" if base else head
        output = await self.run("log", *options, "--end-of-options", revision_range, "--")
        return [_parse_log_record(record) for record in output.fields]

    async def diff(self, base: str, head: str) -> Diff:
        with suppress(SizeLimitError):
            output = await self.run(
                *_DIFF_ARGUMENTS, "--end-of-options", base, head, "--", limit=MAX_DIFF_BYTES
            )
            if output.stdout.count(b"\n") <= MAX_DIFF_LINES:
                diff = await asyncio.to_thread(Diff.parse, output.stdout)
                return await mask_notebook_outputs(diff, self.read_blob)
        raise SizeLimitError(
            f"The diff is over the limit of {MAX_DIFF_LINES:,} lines "
            f"or {MAX_DIFF_BYTES // 2**20} MB.",
            "Split the change into smaller ones.",
        )

    async def create_commit(
        self, content: str, *, parents: Sequence[str], message: str, author: GitIdentity
    ) -> str:
        """Create a commit to push, with the tree of the commit `content`.

        The placeholder from `create_empty_commit` is dropped from `parents`.
        """
        empty_commit = await self.create_empty_commit()
        real_parents = [parent for parent in parents if parent != empty_commit]
        return await commit_tree(self.run, f"{content}^{{tree}}", real_parents, message, author)

    async def overlay_paths(self, onto: str, source: str, paths: Iterable[str]) -> str:
        """Return a scratch commit on `onto` in which `paths` are as in `source`, even if absent."""
        old_entries = await self.list_entries(onto)
        new_entries = await self.list_entries(source)
        changes = {
            path: new_entries.get(path)
            for path in map(encode_path, paths)
            if new_entries.get(path) != old_entries.get(path)
        }
        return await create_scratch_commit(self.run, onto, changes)

    async def commit_files(self, onto: str, files: Mapping[str, bytes | None]) -> str:
        """Return a scratch commit on `onto` that writes `files`. None deletes a file."""
        old_entries = await self.list_entries(onto)
        contents = {encode_path(path): data for path, data in files.items()}
        deleted_paths = {path for path, data in contents.items() if data is None}
        final_paths = (old_entries.keys() | contents.keys()) - deleted_paths
        directories = {
            directory for path in final_paths for directory in list_parent_directories(path)
        }
        changes: dict[bytes, FileContent | None] = {}
        for path, data in contents.items():
            is_below_file = not final_paths.isdisjoint(list_parent_directories(path))
            has_conflict = data is not None and (path in directories or is_below_file)
            if has_conflict or not is_safe_path(path):
                raise JanitorError(
                    f"No file can be written at {decode_path(path)!r}.",
                    "Use a relative path outside `.git` that names no directory and leads through "
                    "no file or link.",
                )
            old_entry = old_entries.get(path)
            if data is None:
                if old_entry:
                    changes[path] = None
                continue
            mode = EXECUTABLE_MODE if old_entry and old_entry.mode == EXECUTABLE_MODE else FILE_MODE
            if old_entry != TreeEntry(mode, compute_blob_id(len(data), [data]), len(data)):
                changes[path] = FileContent(mode, data)
        return await create_scratch_commit(self.run, onto, changes)

    async def merge(self, ours: str, theirs: str) -> MergeTreeResult:
        options = ("--write-tree", "-z", "--name-only", "--no-messages")
        output = await self.run("merge-tree", *options, "--end-of-options", ours, theirs, ok=(0, 1))
        if not output.fields:  # Git exits with 1 both for conflicts and for an unknown commit.
            raise GitCommandError("merge-tree", output.stderr)
        tree, *conflicts = output.fields
        commit = await create_scratch_commit_from_tree(self.run, tree.decode(), ours, theirs)
        return MergeTreeResult(commit=commit, conflicts=tuple(map(decode_path, conflicts)))

    async def push(
        self, remote: GitRemote, commit: str, branch: str, *, replaces: str | None = None
    ) -> None:
        """Push `commit`, with force only if `branch` is at `replaces`. Raises PushRejectedError."""
        await push_commit(self.run, remote, commit, branch, replaces=replaces)

    async def get_remote_head(self, remote: GitRemote, branch: str) -> str | None:
        return await get_remote_head(self.run, remote, branch)

    def create_worktree(self, path: Path) -> CopiedWorktree:
        return CopiedWorktree(path.absolute(), self.run, self.checkouts, self._git_directory_writer)

    async def remove_checkout_objects(self) -> None:
        """Delete the submodule and LFS objects, once no worktree is in use."""
        await asyncio.to_thread(remove_tree, self.checkouts.directory)


def _parse_log_record(record: bytes) -> GitCommit:
    sha, parents, name, email, message = record.decode(errors="replace").split("\n", 4)
    return GitCommit(
        sha=sha,
        parents=tuple(parents.split()),
        author=GitIdentity(name=name, email=email),
        message=message.rstrip(),
    )
