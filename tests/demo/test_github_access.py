"""Authentication, request validation and fault injection in the simulated GitHub."""

import asyncio
import time

import pytest

from tests.support.github_client import FILES, start_simulator


@pytest.mark.parametrize(
    ("claim", "offset", "expected_message"),
    [
        ("exp", 660, "too far in the future"),
        ("exp", -1, "future time"),
        ("iat", 60, "in the past"),
        ("iss", None, "Issuer"),
    ],
)
async def test_jwt_with_invalid_claim_returns_401(api, claim, offset, expected_message):
    response = await api.call(
        "GET /app", token=api.create_jwt(**{claim: int(time.time()) + offset if offset else "7"})
    )
    assert response.status_code == 401
    assert expected_message in response.json()["message"]


async def test_credential_of_wrong_type_returns_401(api):
    app = await api.request_json("GET /app", token=api.create_jwt(iss=api.github.app.client_id))
    assert (await api.request_json(f"GET /users/{app['slug']}[bot]"))["id"] == api.github.app.bot.id
    assert (await api.call("GET /app")).status_code == 401
    assert (await api.call("GET /users/janitor[bot]", token=api.create_jwt())).status_code == 401


async def test_installation_endpoints_with_two_owners_agree(api):
    await api.github.create_repository("other/gadgets")
    installations = await api.request_json("GET /app/installations", token=api.create_jwt())
    assert [item["account"]["login"] for item in installations] == ["acme", "other"]
    payload = await api.request_json(
        f"GET /app/installations/{installations[1]['id']}", token=api.create_jwt()
    )
    assert payload == installations[1]
    assert await api.request_json("GET installation", token=api.create_jwt()) == installations[0]
    payload = await api.request_json("GET /installation/repositories")
    assert [item["name"] for item in payload["repositories"]] == ["widgets"]


async def test_token_with_restrictions_limits_access(api):
    await api.github.create_repository("acme/private", FILES)
    await api.github.create_repository("acme/public", FILES, private=False)
    token = (
        await api.request_token(repository_ids=[api.repo.id], permissions={"issues": "write"})
    ).json()["token"]
    assert token.startswith("ghs_")
    assert len(token) > 500
    for request, status in {
        "GET ": 200,
        "POST issues": 201,
        "GET contents/widgets.py": 403,
        "GET /repos/acme/private": 404,
        "GET /repos/acme/public": 200,
        "POST /repos/acme/public/issues": 403,
    }.items():
        body = {"title": "Hello"} if request.startswith("POST") else None
        assert (await api.call(request, body, token=token)).status_code == status, request


async def test_token_request_beyond_installation_returns_422(api):
    other = await api.github.create_repository("other/gadgets")
    for restrictions in (
        {"permissions": {"workflows": "write"}},
        {"permissions": {"administration": "write"}},
        {"repository_ids": [other.id]},
    ):
        assert (await api.request_token(**restrictions)).status_code == 422


async def test_token_after_expiry_returns_401_until_replaced(api):
    api.github.expire_tokens()
    assert (await api.call("GET ")).status_code == 401
    api.token = (await api.request_token()).json()["token"]
    await api.request_json("GET ")


async def test_token_of_suspended_installation_returns_403(api):
    await api.github.suspend("acme")
    assert (await api.call("GET ")).status_code == 403
    assert (await api.request_token()).status_code == 403
    await api.github.unsuspend("acme")
    await api.request_json("GET ")


async def test_token_after_uninstall_returns_401(api):
    await api.github.uninstall("acme")
    assert (await api.call("GET ")).status_code == 401


async def test_request_without_user_agent_returns_403(api):
    assert (await api.call("GET ", headers={"User-Agent": ""})).status_code == 403


async def test_request_with_unknown_api_version_returns_400(api):
    response = await api.call("GET ", headers={"X-GitHub-Api-Version": "2020-01-01"})
    assert response.status_code == 400


async def test_request_with_matching_etag_returns_304(api):
    etag = (await api.call("GET ", headers={"X-GitHub-Api-Version": "2022-11-28"})).headers["ETag"]
    assert (await api.call("GET ", headers={"If-None-Match": etag})).status_code == 304


@pytest.mark.parametrize(
    ("request_line", "body", "expected_message"),
    [
        ("GET stargazers", None, "no such route"),
        ("POST issues", {"title": "Hello", "lables": []}, "'lables' was unexpected"),
        ("POST issues", {"title": "Hello", "assignees": []}, "unknown field `assignees`"),
        ("GET issues?perpage=5", None, "no query parameter 'perpage'"),
        ("GET issues?milestone=1", None, "not simulated: the query parameters"),
        ("POST /graphql", {"query": "{ viewer { login } }"}, "Cannot query field 'viewer'"),
    ],
)
async def test_request_not_simulated_fails_the_run(request_line, body, expected_message):
    with pytest.raises(AssertionError, match=expected_message):
        async with start_simulator() as api:
            await api.call(request_line, body)


async def test_response_violating_openapi_fails_the_run(api):
    api.repo.default_branch = None
    await api.call("GET ")
    with pytest.raises(AssertionError, match=r"responses \$.default_branch"):
        await api.github.wait_until(lambda: False)
    api.github.problems.clear()


async def test_enterprise_server_uses_api_prefix():
    async with start_simulator(enterprise=True) as api:
        assert api.github.api_url.endswith("/api/v3")
        assert "/api/" not in (await api.request_json("GET "))["clone_url"]
        query = {"query": "{ __typename }"}
        payload = await api.request_json(f"POST {api.github.site.url}/api/graphql", query)
        assert payload == {"data": {"__typename": "Query"}}
        await api.call("POST /graphql", query)
        assert "/api/v3/graphql is not simulated" in api.github.problems.pop()


async def test_repository_after_rename_redirects(api):
    await api.repo.rename("sprockets")
    read = await api.call("GET /repos/acme/widgets/issues?state=all")
    write = await api.call("POST /repos/acme/widgets/issues", {"title": "Hello"})
    assert (read.status_code, write.status_code, api.repo.issues) == (301, 307, [])
    assert (
        read.headers["Location"]
        == f"{api.github.api_url}/repositories/{api.repo.id}/issues?state=all"
    )
    payload = await api.request_json(f"POST {write.headers['Location']}", {"title": "Hello"})
    assert "/acme/sprockets/" in payload["html_url"]


@pytest.mark.parametrize(("after", "expected_count"), [(False, 0), (True, 1)])
async def test_injected_error_with_after_keeps_the_write(api, after, expected_count):
    api.github.faults.fail("issues/create", after=after)
    assert (await api.call("POST issues", {"title": "Hello"})).status_code == 502
    assert len(api.repo.issues) == len(api.github.writes) == expected_count
    await api.request_json("POST issues", {"title": "Again"})


async def test_write_after_client_disconnect_takes_effect(api):
    arrived = asyncio.Event()
    released = asyncio.Event()

    async def block_request():
        arrived.set()
        await released.wait()

    api.github.faults.intercept("POST .*/issues$", block_request)
    request = asyncio.create_task(api.call("POST issues", {"title": "Hello"}))
    await arrived.wait()
    request.cancel()
    assert api.repo.issues == []
    released.set()
    await api.github.wait_until(lambda: api.repo.issues)


@pytest.mark.parametrize(("status", "primary"), [(403, False), (429, False), (403, True)])
async def test_rate_limit_for_one_owner_does_not_affect_others(api, status, primary):
    await api.github.create_repository("other/gadgets")
    api.github.faults.rate_limit("acme", seconds=30, status=status, primary=primary)
    response = await api.call("GET ")
    assert response.status_code == status
    assert response.headers.get("Retry-After") == (None if primary else "30")
    assert (response.headers["X-RateLimit-Remaining"] == "0") is primary
    await api.request_json("GET /repos/other/gadgets", token=api.github.create_token("other"))


async def test_request_over_hourly_quota_returns_403(api):
    api.github.faults.hourly_quota = 2
    assert [(await api.call("GET ")).status_code for _ in range(3)] == [200, 200, 403]
