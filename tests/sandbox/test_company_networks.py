"""The upstream proxy and index credentials, against servers on loopback with dummy secrets."""

import asyncio
import base64
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from ipaddress import ip_address

import pytest
import uvloop

from app.core.errors import JanitorError
from app.sandbox import egress_proxy
from app.sandbox.egress_proxy import EgressProxy
from app.sandbox.index_authenticator import IndexAuthenticator
from app.sandbox.sandbox import Sandbox
from app.sandbox.setup_network import create_egress_proxy
from app.settings.sections.sandbox import IndexCredential, SandboxSettings
from app.workspace.workspace import SetupFailedError
from tests.sandbox.test_egress_proxy import send_request
from tests.support.repositories.projects import ProjectFixture

SECRET = "dummy-index-token"
DOWNLOAD_SCRIPT = """
import os, urllib.request
os.makedirs("node_modules", exist_ok=True)
body = urllib.request.urlopen(open("Gemfile").read().strip()).read().decode()
open("node_modules/package", "w").write(body + repr(os.environ))
"""


@asynccontextmanager
async def serve_requests(respond, ssl_context=None):
    """Yield a loopback server's port, and the list of the request heads that it receives."""
    heads = []

    async def handle_request(reader, writer):
        heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
        writer.write(respond(heads[-1]).encode())
        writer.close()

    async with await asyncio.start_server(
        handle_request, "127.0.0.1", 0, ssl=ssl_context
    ) as server:
        yield server.sockets[0].getsockname()[1], heads


@pytest.fixture
def set_proxy(monkeypatch):
    """Returns a function that sets the proxy variables. No test's host name reaches DNS."""

    async def resolve_host(host):
        return [ip_address("10.0.0.1")] if host == "internal.example" else []

    def set_variables(url, no_proxy=""):
        for name, value in (("http_proxy", url), ("https_proxy", url), ("no_proxy", no_proxy)):
            monkeypatch.setenv(name, value)

    monkeypatch.setattr(egress_proxy, "_resolve_host", resolve_host)
    return set_variables


async def test_upstream_proxy_carries_tunnel_with_its_login(set_proxy):
    async with serve_requests(lambda _: "HTTP/1.1 200 OK\r\n\r\nhello") as (port, heads):
        set_proxy(f"http://me:dum%40my@127.0.0.1:{port}")
        response = await send_request(EgressProxy(()), "CONNECT a.example:443 HTTP/1.1\r\n\r\n")
    assert response == "HTTP/1.1 200 OK\r\n\r\nhello"
    assert heads[0].startswith("CONNECT a.example:443 HTTP/1.1\r\n")
    assert f"Proxy-Authorization: Basic {base64.b64encode(b'me:dum@my').decode()}\r\n" in heads[0]


async def test_upstream_proxy_receives_plain_request_with_absolute_url(set_proxy):
    async with serve_requests(lambda _: "HTTP/1.1 200 OK\r\n\r\n") as (port, heads):
        set_proxy(f"127.0.0.1:{port}")
        await send_request(EgressProxy(()), "GET http://a.example/b?c HTTP/1.1\r\n\r\n")
    assert heads[0].startswith("GET http://a.example/b?c HTTP/1.1\r\n")


async def test_upstream_proxy_refusal_is_reported_without_password(set_proxy):
    proxy = EgressProxy(())
    async with serve_requests(lambda _: "HTTP/1.1 407 Login\r\n\r\n") as (port, _):
        set_proxy(f"http://me:dummy@127.0.0.1:{port}")
        await send_request(proxy, "CONNECT a.example:443 HTTP/1.1\r\n\r\n")
    expected = f"the proxy 127.0.0.1:{port} in `HTTPS_PROXY` answered 407"
    assert proxy.refused_hosts == {"a.example:443": expected}


@pytest.mark.parametrize(
    ("host", "allowed_hosts"),
    [
        ("internal.example", None),
        ("intranet", None),
        ("a.bypassed.example", None),
        ("a.example", ()),
    ],
)
async def test_upstream_proxy_never_gets_internal_or_disallowed_host(
    set_proxy, host, allowed_hosts
):
    async with serve_requests(lambda _: "HTTP/1.1 200 OK\r\n\r\n") as (port, heads):
        set_proxy(f"http://127.0.0.1:{port}", no_proxy=".bypassed.example")
        proxy = EgressProxy((), allowed_hosts)
        response = await send_request(proxy, f"CONNECT {host}:443 HTTP/1.1\r\n\r\n")
    assert response.startswith("HTTP/1.1 403")
    assert heads == []


@pytest.mark.parametrize(
    ("method", "url", "is_authorized"),
    [
        ("GET", "https://index.example/team/simple/a/", True),
        ("HEAD", "https://INDEX.example:443/team", True),
        ("GET", "https://index.example/team/@acme%2fa", True),
        ("PUT", "https://index.example/team/a", False),
        ("GET", "https://index.example/teammate/a", False),
        ("GET", "https://index.example/team/%2e%2e/other", False),
        ("GET", "http://index.example/team/a", False),
        ("GET", "https://index.example:8443/team/a", False),
        ("GET", "https://index.example.other.example/team/a", False),
    ],
)
def test_credentials_apply_only_to_reads_under_url(monkeypatch, method, url, is_authorized):
    monkeypatch.setenv("INDEX_TOKEN", SECRET)
    credential = IndexCredential(url="https://index.example/team/", secret_env="INDEX_TOKEN")
    authorization = IndexAuthenticator([credential], None).get_authorization(method, url)
    assert authorization == (f"Bearer {SECRET}" if is_authorized else None)


async def test_probe_names_unset_secret_variable():
    credential = IndexCredential(url="https://index.example/", secret_env="UNSET_INDEX_TOKEN")
    with pytest.raises(JanitorError, match="UNSET_INDEX_TOKEN"):
        await Sandbox(SandboxSettings(index_credentials=[credential])).probe()


def test_large_response_survives_abrupt_close_on_service_event_loop(server_tls, monkeypatch):
    context, certificate = server_tls
    body = b"x" * 5_000_000
    monkeypatch.setenv("INDEX_TOKEN", SECRET)

    def serve_once(listener):
        with context.wrap_socket(listener.accept()[0], server_side=True) as connection:
            connection.recv(1 << 16)
            connection.sendall(body)

    async def download(listener):
        authority = f"127.0.0.1:{listener.getsockname()[1]}"
        credential = IndexCredential(url=f"https://{authority}", secret_env="INDEX_TOKEN")
        settings = SandboxSettings(index_credentials=[credential], ca_bundle=certificate)
        proxy = create_egress_proxy(settings, None)
        trust = ssl.create_default_context(cadata=proxy.authenticator.build_ca_bundle().decode())

        def read_response(path):
            with socket.socket(socket.AF_UNIX) as tunnel:
                tunnel.connect(str(path))
                tunnel.sendall(f"CONNECT {authority} HTTP/1.1\r\n\r\n".encode())
                tunnel.recv(1 << 16)
                with trust.wrap_socket(tunnel, server_hostname="127.0.0.1") as connection:
                    connection.sendall(b"GET / HTTP/1.1\r\n\r\n")
                    return b"".join(iter(lambda: connection.recv(64), b""))

        async with proxy.listen() as path:
            response, _ = await asyncio.gather(
                asyncio.to_thread(read_response, path), asyncio.to_thread(serve_once, listener)
            )
        return response

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as executor:
        response = executor.submit(uvloop.run, download(listener)).result()
    assert len(response) == len(body)


@pytest.fixture
async def private_index(server_tls, monkeypatch):
    """Yields sandbox settings, a package's URL and the requests of an HTTPS index with a login."""
    context, certificate = server_tls

    def respond(head):
        status = "200 OK" if f"Authorization: Bearer {SECRET}\r\n" in head else "401 Unauthorized"
        return f"HTTP/1.1 {status}\r\nContent-Length: 7\r\n\r\nprivate"

    monkeypatch.setenv("INDEX_TOKEN", SECRET)
    async with serve_requests(respond, context) as (port, heads):
        url = f"https://127.0.0.1:{port}/team/"
        credential = IndexCredential(url=url, secret_env="INDEX_TOKEN")
        yield SandboxSettings(index_credentials=[credential], ca_bundle=certificate), url, heads


def create_project(directory, settings, url):
    files = {"download.py": DOWNLOAD_SCRIPT, "Gemfile": f"{url}a"}
    return ProjectFixture(directory / "project", files, settings)


async def test_credentials_reach_index_but_no_file(tmp_path, private_index):
    settings, url, _ = private_index
    async with create_project(tmp_path, settings, url) as project:
        workspace = await project.open_workspace(setup="python download.py")
        output = await project.run_shell(workspace, "cat node_modules/package; env")
        search = ["grep", "-rl", SECRET, tmp_path]
        matches = await asyncio.to_thread(subprocess.run, search, capture_output=True)
    assert output.startswith("private")
    assert SECRET not in output
    assert matches.stdout == b""


async def test_credentials_are_withheld_from_other_branches(tmp_path, private_index):
    settings, url, heads = private_index
    async with create_project(tmp_path, settings, url) as project:
        head = project.commit_change({"Gemfile": f"{url}b"})
        with pytest.raises(SetupFailedError):
            await project.open_workspace(head, setup="python download.py")
    assert [SECRET in head for head in heads if head.startswith("GET /team/b")] == [False]


async def test_credentials_are_withheld_from_untrusted_certificate(tmp_path, private_index):
    settings, url, heads = private_index
    async with create_project(tmp_path, settings.replace(ca_bundle=None), url) as project:
        with pytest.raises(SetupFailedError, match=r"certificate is not trusted.*ca_bundle"):
            await project.open_workspace(setup="python download.py")
    assert heads == []
