from datetime import date

import pytest

from app.core.errors import JanitorError
from app.git.command import GitRunner
from app.release.plan import plan_release
from app.release.unreleased_commits import (
    list_local_tags,
    read_unreleased_history,
    verify_tagged_version,
)
from tests.support.repositories.git import LocalRepo

TODAY = date(2027, 1, 2)
PYPROJECT = (
    '[project]\nname = "a"\ndynamic = ["version"]\n[tool.hatch.version]\npath = '
    '"a/meta/number.py"\n'
)


@pytest.fixture
def repo(tmp_path):
    repo = LocalRepo.create(tmp_path / "checkout", {"a.py": "0"})
    repo.commit({"a.py": "1"}, "feat!: break long ago")
    repo.commit({"a.py": "2"}, "Release 1.2.0")
    repo.git("tag", "v1.2.0")
    return repo


def get_git(repo):
    return GitRunner.create_isolated(repo.path / ".git")


async def read_history(repo, other_tags=None, **options):
    tags = await list_local_tags(get_git(repo)) | (other_tags or {})
    return await read_unreleased_history(
        get_git(repo), repo.git("rev-parse", "HEAD"), tags, **options
    )


@pytest.mark.parametrize("has_tagged_commit", [True, False])
async def test_unreleased_after_history_rewrite_counts_from_rewritten_commit(
    repo, has_tagged_commit
):
    repo.git("commit", "--amend", "--message", "Release 1.2.0\n\nRewritten.")
    repo.commit({"a.py": "3"}, "fix: round")
    history = await read_history(repo, None if has_tagged_commit else {"v1.2.0": "1" * 40})
    assert [commit.message.strip() for commit in history.commits] == ["fix: round"]
    assert plan_release(history, TODAY).tag == "v1.2.1"


@pytest.mark.parametrize(("branch", "expected"), [("main", "v2.0.1"), ("oldstable", "v1.2.1")])
async def test_higher_tag_on_other_branch_sets_version_only_on_default_branch(
    repo, branch, expected
):
    repo.switch("other", "main")
    repo.commit({"b.py": ""}, "Release 2.0.0")
    repo.git("tag", "v2.0.0")
    repo.switch("main")
    repo.commit({"a.py": "3"}, "fix: round")
    history = await read_history(repo, branch=branch, default_branch="main")
    assert (plan_release(history, TODAY).tag, len(history.commits)) == (expected, 1)


async def test_unreleased_ignores_prerelease_that_a_lower_release_contains(repo):
    repo.git("tag", "v2.0.0-beta.1", "HEAD~")
    repo.commit({"a.py": "3"}, "fix: round")
    assert plan_release(await read_history(repo), TODAY).tag == "v1.2.1"


async def test_promotion_lists_changes_of_whole_prerelease_series(repo):
    repo.commit({"a.py": "3"}, "feat: gadgets")
    repo.git("tag", "v1.3.0-rc.1")
    release_plan = plan_release(await read_history(repo), TODAY, "final")
    assert (release_plan.tag, [change.summary for change in release_plan.changes]) == (
        "v1.3.0",
        ["gadgets"],
    )


async def test_verify_tagged_version_reads_hatch_version_file_at_commit(repo):
    repo.commit({"pyproject.toml": PYPROJECT, "a/meta/number.py": '__version__ = "1.2.0"\n'})
    await verify_tagged_version(get_git(repo), "HEAD", "v1.2.0")
    with pytest.raises(
        JanitorError,
        match=r"`a/meta/number\.py` states the version 1\.2\.0, but the release is 1\.2\.1",
    ):
        await verify_tagged_version(get_git(repo), "HEAD", "v1.2.1", previous="v1.2.0")
