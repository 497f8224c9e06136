"""When an earlier review carries over, and which content counts as unread."""

import pytest

from bots.review.analysis.scope import NotReviewedError, require_single_merge_base
from tests.support.repositories.repeated_source import render_handlers
from tests.support.repositories.topic_branch import TopicBranch
from tests.support.scripts.reviews import render_numbered_lines

BASE = {
    ".gitattributes": "vendor/** linguist-vendored\n",
    "api.py": render_handlers(),
    "values.py": render_numbered_lines(20),
    "vendor/lib.py": render_numbered_lines(20, line_1="vendored = 1"),
    "uv.lock": "one\n",
}
CHANGE = {"api.py": render_handlers("list_items")}
LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 12\n"


@pytest.fixture
def branch(tmp_path):
    return TopicBranch(tmp_path, BASE)


async def test_diff_since_exact_rebase_within_the_context_lines_is_empty(branch):
    last_review = await branch.commit_and_review(
        {"values.py": render_numbered_lines(20, line_10="mine = 1")}
    )
    branch.push_to_base({"values.py": render_numbered_lines(20, line_8="theirs = 1")})
    branch.force_push(
        {"values.py": render_numbered_lines(20, line_8="theirs = 1", line_10="mine = 1")}
    )

    assert not await branch.get_new_diff(last_review)


@pytest.mark.parametrize("other_files", [{}, {"notes.md": "New.\n"}])
async def test_diff_since_moved_hunk_shows_both_positions(branch, other_files):
    last_review = await branch.commit_and_review(CHANGE)
    branch.force_push({"api.py": render_handlers("export_items")} | other_files)

    file = (await branch.get_new_diff(last_review)).by_path["api.py"]

    assert (file.added_line_count, file.removed_line_count) == (1, 1)


@pytest.mark.parametrize(
    "files", [{"uv.lock": "two\n"}, {"uv.lock": None}, {"vendor/new.py": "x = 1\n"}]
)
async def test_diff_since_change_to_a_skipped_file_requires_a_review(branch, files):
    last_review = await branch.commit_and_review(CHANGE)
    branch.repo.commit(files)

    assert (await branch.get_new_diff(last_review)).paths == ("api.py",)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (
            {"vendor/new.py": render_numbered_lines(9)},
            {"vendor/new.py": None, "new.py": render_numbered_lines(9)},
        ),
        ({"new.py": render_numbered_lines(9) + "\0"}, {"new.py": render_numbered_lines(9)}),
    ],
    ids=["moved out of a vendored directory", "no longer binary"],
)
async def test_diff_since_unread_file_becoming_readable_is_shown_whole(branch, first, second):
    last_review = await branch.commit_and_review(CHANGE | first)
    branch.repo.commit(second)

    assert (await branch.get_new_diff(last_review)).by_path["new.py"].added_line_count == 9


async def test_diff_since_file_no_longer_ignored_is_shown_though_the_trees_are_equal(branch):
    last_review = await branch.commit_and_review(
        CHANGE | {"notes.md": "New.\n"}, ignore_paths=("*.md",)
    )

    assert (await branch.get_new_diff(last_review)).paths == ("notes.md",)


async def test_diff_since_deletion_that_turns_a_copy_into_a_rename_is_shown(branch):
    last_review = await branch.commit_and_review({"copy.py": BASE["values.py"]})
    branch.repo.commit({"values.py": None, "notes.md": "New.\n"})

    assert set((await branch.get_new_diff(last_review)).paths) == {"values.py", "notes.md"}


async def test_diff_since_conflict_resolved_by_dropping_a_file_shows_the_rest(branch):
    last_review = await branch.commit_and_review(
        CHANGE | {"values.py": render_numbered_lines(20, line_5="mine = 1")}
    )
    branch.push_to_base({"values.py": render_numbered_lines(20, line_5="theirs = 1")})
    branch.force_push(CHANGE)

    assert (await branch.get_new_diff(last_review)).paths == ("api.py",)


@pytest.mark.parametrize(
    ("changes", "expected_paths"),
    [({}, ()), ({"rounds": 2}, ("api.py",)), ({"examined_head": "0" * 40}, ("api.py",))],
    ids=["read whole", "read in rounds", "carried over"],
)
async def test_diff_since_review_without_content_is_reused_only_after_a_full_read(
    branch, changes, expected_paths
):
    last_review = await branch.commit_and_review(CHANGE)

    assert (
        await branch.get_new_diff(last_review.replace(content=None, **changes))
    ).paths == expected_paths


async def test_unread_paths_lists_every_kind_of_content_that_is_not_shown(branch):
    files = {
        "uv.lock": "two\n",
        "vendor/lib.py": "",
        "logo.png": b"\0",
        "model.bin": LFS_POINTER,
        "a.snap": "x\n",
    }
    branch.repo.commit(CHANGE | files)
    branch.repo.git("update-index", "--add", "--cacheinfo", f"160000,{'b' * 40},core")
    branch.repo.git("commit", "--message", "Add a submodule")

    _, _, scope = await branch.load_scope(ignore_paths=("*.snap",))

    assert scope.unread_paths == {
        "a.snap": "in `review.ignore_paths`",
        "core": "a submodule",
        "logo.png": "binary",
        "model.bin": "stored in Git LFS",
        "uv.lock": "a lock file",
        "vendor/lib.py": "generated",
    }


async def test_require_single_merge_base_criss_cross_history_raises(branch):
    first_topic_commit = branch.repo.commit(CHANGE)
    branch.push_to_base({"notes.md": "New.\n"})
    branch.repo.git("merge", "main")
    branch.repo.switch("main")
    branch.repo.git("merge", first_topic_commit)
    branch.repo.switch("topic")
    git, start, _ = await branch.load_scope()

    with pytest.raises(NotReviewedError, match="2 merge bases"):
        await require_single_merge_base(git, start)
