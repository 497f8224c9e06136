import pytest

from app.core.proposal import StartPoint
from app.domain.records.pulls.review import CompletedReview, PullRevision
from bots.review.analysis.scope import (
    MAX_PART_CHARACTERS,
    ReviewScope,
    get_touched_lines,
    split_diff,
)
from bots.shared.review_settings import ReviewSettings
from tests.support.repositories.git import LocalRepo
from tests.support.scripts.reviews import render_numbered_lines

BASE_FILES = {"a.py": render_numbered_lines(60), "b.py": "b = 0\n", "c.py": "c = 0\n"}
FIRST_PUSH_FILES = {"a.py": render_numbered_lines(60, line_30="mine = 1"), "b.py": "b = 1\n"}
UPSTREAM_FILES = {"a.py": render_numbered_lines(60, line_2="theirs = 1"), "c.py": "c = 1\n"}
MERGED_LINES = {"line_2": "theirs = 1", "line_30": "mine = 1"}


async def load_scope(repo, directory, base="main"):
    git = await repo.open_or_create_job_repository(directory)
    start = StartPoint(
        commit=repo.head,
        target_commit=repo.head,
        branch="",
        merge_base=repo.git("merge-base", base, "HEAD"),
    )
    return git, start, await ReviewScope.from_start(git, start, ReviewSettings())


async def create_review(repo, directory, base="main"):
    git, start, scope = await load_scope(repo, directory, base)
    return CompletedReview(
        revision=PullRevision(head=start.commit, base=base, description=""),
        merge_base=start.merge_base,
        files=scope.fingerprints,
        skipped_files=scope.excluded_paths,
        rounds=1,
        examined_head=start.commit,
        content=await scope.build_reviewed_content(git, start, commit_count=1),
    )


async def list_changes_since(repo, directory, last_review):
    git, start, scope = await load_scope(repo, directory)
    diff = await scope.get_diff_since(git, start, last_review)
    return [
        line for file in diff.files for hunk in file.hunks for line in hunk.lines if line[0] != " "
    ]


@pytest.mark.parametrize("update", ["rebase", "merge"])
@pytest.mark.parametrize(
    ("pushed", "expected"),
    [
        ({}, []),
        ({"uv.lock": "x\n"}, ["-value_30 = 30", "+mine = 1", "-b = 0", "+b = 1"]),
        (
            {"a.py": render_numbered_lines(60, **MERGED_LINES, line_50="new = 1")},
            ["-value_50 = 50", "+new = 1"],
        ),
        ({"b.py": "b = 0\n"}, ["-b = 1", "+b = 0"]),
        ({"c.py": "c = 2\n"}, ["-c = 1", "+c = 2"]),
        ({"a.py": None, "z.py": render_numbered_lines(60, **MERGED_LINES)}, []),
    ],
)
async def test_diff_since_base_merge_omits_upstream_changes(tmp_path, update, pushed, expected):
    repo = LocalRepo.create(tmp_path / "origin", BASE_FILES)
    repo.switch("topic", "main")
    repo.commit(FIRST_PUSH_FILES)
    last_review = await create_review(repo, tmp_path)
    repo.switch("main")
    repo.commit(UPSTREAM_FILES)
    repo.switch("topic")
    repo.git(update, "main")
    repo.commit(pushed)
    assert await list_changes_since(repo, tmp_path, last_review) == expected


async def test_diff_since_conflicted_file_is_shown_in_full(tmp_path):
    repo = LocalRepo.create(tmp_path / "origin", BASE_FILES)
    repo.switch("topic", "main")
    repo.commit(FIRST_PUSH_FILES)
    last_review = await create_review(repo, tmp_path)
    repo.switch("main")
    repo.commit({"b.py": "b = 2\n"})
    repo.switch("redone", "main")
    repo.commit(FIRST_PUSH_FILES | {"b.py": "b = 3\n"})
    assert await list_changes_since(repo, tmp_path, last_review) == ["-b = 2", "+b = 3"]


async def test_diff_since_retargeted_stack_includes_added_changes(tmp_path):
    repo = LocalRepo.create(tmp_path / "origin", BASE_FILES)
    repo.switch("below", "main")
    repo.commit({"a.py": render_numbered_lines(60, line_2="theirs = 1")})
    repo.switch("topic", "below")
    repo.commit({"a.py": render_numbered_lines(60, **MERGED_LINES)})
    last_review = await create_review(repo, tmp_path, base="below")
    assert "+theirs = 1" in await list_changes_since(repo, tmp_path, last_review)


async def create_diff(directory, old, new):
    repo = LocalRepo.create(directory / "origin", {"a": old})
    base = repo.head
    head = repo.commit({"a": new})
    return await (await repo.open_or_create_job_repository(directory)).diff(base, head)


@pytest.mark.parametrize(
    ("new", "lines"),
    [
        ("1 2 x 4 5", {3}),
        ("1 2 4 5", {2, 3}),
        ("x 1 2 3 4 5 y", {1, 7}),
        ("1 x y 3 5", {2, 3, 4, 5}),
    ],
)
async def test_get_touched_lines_by_edit_returns_new_line_numbers(tmp_path, new, lines):
    diff = await create_diff(tmp_path, "1\n2\n3\n4\n5\n", new.replace(" ", "\n") + "\n")
    assert get_touched_lines(diff.files[0]) == lines


@pytest.mark.parametrize(
    "text", [render_numbered_lines(30_000), "x" * 600_000], ids=["many lines", "one line"]
)
async def test_split_diff_oversized_file_keeps_every_line(tmp_path, text):
    diff = await create_diff(tmp_path, "", text)
    parts = split_diff(diff, max_parts=10)
    heading = f"{diff.files[0].header}(continued from the part before)\n"
    assert (
        "".join(chunk.removeprefix(heading) for part in parts for chunk in part.chunks)
        == diff.files[0].numbered_text
    )
    assert all(
        part.paths == ["a"] and part.character_count <= MAX_PART_CHARACTERS for part in parts
    )


async def test_split_diff_with_context_window_fills_at_most_a_quarter_of_it(tmp_path):
    diff = await create_diff(tmp_path, "", render_numbered_lines(3000))

    parts = split_diff(diff, max_parts=10, context_window=16_000)

    assert len(parts) > 1
    assert max(part.character_count for part in parts) / 4 <= 4000
