"""Lists a commit's files, and creates scratch commits: checkpoints that are never pushed."""

import asyncio
import hashlib
import re
import sys
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import NamedTuple

from app.core.model import Model
from app.git.command import GitRunner

FILE_MODE = "100644"
EXECUTABLE_MODE = "100755"
SYMLINK_MODE = "120000"
SUBMODULE_MODE = "160000"
REGULAR_MODES = (FILE_MODE, EXECUTABLE_MODE)


class GitIdentity(Model):
    name: str
    email: str


SCRATCH_AUTHOR = GitIdentity(name="scratch", email="scratch@localhost")
SCRATCH_MESSAGE = "Work in progress\n"
# A fixed time gives the same edits the same SHA. It is in the future because git expects a
# commit's parents to be older.
SCRATCH_TIME = "4000000000 +0000"


class TreeEntry(NamedTuple):
    """A file that is stored in the repository."""

    mode: str
    sha: str
    size: int


class FileContent(NamedTuple):
    """A file that is not stored yet."""

    mode: str
    data: bytes


TreeLister = Callable[[str], Awaitable[Mapping[bytes, TreeEntry]]]  # Lists a commit's files.


async def list_tree_entries(git: GitRunner, commit: str) -> Mapping[bytes, TreeEntry]:
    output = await git("ls-tree", "-r", "-z", "--long", "--end-of-options", commit)
    return await asyncio.to_thread(lambda: dict(map(_parse_entry, output.fields)))


def compute_blob_id(size: int, chunks: Iterable[bytes]) -> str:
    digest = hashlib.sha1(b"blob %d\0" % size, usedforsecurity=False)
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()


async def create_scratch_commit(
    git: GitRunner, parent: str | None, changes: Mapping[bytes, TreeEntry | FileContent | None]
) -> str:
    """Commit `changes` on `parent`, where None deletes a file. With no changes, return `parent`."""
    if parent and not changes:
        return parent
    committer = f"{SCRATCH_AUTHOR.name} <{SCRATCH_AUTHOR.email}> {SCRATCH_TIME}"
    script = [f"commit refs/scratch\nmark :1\ncommitter {committer}\n".encode()]
    script += _format_data_command(SCRATCH_MESSAGE.encode())
    if parent:
        script.append(f"from {parent}\n".encode())
    script += [b"D %s\n" % _quote_path(path) for path, change in changes.items() if change is None]
    for path, change in changes.items():
        if isinstance(change, TreeEntry):
            script.append(
                b"M %s %s %s\n" % (change.mode.encode(), change.sha.encode(), _quote_path(path))
            )
        elif change:
            script.append(b"M %s inline %s\n" % (change.mode.encode(), _quote_path(path)))
            script += _format_data_command(change.data)
    # The reset leaves the ref unwritten, so concurrent calls do not conflict.
    script.append(b"\nget-mark :1\nreset refs/scratch\ndone\n")
    output = await git("fast-import", "--quiet", "--done", stdin=b"".join(script))
    return output.text


async def commit_tree(
    git: GitRunner, tree: str, parents: Iterable[str], message: str, author: GitIdentity
) -> str:
    git = git.with_environment(GIT_AUTHOR_NAME=author.name, GIT_AUTHOR_EMAIL=author.email)
    git = git.with_environment(GIT_COMMITTER_NAME=author.name, GIT_COMMITTER_EMAIL=author.email)
    options = [option for parent in parents for option in ("-p", parent)]
    text = message.replace("\0", "").rstrip() + "\n"
    output = await git(
        "commit-tree", *options, "--end-of-options", tree, stdin=text.encode(errors="replace")
    )
    return output.text


async def create_scratch_commit_from_tree(git: GitRunner, tree: str, *parents: str) -> str:
    git = git.with_environment(
        GIT_AUTHOR_DATE=f"@{SCRATCH_TIME}", GIT_COMMITTER_DATE=f"@{SCRATCH_TIME}"
    )
    return await commit_tree(git, tree, parents, SCRATCH_MESSAGE, SCRATCH_AUTHOR)


def _parse_entry(field: bytes) -> tuple[bytes, TreeEntry]:
    description, _, path = field.partition(b"\t")
    mode, _, sha, size = description.decode().split()
    return path, TreeEntry(sys.intern(mode), sha, 0 if mode == SUBMODULE_MODE else int(size))


def _format_data_command(data: bytes) -> list[bytes]:
    return [b"data %d\n" % len(data), data, b"\n"]


def _quote_path(path: bytes) -> bytes:
    return b'"%s"' % re.sub(rb'["\\\n]', lambda match: b"\\%03o" % ord(match[0]), path)
