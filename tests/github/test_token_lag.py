"""A new token is rejected by some of GitHub's servers. No such rejection counts as an answer."""

import math
from datetime import timedelta

import pytest

from app.core.clock import now
from app.demo.github.errors import create_forbidden_error
from app.github import client, tokens
from app.github.errors import GitHubNotFoundError, GitHubUnavailableError
from app.jobs.ingest.polling.cursor import PollCursor
from app.jobs.ingest.polling.listings import ListingReader, ListingState
from app.jobs.ingest.polling.repository_scan import RepositoryScan

SETTINGS_LISTING = r"^GET .*/contents/\.github$"


@pytest.fixture(autouse=True)
def remove_delays(monkeypatch):
    monkeypatch.setattr(tokens, "PROBE_DELAYS_SECONDS", (0, 0, 0, 0))
    monkeypatch.setattr(client, "_get_backoff_seconds", lambda state: 0)


@pytest.mark.parametrize("status", [401, 403, 404])
async def test_client_with_lagging_token_retries_with_same_token(github, repo, api, status):
    repo.add_user("maintainer", role="write")
    github.behaviors.token_lag_requests = 10
    github.behaviors.token_lag_status = status

    assert await api.can_write("maintainer")
    assert len(github.site.tokens) == 1


async def test_client_with_token_that_keeps_lagging_reports_outage(github, api):
    github.behaviors.token_lag_requests = 1000
    github.behaviors.token_lag_status = 404

    with pytest.raises(GitHubUnavailableError, match="does not yet accept"):
        await api.list_directory(".github")


async def test_list_directory_with_false_404_reports_outage(github, repo, api):
    maintainer = repo.add_user("maintainer", role="write")
    await maintainer.push("main", {".github/janitor.yml": "shadow: true"})
    github.faults.fail(SETTINGS_LISTING, 404, times=math.inf)

    with pytest.raises(GitHubUnavailableError):
        await api.list_directory(".github")


async def test_list_directory_of_missing_directory_is_empty(api):
    assert await api.list_directory(".github") == []


async def test_can_write_with_false_404_reports_outage(github, api):
    github.faults.fail("repos/get-collaborator-permission-level", 404, times=math.inf)

    with pytest.raises(GitHubUnavailableError):
        await api.can_write("maintainer")


async def test_write_denied_despite_granted_permission_is_repeated(github, repo, api):
    async def deny_access():
        raise create_forbidden_error("issues=write")

    github.faults.intercept("issues/create", deny_access, times=3)

    await api.write_client.post(api.get_api_path("/issues"), data={"title": "Once"})

    assert len(repo.issues) == 1


async def test_404_for_token_older_than_maximum_lag_is_final(github, api, monkeypatch):
    await api.refresh_repository()
    monkeypatch.setattr(tokens, "MAX_TOKEN_LAG_SECONDS", 0)

    with pytest.raises(GitHubNotFoundError):
        await api.fetch_issue(1)

    assert [call.status for call in github.calls if call.operation == "issues/get"] == [404]


async def test_listing_reader_with_false_404_reads_listing_in_next_scan(github, api):
    state = ListingState()
    reader = ListingReader(api, state)
    github.faults.fail("issues/list-comments-for-repo", 404, times=2)

    assert await reader.list_if_changed("/issues/comments") is None
    assert reader.failed_paths == {"/issues/comments"}
    assert await ListingReader(api, state).list_if_changed("/issues/comments") == []


async def test_scan_with_false_404_for_subject_does_not_skip_its_comment(github, repo, api):
    maintainer = repo.add_user("maintainer", role="write")
    await maintainer.comment(await maintainer.open_issue("Crash"), "/janitor help")
    github.faults.fail("issues/list-for-repo", 404, times=math.inf)
    github.faults.fail("issues/get", 404, times=math.inf)
    cursor = PollCursor(first_seen=now() - timedelta(hours=1))
    scan = RepositoryScan(api, cursor, ListingReader(api, ListingState()), "full", now())

    with pytest.raises(GitHubNotFoundError):
        await scan.collect_events()
