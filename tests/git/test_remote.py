"""Fetching and pushing over HTTP, against the simulated GitHub."""

import pytest

from app.demo.github import SimulatedGitHub
from app.git.mirror import GitRemote, MirrorStore
from app.git.remote import PushRejectedError, RemoteAccessDeniedError, RemoteUnreachableError
from app.git.repository import GitIdentity

MAIN = "refs/heads/main"


@pytest.fixture
async def github():
    async with SimulatedGitHub() as github:
        yield github


@pytest.fixture
async def repo(github):
    return await github.create_repository("acme/widgets", {"a.py": "1\n"}, private=True)


@pytest.fixture
def remote(github, repo):
    async def get_token():
        return github.create_token("acme")

    return GitRemote(repo.clone_url, get_token)


@pytest.fixture
def mirror(tmp_path):
    return MirrorStore(tmp_path).get_mirror("1")


@pytest.fixture
def push_change(tmp_path, mirror, remote):
    async def push_change(files, branch):
        head = (await mirror.fetch(remote, MAIN))[MAIN]
        git = await mirror.open_or_create_job_repository(tmp_path / "job")
        author = GitIdentity(name="janitor[bot]", email="bot@example.com")
        commit = await git.create_commit(
            await git.commit_files(head, files), parents=[head], message="Refactor", author=author
        )
        await git.push(remote, commit, branch)
        assert await git.get_remote_head(remote, branch) == commit

    return push_change


async def test_fetch_without_new_commits_only_lists_refs(github, mirror, remote):
    first = await mirror.fetch(remote, MAIN)
    github.expire_tokens()
    before = len(github.exchanges)

    assert await mirror.fetch(remote, MAIN, "refs/heads/missing") == first
    assert [call.operation for call in github.exchanges[before:]] == ["git:refs", "git:fetch"]


async def test_fetch_without_token_fails_without_prompt(mirror, repo):
    with pytest.raises(RemoteAccessDeniedError):
        await mirror.fetch(GitRemote(repo.clone_url), MAIN)


async def test_push_after_workflow_check_timeout_is_retried(github, repo, push_change):
    github.behaviors.workflow_check_timeouts = 1
    await push_change({"a.py": b"2\n"}, "topic")
    assert await repo.read_file("topic", "a.py") == b"2\n"


async def test_push_with_persistent_workflow_check_timeout_names_permission(github, push_change):
    github.behaviors.workflow_check_timeouts = 100
    with pytest.raises(RemoteUnreachableError, match=r"timed out.*Workflows permission"):
        await push_change({"a.py": b"2\n"}, "topic")


async def test_push_follows_renamed_repository(repo, push_change):
    await repo.rename("gadgets")
    await push_change({"a.py": b"2\n"}, "feat/機能")
    assert await repo.read_file("feat/機能", "a.py") == b"2\n"


@pytest.mark.parametrize(
    ("rule", "path", "reason"),
    [
        (None, ".github/workflows/ci.yml", "workflows"),
        ("required_signatures", "a.py", "signatures"),
        ("pull_request", "a.py", "rules"),
    ],
)
async def test_push_rejected_by_github_has_reason(repo, push_change, rule, path, reason):
    if rule:
        repo.add_rule(rule)
    with pytest.raises(PushRejectedError) as raised:
        await push_change({path: b"2\n"}, "main")
    assert raised.value.reason == reason
