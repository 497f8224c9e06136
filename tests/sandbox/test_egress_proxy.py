import asyncio
from ipaddress import ip_address, ip_network

import pytest

from app.sandbox.egress_proxy import EgressProxy, extract_hosts, is_address_allowed

LOOPBACK = [ip_network("127.0.0.1/32")]
NON_PUBLIC_ADDRESSES = """
    127.0.0.1 127.8.9.10 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254
    100.64.0.1 198.18.0.1 192.0.0.192 168.63.129.16 224.0.0.1 240.0.0.1 255.255.255.255
    :: ::1 fe80::1 fd00:ec2::254 fec0::1 ff0e::1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 ::127.0.0.1
    64:ff9b::a9fe:a9fe 64:ff9b:1::1 2002:7f00:1:: 2001::1 2001:db8::1
"""


@pytest.mark.parametrize("address", NON_PUBLIC_ADDRESSES.split())
def test_non_public_address_is_refused(address):
    assert not is_address_allowed(ip_address(address))


@pytest.mark.parametrize(
    "address", ["93.184.216.34", "2606:2800:220:1::1", "::ffff:93.184.216.34", "64:ff9b::5db8:d822"]
)
def test_public_address_is_allowed(address):
    assert is_address_allowed(ip_address(address))


def test_address_in_configured_network_is_allowed():
    allowed = [ip_network("10.1.0.0/16")]
    results = [
        is_address_allowed(ip_address(address), allowed)
        for address in ("10.1.2.3", "::ffff:10.1.2.3", "10.2.0.1")
    ]
    assert results == [True, True, False]


def test_extract_hosts_skips_invalid_urls():
    texts = [
        "https://user:dummy@Mirror.example/simple",
        "http://a.example:81,https://b.example|direct",
        "1",
        "http://",
    ]
    assert extract_hosts([*texts, "http://[", "http://x:port"]) == {
        "mirror.example:443",
        "a.example:81",
        "b.example:443",
    }


@pytest.fixture
async def server():
    """The address of a loopback server that echoes the head of each request."""

    async def echo_request(reader, writer):
        writer.write(await reader.readuntil(b"\r\n\r\n"))
        writer.close()

    async with await asyncio.start_server(echo_request, "127.0.0.1", 0) as echo_server:
        yield f"127.0.0.1:{echo_server.sockets[0].getsockname()[1]}"


async def send_request(proxy, request):
    async with proxy.listen() as path:
        reader, writer = await asyncio.open_unix_connection(path)
        writer.write(request.encode())
        response = await reader.read()
        writer.close()
        return response.decode()


async def test_proxy_forwards_http_request_to_host_in_url(server):
    proxy = EgressProxy(LOOPBACK)
    request = (
        f"GET http://{server}/a?b=c HTTP/1.1\r\n"
        "Host: other\r\nProxy-Connection: keep-alive\r\nAccept: */*\r\n\r\n"
    )
    assert (
        await send_request(proxy, request)
        == f"GET /a?b=c HTTP/1.1\r\nHost: {server}\r\nConnection: close\r\nAccept: */*\r\n\r\n"
    )
    assert proxy.used_hosts == {server}


async def test_proxy_connect_opens_tunnel(server):
    response = await send_request(
        EgressProxy(LOOPBACK, allowed_hosts={server}),
        f"CONNECT {server} HTTP/1.1\r\n\r\nhello\r\n\r\n",
    )
    assert response == "HTTP/1.1 200 OK\r\n\r\nhello\r\n\r\n"


@pytest.mark.parametrize(
    "template", ["CONNECT {} HTTP/1.1\r\n\r\n", "GET http://{}/ HTTP/1.1\r\n\r\n"]
)
@pytest.mark.parametrize(
    ("networks", "allowed_hosts", "expected_reason"),
    [((), None, "not public"), (LOOPBACK, (), "does not use it")],
)
async def test_proxy_disallowed_host_returns_403(
    server, template, networks, allowed_hosts, expected_reason
):
    proxy = EgressProxy(networks, allowed_hosts)
    assert (await send_request(proxy, template.format(server))).startswith("HTTP/1.1 403")
    assert expected_reason in proxy.refused_hosts[server]
    assert not proxy.used_hosts


@pytest.mark.parametrize(
    "line", ["", "GET / HTTP/1.1", "CONNECT :x HTTP/1.1", "é é é", "GET http://[/ HTTP/1.1"]
)
async def test_proxy_malformed_request_returns_400(line):
    assert (await send_request(EgressProxy((), allowed_hosts=()), f"{line}\r\n\r\n")).startswith(
        "HTTP/1.1 400"
    )


async def test_proxy_reaches_private_index_under_any_name(server):
    proxy = EgressProxy((), index_hosts={server.replace("127.0.0.1", "localhost")})
    response = await send_request(proxy, f"GET http://{server}/ HTTP/1.1\r\n\r\n")
    assert response.startswith("GET / HTTP/1.1")


async def test_proxy_refuses_other_port_of_private_index(server):
    proxy = EgressProxy((), index_hosts={"127.0.0.1:443"})
    response = await send_request(proxy, f"GET http://{server}/ HTTP/1.1\r\n\r\n")
    assert response.startswith("HTTP/1.1 403")
