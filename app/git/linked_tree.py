"""Reads a commit's symlinks from a job's repository."""

from collections.abc import Callable, Collection

from app.core.paths import decode_path
from app.domain.changes.symlinks import TreeWithSymlinks, find_protected_paths
from app.git.objects import SYMLINK_MODE, TreeEntry
from app.git.repository import GitRepository


async def read_linked_tree(git: GitRepository, commit: str) -> TreeWithSymlinks:
    entries = await git.list_entries(commit)
    link_entries = {path: entry for path, entry in entries.items() if entry.mode == SYMLINK_MODE}
    targets = await read_blobs(git, link_entries.values())
    links = dict(zip(map(decode_path, link_entries), map(decode_path, targets), strict=True))
    return TreeWithSymlinks([decode_path(path) for path in entries], links)


async def read_blobs(git: GitRepository, entries: Collection[TreeEntry]) -> list[bytes]:
    """Return the content of each of `entries`, with one git process."""
    if not entries:
        return []
    request = "".join(f"{entry.sha}\n" for entry in entries)
    output = (await git.run("cat-file", "--batch", stdin=request.encode())).stdout
    contents = []
    offset = 0
    for entry in entries:
        offset = output.index(b"\n", offset) + 1  # Skip the object's header line.
        contents.append(output[offset : offset + entry.size])
        offset += entry.size + 1
    return contents


async def read_protected_paths(
    git: GitRepository,
    paths: Collection[str],
    is_protected: Callable[[str], bool],
    *,
    base: str,
    head: str,
) -> set[str]:
    """Return those of `paths` that a change from `base` to `head` may not touch."""
    base_tree = await read_linked_tree(git, base)
    head_tree = await read_linked_tree(git, head)
    return find_protected_paths(paths, is_protected, base_tree, head_tree)
