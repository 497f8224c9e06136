"""Real connections to servers on loopback that fail in different ways."""

import asyncio
from contextlib import asynccontextmanager

import httpx
import pytest

from app.agents.gateway.error_classification import classify_connection_error
from app.agents.session import FailureKind
from app.core.errors import JanitorError
from app.system.http_client import create_http_client


@pytest.fixture(autouse=True)
def remove_proxy_variables(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@asynccontextmanager
async def serve_status(status, tls_context=None):
    """Yield the address of a server that answers with `status`, or disconnects if that is None."""

    async def respond(reader, writer):
        await reader.read(2**16)
        if status:
            writer.write(f"HTTP/1.1 {status} Status\r\ncontent-length: 0\r\n\r\n".encode())
        writer.close()

    async with await asyncio.start_server(respond, "127.0.0.1", 0, ssl=tls_context) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"


async def request_and_classify_error(url):
    async with create_http_client() as client:
        with pytest.raises(httpx.HTTPError) as raised:
            await client.get(url)
    return classify_connection_error(raised.value)


async def test_unknown_certificate_authority_is_configuration_error(server_tls):
    async with serve_status(200, server_tls[0]) as address:
        failure = await request_and_classify_error(f"https://{address}")

    assert (failure.kind, failure.costs_attempt) == (FailureKind.CERTIFICATE, False)
    assert "SSL_CERT_FILE" in failure.next_step


async def test_client_trusts_certificate_in_system_store(server_tls, monkeypatch):
    tls_context, certificate = server_tls
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))

    async with serve_status(200, tls_context) as address, create_http_client() as client:
        assert (await client.get(f"https://{address}")).status_code == 200


@pytest.mark.parametrize(
    ("status", "expected"), [(400, FailureKind.WRONG_URL), (None, FailureKind.UNREACHABLE)]
)
async def test_failed_tls_handshake_is_outage_only_if_server_disconnects(status, expected):
    async with serve_status(status) as address:
        assert (await request_and_classify_error(f"https://{address}")).kind is expected


@pytest.mark.parametrize(
    ("status", "expected"),
    [(407, FailureKind.BLOCKED), (503, FailureKind.UNREACHABLE)],
)
async def test_proxy_error_is_classified_by_status(monkeypatch, status, expected):
    async with serve_status(status) as address:
        monkeypatch.setenv("HTTPS_PROXY", f"http://{address}")
        assert (await request_and_classify_error(f"https://{address}")).kind is expected


async def test_stopped_socks_proxy_is_outage(monkeypatch):
    async with serve_status(None) as address:
        monkeypatch.setenv("ALL_PROXY", f"socks5://{address}")

    assert (await request_and_classify_error(f"https://{address}")).kind is FailureKind.UNREACHABLE


def test_create_http_client_with_invalid_proxy_hides_its_password(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks4://user:hunter2@127.0.0.1:1")

    with pytest.raises(JanitorError, match="ALL_PROXY") as raised:
        create_http_client()

    assert "hunter2" not in str(raised.value)
