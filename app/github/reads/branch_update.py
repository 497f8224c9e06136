"""Recognizes the merge commit with which GitHub updates a branch at the App's request."""

import asyncio

from pydantic import AliasPath, Field

from app.core.model import Model
from app.github.models import Pull
from app.github.reads.commits import ParentCommit, fetch_base_commit, fetch_divergence, is_ancestor
from app.github.reads.linked_tree import fetch_recursive_tree
from app.github.reads.repository import RepositoryApi

FileVersions = dict[str, tuple[str, str]]  # The mode and the SHA of each path.


class _AttributedCommit(Model):
    parents: tuple[ParentCommit, ...]
    author: str = Field(validation_alias=AliasPath("author", "email"))
    committer: str = Field(validation_alias=AliasPath("committer", "email"))
    verified: bool = Field(validation_alias=AliasPath("verification", "verified"))


async def is_app_branch_update(github: RepositoryApi, pull: Pull, previous_head: str) -> bool:
    """Return whether the head of `pull` only merges its base branch into `previous_head`.

    Anyone can push a commit with the same author and committer, but not with GitHub's signature.
    Enterprise Server signs nothing by default, so an unsigned commit is judged by its tree.
    """
    commit = await github.fetch_model(_AttributedCommit, f"/git/commits/{pull.head.sha}")
    is_authored_by_app = commit.author.partition("@")[0].endswith(f"+{github.app.login}")
    is_merge_of_previous_head = len(commit.parents) == 2 and commit.parents[0].sha == previous_head
    if not (is_authored_by_app and is_merge_of_previous_head):
        return False
    if commit.committer.startswith("noreply@") and commit.verified:
        return True

    merged_commit = commit.parents[1].sha
    base_commit = await fetch_base_commit(github, pull)
    if not await is_ancestor(github, ancestor=merged_commit, descendant=base_commit):
        return False
    divergence = await fetch_divergence(github, base=merged_commit, head=previous_head)
    if not divergence.merge_base:
        return False
    commits = (divergence.merge_base, previous_head, merged_commit, pull.head.sha)
    trees = await asyncio.gather(*(_fetch_file_versions(github, sha) for sha in commits))
    complete_trees = [tree for tree in trees if tree is not None]
    return len(complete_trees) == len(trees) and is_trivial_merge(*complete_trees)


def is_trivial_merge(
    base: FileVersions, ours: FileVersions, theirs: FileVersions, result: FileVersions
) -> bool:
    """Return whether `result` takes each file from the side that changed it.

    A file that both sides changed differently cannot be checked without merging its lines.
    """
    for path in {*base, *ours, *theirs, *result}:
        changed_versions = {ours.get(path), theirs.get(path)} - {base.get(path)}
        if (changed_versions or {base.get(path)}) != {result.get(path)}:
            return False
    return True


async def _fetch_file_versions(github: RepositoryApi, commit: str) -> FileVersions | None:
    """Return None if the tree is too large for GitHub to list."""
    tree = await fetch_recursive_tree(github, commit)
    if tree.truncated:
        return None
    return {entry.path: (entry.mode, entry.sha) for entry in tree.tree if entry.type != "tree"}
