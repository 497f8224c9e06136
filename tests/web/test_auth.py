"""Every route except the webhook and the health check requires the access key."""

import httpx
import pytest
from starlette.responses import PlainTextResponse
from starlette.routing import Route, Router

from app.settings.environment import Environment
from app.web.auth import AuthMiddleware

KEY = "the-key"


@pytest.fixture
def create_client():
    def create_client(base="http://janitor:3000", public_url=None):
        middleware = AuthMiddleware(
            PlainTextResponse("inside"), KEY, Environment(public_url=public_url)
        )
        return httpx.AsyncClient(transport=httpx.ASGITransport(middleware), base_url=base)

    return create_client


@pytest.mark.parametrize(
    "path", ["/", "/setup", "/api/board", "/metrics", "/static/x.css", "/nothing", "/webhook"]
)
@pytest.mark.parametrize(
    "request_options",
    [
        {},
        {"params": {"key": "wrong"}},
        {"params": {"key": ""}},
        {"params": {"key": "é\x00"}},
        {"headers": {"authorization": "Bearer wrong"}},
        {"headers": {"authorization": "Bearer é".encode()}},
        {"headers": {"authorization": "Bearer"}},
    ],
)
async def test_auth_invalid_credentials_return_identical_401(create_client, path, request_options):
    response = await create_client().get(path, **request_options)

    assert (response.status_code, response.text) == (401, (await create_client().get("/")).text)
    assert "set-cookie" not in response.headers


@pytest.mark.parametrize(
    ("requested_url", "expected_location"),
    [
        ("/?key=the-key", "/"),
        ("/board?q=a+b&key=the-key", "/board?q=a+b"),
        ("/%2F/other/?key=the-key", "/other/"),
    ],
)
async def test_auth_key_parameter_sets_cookie_and_redirects_without_key(
    create_client, requested_url, expected_location
):
    browser = create_client()

    response = await browser.get(requested_url)

    assert (response.status_code, response.headers["location"]) == (303, expected_location)
    assert {"HttpOnly", "SameSite=lax"} <= set(response.headers["set-cookie"].split("; "))
    assert KEY not in response.headers["set-cookie"]
    page = await browser.get(expected_location)
    assert page.text == "inside"
    assert page.headers["content-security-policy"].startswith("default-src 'none'")


async def test_auth_wrong_key_is_rejected_despite_valid_cookie(create_client):
    browser = create_client()
    await browser.get(f"/?key={KEY}")
    assert (await browser.get("/?key=wrong")).status_code == 401


@pytest.mark.parametrize(
    ("base", "headers", "expected_secure"),
    [
        ("http://localhost:3000", {}, False),
        ("http://localhost:3000", {"x-forwarded-proto": "https"}, True),
        ("http://janitor.example", {}, True),
    ],
)
async def test_auth_cookie_behind_https_is_secure(create_client, base, headers, expected_secure):
    response = await create_client(base, "https://janitor.example").get(
        f"/?key={KEY}", headers=headers
    )

    assert ("Secure" in response.headers["set-cookie"]) == expected_secure


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"sec-fetch-site": "same-origin"}, 200),
        ({"origin": "http://janitor:3000"}, 200),
        ({"origin": "https://janitor.example"}, 200),
        ({"authorization": f"bearer {KEY}"}, 200),
        ({"sec-fetch-site": "same-site", "origin": "http://janitor:8000"}, 403),
        ({"origin": "http://janitor:8000"}, 403),
        ({"origin": "null"}, 403),
        ({}, 403),
    ],
)
async def test_auth_post_with_cookie_requires_same_origin(create_client, headers, status):
    browser = create_client(public_url="https://janitor.example")
    await browser.get(f"/?key={KEY}")

    assert (await browser.post("/settings", headers=headers)).status_code == status


async def test_service_requires_access_key_and_keeps_it_private(scenario):
    async with httpx.AsyncClient(base_url=scenario.service.url, trust_env=False) as client:
        assert (await client.get("/nothing")).status_code == 401
        assert (
            await client.get(
                "/nothing", headers={"authorization": f"Bearer {scenario.service.key}"}
            )
        ).status_code == 404
    assert (scenario.service.state / "access-key").stat().st_mode & 0o777 == 0o600
    assert scenario.service.key not in scenario.service.log.read_text()


async def test_auth_redirect_behind_tls_proxy_keeps_https():
    middleware = AuthMiddleware(
        Router([Route("/board", PlainTextResponse("inside"))]), KEY, Environment()
    )
    headers = {"authorization": f"Bearer {KEY}", "x-forwarded-proto": "https"}

    response = await httpx.AsyncClient(transport=httpx.ASGITransport(middleware)).get(
        "http://janitor/board/", headers=headers
    )

    assert response.headers["location"] == "https://janitor/board"
