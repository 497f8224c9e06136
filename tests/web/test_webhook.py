import asyncio
import hmac
import json
import uuid
from urllib.parse import urlencode, urlsplit

import httpx
import pytest

from app.jobs.queue.inbox import Inbox
from app.main import create_app_definition
from app.settings.environment import Environment
from app.store.database import Database
from app.web.webhook import WebhookEndpoint
from tests.support.scripts.refactor import FILES

FORM_HEADERS = {"content-type": "application/x-www-form-urlencoded"}


def build_signed_headers(body, secret, event="issue_comment"):
    signature = "sha256=" + hmac.digest(secret.encode(), body, "sha256").hex()
    return {
        "x-hub-signature-256": signature,
        "x-github-event": event,
        "x-github-delivery": str(uuid.uuid4()),
    }


@pytest.fixture
async def post(scenario):
    async with httpx.AsyncClient(base_url=scenario.service.url, trust_env=False) as client:

        async def post(body, event="issue_comment", headers=None, without=()):
            all_headers = build_signed_headers(body, scenario.github.webhooks.secret, event) | (
                headers or {}
            )
            return await client.post(
                "/webhook",
                content=body,
                headers={name: all_headers[name] for name in all_headers.keys() - without},
            )

        yield post


@pytest.mark.parametrize(
    ("body", "options", "status"),
    [
        (b"{}", {"without": ["x-hub-signature-256"]}, 401),
        (b"{}", {"headers": {"x-hub-signature-256": "sha256=" + "0" * 64}}, 401),
        (b"{}", {"headers": {"x-hub-signature-256": "sha256=é".encode()}}, 401),
        (b"not json", {"headers": {"x-hub-signature-256": "sha256=0"}}, 401),
        (b"{}", {"without": ["x-github-event"]}, 400),
        (b"{}", {"without": ["x-github-delivery"]}, 400),
        (b"not json", {}, 400),
        (b"", {}, 400),
        (b"[]", {}, 400),
        (b"\xff\xfe", {}, 400),
        (b'{"action": "created", "installation": {"id": 1}}', {}, 400),
        (b"other=1", {"headers": FORM_HEADERS}, 400),
        (b"payload=\xff", {"headers": FORM_HEADERS}, 400),
        (b'{"zen": "Keep it simple."}', {"event": "ping"}, 202),
        (b"{}", {"event": "an_event_of_the_future"}, 202),
        (urlencode({"payload": "{}"}).encode(), {"event": "ping", "headers": FORM_HEADERS}, 202),
    ],
)
async def test_webhook_rejected_or_ignored_delivery_is_not_stored(
    scenario, post, body, options, status
):
    row_count = scenario.query("SELECT count(*) FROM inbox")

    assert (await post(body, **options)).status_code == status
    assert scenario.query("SELECT count(*) FROM inbox") == row_count


async def test_webhook_content_length_over_25_mb_is_rejected_before_body(scenario):
    address = urlsplit(scenario.service.url)
    reader, writer = await asyncio.open_connection(address.hostname, address.port)

    writer.write(b"POST /webhook HTTP/1.1\r\nHost: janitor\r\nContent-Length: 26214401\r\n\r\n")

    assert b" 413 " in await reader.readline()
    writer.close()


@pytest.fixture
async def create_bare_client(tmp_path):
    """Create clients for a webhook endpoint on an empty database, with no service behind it."""
    database = Database.from_file(tmp_path / "janitor.db")

    async def get_app_slug():
        return "janitor"

    def client(secret):
        webhook = WebhookEndpoint(
            create_app_definition(),
            Inbox(database),
            Environment(webhook_secret=secret),
            get_app_slug,
        )
        return httpx.AsyncClient(transport=httpx.ASGITransport(webhook), base_url="http://janitor")

    yield client
    database.close()


async def test_webhook_endless_body_is_rejected_at_25_mb(create_bare_client):
    sent_megabytes = 0

    async def generate_endless_body():
        nonlocal sent_megabytes
        while True:
            sent_megabytes += 1
            yield b" " * 2**20

    response = await create_bare_client("secret").post(
        "/webhook", content=generate_endless_body(), headers=build_signed_headers(b"", "secret")
    )

    assert (response.status_code, sent_megabytes) == (413, 26)


async def test_webhook_without_secret_rejects_delivery(create_bare_client):
    response = await create_bare_client(None).post(
        "/webhook", content=b"{}", headers=build_signed_headers(b"{}", "", "ping")
    )

    assert response.status_code == 401
    assert "JANITOR_WEBHOOK_SECRET" in response.text


async def test_webhook_storage_failure_returns_503(scenario, create_bare_client):
    await scenario.create_repository(FILES)
    await scenario.post_command("/janitor help")
    await scenario.assert_writes("eyes", "comment")
    payload = next(
        delivery.payload
        for delivery in scenario.github.webhooks.log[::-1]
        if delivery.payload["sender"]["type"] == "User"
    )
    body = json.dumps(payload).encode()

    # The database has no tables, so storing the delivery fails.
    client = create_bare_client("secret")
    response = await client.post(
        "/webhook", content=body, headers=build_signed_headers(body, "secret")
    )

    assert response.status_code == 503


async def test_health_endpoint_of_running_service_returns_ok(scenario):
    async with httpx.AsyncClient(trust_env=False) as client:
        assert (await client.get(f"{scenario.service.url}/healthz")).json() == {"ok": True}
