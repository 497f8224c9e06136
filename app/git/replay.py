"""Replays a change on another base with git's three-way merge, regardless of either history."""

from app.git.objects import create_scratch_commit_from_tree
from app.git.repository import GitRepository, MergeTreeResult


async def replay_change(git: GitRepository, *, base: str, head: str, onto: str) -> MergeTreeResult:
    """Apply the difference between the trees of `base` and `head` to the tree of `onto`.

    The result's `commit` is a scratch commit whose only parent is `onto`, so nothing from the
    history of `base` is reachable from it. It holds conflict markers if `conflicts` is not empty.
    """
    # `merge-tree --merge-base` needs git 2.40, so build a history with `base` as the merge base.
    root = await create_scratch_commit_from_tree(git.run, f"{base}^{{tree}}")
    ours = await create_scratch_commit_from_tree(git.run, f"{onto}^{{tree}}", root)
    theirs = await create_scratch_commit_from_tree(git.run, f"{head}^{{tree}}", root)
    merge = await git.merge(ours, theirs)
    commit = await create_scratch_commit_from_tree(git.run, f"{merge.commit}^{{tree}}", onto)
    return MergeTreeResult(commit=commit, conflicts=merge.conflicts)


async def get_tree_id(git: GitRepository, commit: str) -> str:
    """Return the object ID of the root tree of `commit`."""
    return (await git.run("rev-parse", "--verify", "--end-of-options", f"{commit}^{{tree}}")).text
