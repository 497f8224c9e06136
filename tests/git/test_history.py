import pytest

from app.git.history import CommitConventions, detect_commit_conventions, find_hotspots
from tests.support.repositories.git import LocalRepo


async def test_find_hotspots_counts_small_commits_to_existing_files(tmp_path):
    origin = LocalRepo.create(
        tmp_path / "origin",
        dict.fromkeys(["a b.py", "café.py", "c", *map(str, range(40))], "import"),
    )
    for index, names in enumerate(
        [["a b.py", "café.py", "gone"], [], ["a b.py", "café.py"], ["a b.py", "c", "1"]]
    ):
        origin.commit(dict.fromkeys(names, str(index)))
    head = origin.commit({"gone": None})

    git = await origin.open_or_create_job_repository(tmp_path)
    hotspots = await find_hotspots(git, head, is_excluded=str.isdigit)

    assert hotspots.churn == [("a b.py", 3), ("café.py", 2), ("c", 1)]
    assert hotspots.pairs == [("a b.py", "café.py", 2)]


@pytest.mark.parametrize(
    ("message", "conventional", "sign_off"),
    [
        ("Fix the parser", False, False),
        ("parser: fix it", False, False),
        ("fix(parser)!: fix it", True, False),
        ("Fix it\n\nSigned-off-by: maintainer <maintainer@example.com>", False, True),
    ],
)
async def test_detect_conventions_follows_human_majority(tmp_path, message, conventional, sign_off):
    origin = LocalRepo.create(
        tmp_path / "origin", {".github/PULL_REQUEST_TEMPLATE.md": "\ufeff## Why\r\n"}
    )
    for _ in range(2):
        origin.commit({}, message)
    for _ in range(4):
        origin.git(
            "commit",
            "--allow-empty",
            "--signoff",
            "--author=updater[bot] <bot@example.com>",
            "-m",
            "chore: bump",
        )

    assert await detect_commit_conventions(
        await origin.open_or_create_job_repository(tmp_path), origin.head
    ) == CommitConventions(
        subjects=[message.split("\n")[0]] * 2 + ["Start"],
        conventional=conventional,
        sign_off=sign_off,
        pull_template="## Why\n",
    )


async def test_empty_repository_has_no_conventions_or_hotspots(tmp_path):
    git = await LocalRepo.create(tmp_path / "origin").open_or_create_job_repository(tmp_path)
    empty = await git.create_empty_commit()
    assert await detect_commit_conventions(git, empty) == CommitConventions(
        subjects=[], conventional=False, sign_off=False, pull_template=""
    )
    assert (await find_hotspots(git, empty, str.isdigit)).churn == []
