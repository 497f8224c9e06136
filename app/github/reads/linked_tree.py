"""Reads a commit's symlinks through the API, for callers that have no git mirror."""

from app.core.model import Model
from app.domain.changes.symlinks import TreeWithSymlinks
from app.github.reads.repository import RepositoryApi

SYMLINK_MODE = "120000"
MAX_SYMLINK_READS = 300  # Each distinct symlink target costs one API request.


class _TreeEntry(Model):
    path: str
    mode: str
    type: str
    sha: str


class GitHubTree(Model):
    tree: tuple[_TreeEntry, ...]
    truncated: bool


async def fetch_recursive_tree(github: RepositoryApi, commit: str) -> GitHubTree:
    return await github.fetch_model(GitHubTree, f"/git/trees/{commit}?recursive=1")


async def fetch_tree_with_symlinks(github: RepositoryApi, commit: str) -> TreeWithSymlinks | None:
    """Return None if the tree of `commit` is too large to read, so that its links are unknown."""
    tree = await fetch_recursive_tree(github, commit)
    link_shas = {entry.path: entry.sha for entry in tree.tree if entry.mode == SYMLINK_MODE}
    distinct_shas = set(link_shas.values())
    if tree.truncated or len(distinct_shas) > MAX_SYMLINK_READS:
        return None
    texts = {sha: (await github.fetch_blob(sha)).decode(errors="replace") for sha in distinct_shas}
    links = {path: texts[sha] for path, sha in link_shas.items()}
    return TreeWithSymlinks([entry.path for entry in tree.tree], links)
