import pytest

from app.git.replay import get_tree_id, replay_change
from tests.support.repositories.git import LocalRepo

LINES = "".join(f"line {number}\n" for number in range(20))


@pytest.fixture
def origin(tmp_path):
    return LocalRepo.create(tmp_path / "origin", {"a.txt": LINES})


async def test_replay_change_on_rewritten_base_omits_removed_commit(tmp_path, origin):
    root = origin.head
    base = origin.commit({"secret.txt": "token\n"})
    head = origin.commit({"a.txt": LINES.replace("line 2\n", "edited\n")})
    origin.switch("rewritten", root)
    onto = origin.commit({"a.txt": LINES.replace("line 15\n", "upstream\n")})
    expected = origin.commit(
        {"a.txt": LINES.replace("line 15\n", "upstream\n").replace("line 2\n", "edited\n")}
    )
    git = await origin.open_or_create_job_repository(tmp_path)

    replay = await replay_change(git, base=base, head=head, onto=onto)

    assert replay.conflicts == ()
    assert await get_tree_id(git, replay.commit) == origin.git("rev-parse", f"{expected}^{{tree}}")
    assert [commit.sha for commit in await git.log(None, replay.commit)] == [
        replay.commit,
        onto,
        root,
    ]


async def test_replay_change_on_same_line_reports_conflict(tmp_path, origin):
    base = origin.head
    head = origin.commit({"a.txt": LINES.replace("line 2\n", "edited\n")})
    origin.switch("moved", base)
    onto = origin.commit({"a.txt": LINES.replace("line 2\n", "upstream\n")})
    git = await origin.open_or_create_job_repository(tmp_path)

    assert (await replay_change(git, base=base, head=head, onto=onto)).conflicts == ("a.txt",)
