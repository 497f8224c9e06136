"""Without GitHub's signature, a branch update is recognized by its tree."""

import pytest

from app.demo.github.activity import merges
from app.github.reads.branch_update import is_app_branch_update, is_trivial_merge


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "result", "expected"),
    [
        ("1", "1", "1", "1", True),
        ("1", "2", "1", "2", True),
        ("1", "1", None, None, True),
        (None, "2", "2", "2", True),
        ("1", "1", "1", "2", False),
        ("1", "1", "2", "1", False),
        (None, None, None, "2", False),
        ("1", "2", "3", "2", False),
    ],
)
def test_is_trivial_merge_requires_the_changed_version(base, ours, theirs, result, expected):
    trees = [{"a": ("100644", sha)} if sha else {} for sha in (base, ours, theirs, result)]

    assert is_trivial_merge(*trees) == expected


@pytest.mark.parametrize("is_forged", [False, True])
async def test_unsigned_branch_update_counts_only_with_merged_tree(github, repo, api, is_forged):
    maintainer = repo.add_user("maintainer", role="write")
    pull = await maintainer.open_pull("topic", {"src/a.txt": "1\n"})
    previous_head = pull.head_sha
    merged_commit = await maintainer.push("main", {"src/b.txt": "1\n"})
    if is_forged:
        merged_commit = await maintainer.push("unread", {"c.txt": "1\n"})
    tree = await repo.git.merge_trees(previous_head, merged_commit)
    await merges.update_branch(pull, github.app.bot, tree)

    updated_pull = await api.fetch_pull(pull.number)

    assert pull.head_sha not in github.site.verified_commits
    assert await is_app_branch_update(api, updated_pull, previous_head) != is_forged
