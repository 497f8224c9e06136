import httpx
import pytest

from app.core.clock import now
from app.core.errors import JanitorError
from app.demo.server import serve_on_loopback
from app.github.client import MAX_REQUEST_ATTEMPTS, GitHubClient, RateLimitState, get_graphql_url
from app.github.errors import GitHubNotFoundError, GitHubRefusedError, GitHubUnavailableError
from app.github.reads.repository import RepositoryApi
from tests.github.conftest import WIDGETS


@pytest.mark.parametrize(
    ("api_url", "graphql", "web"),
    [
        ("https://api.github.com", "https://api.github.com/graphql", "https://github.com"),
        (
            "https://api.example.com/api/v3",
            "https://api.example.com/api/graphql",
            "https://api.example.com",
        ),
        (
            "https://git.example.com:8443/api/v3/",
            "https://git.example.com:8443/api/graphql",
            "https://git.example.com:8443",
        ),
        ("https://api.acme.ghe.com", "https://api.acme.ghe.com/graphql", "https://acme.ghe.com"),
    ],
)
def test_graphql_and_web_urls_are_derived_from_api_url(api_url, graphql, web):
    client = GitHubClient(None, api_url, None, RateLimitState(), is_idempotent=True)
    api = RepositoryApi(
        WIDGETS, None, token=None, read_client=client, write_client=client, installation_id=1
    )

    assert (get_graphql_url(api_url), api.web_url) == (graphql, f"{web}/acme/widgets")


async def test_client_reads_all_pages_with_one_repository_token(github, repo, api):
    maintainer = repo.add_user("maintainer", role="write")
    issue = await maintainer.open_issue("Long")
    for number in range(205):
        await maintainer.comment(issue, str(number))

    comments = await api.list_comments(issue.number)

    assert [comment.body for comment in comments] == [str(number) for number in range(205)]
    [token_call] = [
        call for call in github.calls if call.operation == "apps/create-installation-access-token"
    ]
    assert token_call.request == {"repository_ids": [repo.id]}


async def test_repeated_read_gets_304_until_resource_changes(github, repo, api):
    maintainer = repo.add_user("maintainer", role="write")
    issue = await maintainer.open_issue("Title", "Old")

    bodies = [(await api.fetch_issue(issue.number)).body for _ in range(2)]
    await maintainer.edit(issue, "New")
    bodies.append((await api.fetch_issue(issue.number)).body)

    assert bodies == ["Old", "Old", "New"]
    assert [call.status for call in github.calls[-3:]] == [200, 304, 200]


async def test_repeated_listing_finds_item_after_full_page(repo, api):
    maintainer = repo.add_user("maintainer", role="write")
    issue = await maintainer.open_issue("Long")
    for number in range(100):
        await maintainer.comment(issue, str(number))
    await api.list_comments(issue.number)

    await maintainer.comment(issue, "Newest")

    assert (await api.list_comments(issue.number))[-1].body == "Newest"


async def test_client_renews_token_that_expires_during_outage(github, repo, api):
    issue = await repo.add_user("maintainer", role="write").open_issue("Found")
    github.faults.fail("^GET .*/issues/1", times=MAX_REQUEST_ATTEMPTS - 1)
    github.faults.fail("^GET .*/issues/1", 401)

    assert (await api.fetch_issue(issue.number)).title == "Found"


async def test_client_sends_no_token_to_another_host(api):
    received_scopes = []

    async def record_request(scope, receive, send):
        received_scopes.append(scope)

    async with serve_on_loopback(record_request) as other_url:
        with pytest.raises(JanitorError, match="not the configured API host"):
            await api.read_client.getitem(f"{other_url}/next-page")

    assert not received_scopes


async def test_client_does_not_retry_write_with_unknown_result(github, repo, api):
    github.faults.fail("issues/create", after=True)

    with pytest.raises(GitHubUnavailableError):
        await api.write_client.post(api.get_api_path("/issues"), data={"title": "Once"})

    assert len(repo.issues) == 1


async def test_client_without_permission_names_it_in_error(repo, api):
    del repo.installation.permissions["issues"]

    with pytest.raises(GitHubRefusedError) as raised:
        await api.write_client.post(api.get_api_path("/issues"), data={"title": "No"})

    assert "issues=write" in raised.value.next_step


async def test_client_with_other_403_advises_no_permission(repo, api):
    repo.archived = True

    with pytest.raises(GitHubRefusedError, match="archived") as raised:
        await api.write_client.post(api.get_api_path("/issues"), data={"title": "No"})

    assert not raised.value.next_step


async def test_client_with_suspended_in_path_reports_no_suspension(repo, api):
    del repo.installation.permissions["administration"]

    with pytest.raises(GitHubRefusedError, match="administration=read"):
        await api.fetch_branch_rules("fix/suspended-accounts")


async def test_outage_is_reported_until_github_answers(github, api, disruptions, monkeypatch):
    monkeypatch.setattr("app.github.client._get_backoff_seconds", lambda state: 0)
    github.faults.fail("repos/list-languages", 503, times=MAX_REQUEST_ATTEMPTS)

    with pytest.raises(GitHubUnavailableError):
        await api.fetch_optional_json("/languages")
    [during] = disruptions.values()
    await api.fetch_optional_json("/languages")
    [after] = disruptions.values()

    assert during.cause == "GitHub answered 503."
    assert after.until <= now() < during.until


@pytest.mark.parametrize("message", ["Branch not found", "Not Found"])
async def test_requires_signatures_for_missing_branch_is_false(github, api, message):
    github.behaviors.missing_branch_message = message

    assert not await api.requires_signatures("janitor/new")


async def test_fetch_issue_after_transfer_raises_not_found(github, repo, api):
    other_repo = await github.create_repository("acme/gadgets", private=False)
    maintainer = repo.add_user("maintainer", role="write")
    issue = await maintainer.open_issue("Moves")
    await maintainer.transfer(issue, other_repo)

    with pytest.raises(GitHubNotFoundError, match="transferred"):
        await api.fetch_issue(issue.number)


async def test_fetch_issue_after_rename_returns_issue(repo, api):
    issue = await repo.add_user("maintainer", role="write").open_issue("Stays")
    await repo.rename("gadgets")

    assert (await api.fetch_issue(issue.number)).title == "Stays"


async def test_requires_signatures_on_free_plan_is_false(repo, api):
    repo.free_plan = True

    assert not await api.requires_signatures("main")


@pytest.mark.parametrize(
    ("error_type", "error_class"),
    [("RATE_LIMITED", GitHubUnavailableError), ("FORBIDDEN", GitHubRefusedError)],
)
async def test_query_maps_graphql_error_type_to_exception(api, error_type, error_class):
    transport = httpx.MockTransport(
        lambda _: httpx.Response(200, json={"errors": [{"type": error_type, "message": "No."}]})
    )

    async with httpx.AsyncClient(transport=transport) as http:
        with pytest.raises(error_class):
            await GitHubClient(
                http, api.read_client.base_url, api.token, RateLimitState(), is_idempotent=True
            ).query("{ viewer { login } }")
