import os
import shutil

import pytest

from app.core.errors import JanitorError
from app.git.mirror import MirrorStore
from app.git.repository import GitIdentity
from app.local.checkout import LocalCheckout
from tests.support.repositories.git import Executable, LocalRepo, read_files, write_files

USER = GitIdentity(name="maintainer", email="maintainer@example.com")


@pytest.fixture(autouse=True)
def isolate_git_config(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    monkeypatch.delenv("EMAIL", raising=False)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))


@pytest.fixture
def repo(tmp_path):
    repo = LocalRepo.create(
        tmp_path / "repo", {"a": "1\n", "src/b": "2\n", ".gitignore": "*.log\n"}
    )
    repo.commit({"c": "3\n"})
    return repo


async def import_checkout(tmp_path, repo):
    checkout = await LocalCheckout.find(repo.path)
    mirror = MirrorStore(tmp_path / "mirrors").get_mirror("local")
    await checkout.import_into(mirror, repo.head)
    return checkout, await mirror.open_or_create_job_repository(tmp_path / "job")


async def test_find_in_subdirectory_returns_root(repo):
    checkout = await LocalCheckout.find(repo.path / "src")
    assert checkout.root == repo.path


async def test_checkout_with_detached_head_has_only_default_branch(repo):
    checkout = await LocalCheckout.find(repo.path)
    assert await checkout.get_current_branch() == "main"
    repo.git("switch", "--detach")
    assert await checkout.get_current_branch() is None
    assert await checkout.get_default_branch() == "main"


async def test_is_dirty_detects_untracked_file(repo):
    checkout = await LocalCheckout.find(repo.path)
    assert not await checkout.is_dirty()
    write_files(repo.path, {"new": ""})
    assert await checkout.is_dirty()


async def test_get_identity_reads_git_config(repo):
    checkout = await LocalCheckout.find(repo.path)
    assert await checkout.get_identity() is None
    repo.git("config", "user.name", USER.name)
    repo.git("config", "user.email", USER.email)
    assert await checkout.get_identity() == USER


async def test_resolve_revision_returns_commit(repo):
    checkout = await LocalCheckout.find(repo.path)
    repo.git("tag", "--annotate", "v1", "--message", "One")
    assert [await checkout.resolve_revision(name) for name in ("v1", ":/Change")] == [repo.head] * 2


async def test_default_branch_follows_remote_head(tmp_path, repo):
    repo.switch("trunk", "main")
    repo.git("clone", ".", str(tmp_path / "clone"))
    clone = LocalRepo(tmp_path / "clone")
    checkout = await LocalCheckout.find(tmp_path / "clone")
    assert await checkout.get_default_branch() == "trunk"
    clone.git("branch", "--move", "topic")
    assert await checkout.get_default_branch() == "origin/trunk"


async def test_find_outside_checkout_names_cause(tmp_path):
    with pytest.raises(JanitorError, match="is not inside a git checkout"):
        await LocalCheckout.find(tmp_path)
    with pytest.raises(JanitorError, match="does not exist"):
        await LocalCheckout.find(tmp_path / "nowhere")


async def test_resolve_revision_without_match_names_cause(tmp_path, repo):
    with pytest.raises(JanitorError, match="no commits yet"):
        await (
            await LocalCheckout.find(LocalRepo.create(tmp_path / "empty").path)
        ).resolve_revision("HEAD")
    for revision in ("mian", "--all", "HEAD~9", "HEAD:a", "main..main", "1" * 40):
        with pytest.raises(JanitorError, match=f"no revision `{revision}`"):
            await (await LocalCheckout.find(repo.path)).resolve_revision(revision)


@pytest.mark.parametrize("kind", ["plain", "detached", "shallow", "linked"])
async def test_snapshot_and_create_branch_add_only_objects_and_one_ref(tmp_path, repo, kind):
    other = tmp_path / "other"
    if kind == "detached":
        repo.git("switch", "--detach")
        repo.commit({"d": "on no branch\n"})
    elif kind == "shallow":
        repo.git("clone", "--depth=1", f"file://{repo.path}", str(other))
    elif kind == "linked":
        repo.git("worktree", "add", str(other))
    user = LocalRepo(other) if other.exists() else repo
    hook = Executable(f"#!/bin/sh\ntouch {tmp_path / 'ran'}\n")
    write_files(user.path, {"staged": "4\n"})
    user.git("add", "staged")
    write_files(user.path, {"a": "edited\n", "c": None, "new/file": "5\n", "noise.log": "6\n"})
    write_files(repo.path, {".git/hooks/reference-transaction": hook})
    head = user.head
    before = read_files(tmp_path)

    checkout, git = await import_checkout(tmp_path, user)
    snapshot = await checkout.snapshot_uncommitted(git)
    assert read_files(user.path).keys() == {
        name.split("/", 1)[1] for name in before if name.startswith(user.path.name)
    }
    assert (await git.diff(head, snapshot)).paths == ("a", "c", "new/file", "staged")
    assert [entry.sha for entry in await git.log(None, snapshot)][:2] == [snapshot, head]

    commit = await git.create_commit(snapshot, parents=[head], message="Tidy", author=USER)
    await checkout.create_branch(git, commit, "janitor/tidy")
    for directory in ("job", "job-checkout", "mirrors"):
        shutil.rmtree(tmp_path / directory)

    after = read_files(tmp_path)
    assert before.items() <= after.items()
    assert all(
        "/objects/pack/" in name or name.endswith("/janitor/tidy")
        for name in after.keys() - before.keys()
    )
    assert user.git("show", "janitor/tidy:new/file") == "5"
    user.git("fsck", "--strict")


async def test_snapshot_follows_user_git_config(tmp_path, repo):
    repo.git("config", "core.autocrlf", "true")
    write_files(repo.path, {"a": "1\r\n", ".git/info/exclude": "private\n", "private": "notes"})
    LocalRepo.create(repo.path / "nested")
    checkout, git = await import_checkout(tmp_path, repo)
    assert await checkout.snapshot_uncommitted(git) == repo.head


async def test_snapshot_works_before_first_commit(tmp_path):
    repo = LocalRepo.create(tmp_path / "repo")
    write_files(repo.path, {"a": "1\n"})
    git = await repo.open_or_create_job_repository(tmp_path)
    assert await git.list_files(
        await (await LocalCheckout.find(repo.path)).snapshot_uncommitted(git)
    ) == ["a"]


async def test_import_of_deepened_clone_deepens_mirror(tmp_path, repo):
    repo.git("clone", "--depth=1", f"file://{repo.path}", str(tmp_path / "clone"))
    clone = LocalRepo(tmp_path / "clone")
    for _ in range(2):
        _, git = await import_checkout(tmp_path, clone)
        assert len(await git.log(None, clone.head)) == 1
    clone.git("fetch", "--unshallow")
    await import_checkout(tmp_path, clone)
    assert len(await git.log(None, clone.head)) == 2


async def test_import_of_partial_clone_names_remedy(tmp_path, repo):
    repo.commit({"a": "no longer 1\n"})
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.git("clone", "--filter=blob:none", f"file://{repo.path}", str(tmp_path / "clone"))
    clone = LocalRepo(tmp_path / "clone")
    with pytest.raises(JanitorError, match="`git fetch --refetch --no-filter`"):
        await import_checkout(tmp_path, clone)

    clone.git("fetch", "--refetch", "--no-filter")
    _, git = await import_checkout(tmp_path, clone)
    assert await git.read_file(clone.git("rev-parse", "HEAD~"), "a") == b"1\n"


async def test_create_branch_rejects_existing_or_invalid_name(tmp_path, repo):
    checkout, git = await import_checkout(tmp_path, repo)
    for name, message in {
        "main": "already exists",
        "a b": "allows no branch",
        "-D": "allows no branch",
    }.items():
        with pytest.raises(JanitorError, match=message):
            await checkout.create_branch(git, repo.head, name)
