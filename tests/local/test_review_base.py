"""A local review covers the user's own commits, which in these tests add the files named `own*`."""

import pytest

from app.local.checkout import LocalCheckout
from tests.support.repositories.git import LocalRepo


@pytest.fixture
def origin(tmp_path):
    return LocalRepo.create(tmp_path / "origin", {"start": ""})


@pytest.fixture
def clone(tmp_path, origin):
    origin.git("clone", ".", str(tmp_path / "clone"))
    return LocalRepo(tmp_path / "clone")


async def list_reviewed_files(repo, target_branch=None):
    base = await (await LocalCheckout.find(repo.path)).find_review_base_branch(target_branch)
    return repo.git("diff", "--name-only", f"{base}...HEAD").split()


@pytest.mark.parametrize("target_branch", [None, "main"])
@pytest.mark.parametrize("switch_arguments", [("--create", "topic"), ("--detach",)])
async def test_review_base_stale_local_main_is_ignored(
    origin, clone, switch_arguments, target_branch
):
    origin.commit({"foreign": ""})
    clone.git("fetch")
    clone.git("switch", *switch_arguments, "origin/main")
    clone.commit({"own": ""})

    assert await list_reviewed_files(clone, target_branch) == ["own"]


async def test_review_base_unpushed_commits_on_main_are_reviewed(clone):
    clone.commit({"own": ""})
    assert await list_reviewed_files(clone) == ["own"]

    clone.switch("topic", "main")
    clone.commit({"own2": "2"})
    assert await list_reviewed_files(clone) == ["own", "own2"]


@pytest.mark.parametrize("published_name", ["topic", "another-name"])
async def test_review_base_pushed_topic_branch_is_reviewed(clone, published_name):
    clone.switch("topic", "origin/main")
    clone.commit({"own": ""})
    clone.git("push", "--set-upstream", "origin", f"topic:{published_name}")

    assert await list_reviewed_files(clone) == ["own"]


@pytest.mark.parametrize("newer_remote", ["origin", "upstream"])
async def test_review_base_newer_of_two_remotes_is_used(origin, clone, newer_remote):
    clone.git("remote", "add", "upstream", str(origin.path))
    clone.git("fetch", "upstream")
    origin.commit({"foreign": ""})
    clone.git("fetch", newer_remote)
    clone.git("switch", "--no-track", "--create", "topic", f"{newer_remote}/main")
    clone.commit({"own": ""})

    assert await list_reviewed_files(clone) == ["own"]


@pytest.mark.parametrize(
    ("is_author", "expected_files"), [(True, ["own", "pushed"]), (False, ["own"])]
)
async def test_review_base_main_of_fork_reviews_only_the_users_commits(
    origin, clone, is_author, expected_files
):
    clone.git("remote", "add", "upstream", str(origin.path))
    clone.git("fetch", "upstream")
    origin.commit({"pushed": ""})
    clone.git("pull", "origin", "main")
    clone.git("config", "user.name", "User")
    clone.git(
        "config",
        "user.email",
        origin.git("log", "-1", "--format=%ae") if is_author else "other@example.com",
    )
    clone.commit({"own": "1"})

    assert await list_reviewed_files(clone) == expected_files


async def test_review_base_branch_created_from_release_branch_uses_it(origin, clone):
    origin.switch("release-1", "main")
    origin.commit({"foreign": ""})
    clone.git("fetch")
    clone.switch("backport", "origin/release-1")
    clone.commit({"own": ""})

    assert await list_reviewed_files(clone) == ["own"]


async def test_review_base_deployment_remote_is_ignored(origin, clone):
    clone.commit({"own": ""})
    clone.git("remote", "add", "production", str(clone.path))
    clone.git("fetch", "production")

    assert await list_reviewed_files(clone) == ["own"]


async def test_review_base_without_remote_is_local_default_branch(origin):
    assert await list_reviewed_files(origin) == []

    origin.switch("topic", "main")
    origin.commit({"own": ""})
    assert await list_reviewed_files(origin) == ["own"]
