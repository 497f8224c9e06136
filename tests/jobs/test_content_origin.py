"""Which submodules the service fetches. The simulator's access checks are the oracle."""

from ipaddress import ip_network

import pytest

from app.core.requests import Repository
from app.demo.github import SimulatedGitHub
from app.demo.github.credentials import get_app_key
from app.demo.github.state.git import FileWithMode
from app.git.mirror import MirrorStore
from app.github.app import GitHubApp
from app.github.client import create_http_client
from app.jobs.delivery.branch_writes import get_git_remote
from app.jobs.delivery.content_origin import RemoteContentOrigin

SECRET = "dummy secret\n"


@pytest.fixture
async def github():
    async with SimulatedGitHub() as github:
        yield github


@pytest.fixture
def check_out(github, tmp_path):
    """Add `library` to `repo` as a submodule. Return its file's text, and the omissions."""

    async def check_out(repo, library, *, url=None, is_on_target=True, networks=(), private=None):
        files = {
            ".gitmodules": f'[submodule "lib"]\npath = lib\nurl = {url or library.clone_url}\n',
            "lib": FileWithMode(library.branches["main"], "160000"),
        }
        old_head = repo.branches["main"]
        head = await repo.add_user("maintainer", role="write").push("topic", files)
        async with create_http_client() as http:
            app = GitHubApp(http, github.site.api_url, str(github.app.id), get_app_key())
            repository = Repository(
                id=repo.id,
                owner=repo.owner.login,
                name=repo.name,
                default_branch="main",
                private=repo.private if private is None else private,
            )
            api = await app.create_repository_api(repo.installation.id, repository)
            mirror = MirrorStore(tmp_path / "mirrors").get_mirror("1")
            await mirror.fetch(get_git_remote(api), head)
            git = await mirror.open_or_create_job_repository(tmp_path / head)
            origin = RemoteContentOrigin(get_git_remote(api), api, networks)
            git.checkouts.set_origin(origin, head if is_on_target else old_head)
            tree = git.create_worktree(tmp_path / f"{head}-tree")
            await tree.checkout(head)
        file = tree.path / "lib/file"
        return file.read_text() if file.exists() else None, " ".join(git.checkouts.omissions)

    return check_out


async def create_repositories(github, *, private, library_private=True, owner="acme"):
    repo = await github.create_repository("acme/app", {"a": "1"}, private=private)
    library = await github.create_repository(
        f"{owner}/library", {"file": SECRET}, private=library_private
    )
    return repo, library


async def test_private_submodule_of_private_repository_is_fetched(github, check_out):
    repo, library = await create_repositories(github, private=True)

    assert await check_out(repo, library, url="../library.git") == (SECRET, "")


async def test_public_submodule_that_pull_request_names_is_fetched(github, check_out):
    repo, library = await create_repositories(
        github, private=False, library_private=False, owner="other"
    )

    assert await check_out(repo, library, is_on_target=False) == (SECRET, "")


@pytest.mark.parametrize(
    ("options", "is_on_target", "expected_cause"),
    [
        ({"private": False}, True, "for a public repository"),
        ({"private": True}, False, "only a pull request names"),
        ({"private": True, "owner": "other"}, True, "from another owner"),
    ],
)
async def test_private_submodule_is_refused(
    github, check_out, options, is_on_target, expected_cause
):
    repo, library = await create_repositories(github, **options)

    text, omissions = await check_out(repo, library, is_on_target=is_on_target)

    assert text is None
    assert expected_cause in omissions


async def test_cached_private_submodule_is_refused_once_repository_is_public(github, check_out):
    repo, library = await create_repositories(github, private=True)
    await check_out(repo, library)
    repo.private = False

    text, _ = await check_out(repo, library, private=True)

    assert text is None


@pytest.mark.parametrize(
    ("networks", "is_on_target", "expected_text"),
    [(["127.0.0.0/8"], True, SECRET), (["127.0.0.0/8"], False, None), ([], True, None)],
)
async def test_submodule_on_other_server_needs_target_branch_and_allowed_address(
    github, check_out, networks, is_on_target, expected_text
):
    repo = await github.create_repository("acme/app", {"a": "1"}, private=True)
    async with SimulatedGitHub() as other_server:
        library = await other_server.create_repository(
            "other/library", {"file": SECRET}, private=False
        )

        text, _ = await check_out(
            repo, library, is_on_target=is_on_target, networks=list(map(ip_network, networks))
        )

        assert text == expected_text
        assert bool(other_server.exchanges) == bool(expected_text)
        assert not any(exchange.token for exchange in other_server.exchanges)
