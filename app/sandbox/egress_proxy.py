"""The HTTP proxy that gives the setup command, and no other command, network access."""

import asyncio
import re
import socket
import ssl
import tempfile
from collections.abc import AsyncIterator, Collection, Iterable, Sequence
from contextlib import asynccontextmanager, closing, suppress
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from app.sandbox.index_authenticator import IndexAuthenticator
from app.sandbox.socket_relay import StreamPair, serve_connections, splice_streams
from app.sandbox.tls_client import TlsClient
from app.sandbox.upstream_proxy import UpstreamProxy, UpstreamProxyError, find_upstream_proxy

PROXY_PORT = 3128
PROXY_ENVIRONMENT = {
    spelling: f"http://127.0.0.1:{PROXY_PORT}"
    for name in ("http_proxy", "https_proxy", "yarn_http_proxy", "yarn_https_proxy")
    for spelling in (name, name.upper())
}
CONNECT_TIMEOUT_SECONDS = 15
MAX_RECORDED_HOSTS = 256

GLOBAL_UNICAST = IPv6Network("2000::/3")
NAT64 = IPv6Network("64:ff9b::/96")
# Some versions of Python report these as global: protocol assignments, the address at which
# Azure's hosts serve their guests, and tunnels that can wrap any IPv4 address.
NON_PUBLIC_NETWORKS = tuple(
    map(ip_network, ("192.0.0.0/24", "168.63.129.16/32", "2001::/23", "2002::/16"))
)
HOP_HEADERS = re.compile(rb"(?i)(host|connection|keep-alive|proxy-[\w-]+):")
AUTHORIZATION_HEADER = re.compile(rb"(?i)authorization:")
TUNNEL_RESPONSE = b"HTTP/1.1 200 OK\r\n\r\n"

Networks = Collection[IPv4Network | IPv6Network]


def is_address_allowed(address: IPv4Address | IPv6Address, allowed: Networks = ()) -> bool:
    """Return whether `address` is a public unicast address, or in one of the `allowed` networks."""
    if isinstance(address, IPv6Address) and (address.ipv4_mapped or address in NAT64):
        address = IPv4Address(address.packed[-4:])
    if any(address in network for network in allowed):
        return True
    is_unicast = address in GLOBAL_UNICAST if address.version == 6 else not address.is_multicast
    return (
        is_unicast
        and address.is_global
        and not any(address in network for network in NON_PUBLIC_NETWORKS)
    )


def extract_hosts(texts: Iterable[str]) -> set[str]:
    """Return the `host:port` of each HTTP or HTTPS URL in `texts`."""
    hosts = set()
    for url in re.findall(r"https?://[^\s,|]+", " ".join(texts)):
        with suppress(ValueError):
            host, port = _parse_endpoint(url)
            hosts.add(f"{host}:{port}")
    return hosts


def _parse_endpoint(url: str) -> tuple[str, int]:
    parts = urlsplit(url)
    if not parts.hostname:
        raise ValueError(f"URL {url!r} has no host")
    default_port = 80 if parts.scheme == "http" else 443
    return parts.hostname, parts.port or default_port


class _HostRefusedError(Exception):
    """The proxy did not connect to a host. The message gives the reason."""


class _Request(NamedTuple):
    method: str
    target: str
    version: str
    headers: list[bytes]


class EgressProxy:
    """Connects to public addresses and to `networks`.

    If `allowed_hosts` is not None, it connects only to those `host:port` names. The servers of
    `index_hosts` may have any address. `authenticator` adds credentials to requests.
    """

    def __init__(
        self,
        networks: Networks,
        allowed_hosts: Collection[str] | None = None,
        *,
        index_hosts: Collection[str] = (),
        authenticator: IndexAuthenticator | None = None,
    ) -> None:
        self.authenticator = authenticator
        self._index_hosts = index_hosts
        self._networks = networks
        self._allowed_hosts = allowed_hosts
        self.used_hosts: set[str] = set()
        self.refused_hosts: dict[str, str] = {}  # Maps `host:port` to the reason.
        self._addresses_by_host: dict[str, Sequence[IPv4Address | IPv6Address]] = {}

    @asynccontextmanager
    async def listen(self) -> AsyncIterator[Path]:
        """Serve the proxy on a temporary Unix socket, and yield the socket's path."""
        with (
            tempfile.TemporaryDirectory(prefix="janitor-") as directory,
            socket.socket(socket.AF_UNIX) as listener,
        ):
            path = Path(directory, "egress")
            listener.bind(str(path))
            async with serve_connections(listener, self._handle_client):
                yield path

    async def _handle_client(self, client: StreamPair) -> None:
        reader, writer = client
        try:
            request = await _read_request(reader)
            is_tunnel = request.method == "CONNECT"
            host, port = _parse_endpoint(f"//{request.target}" if is_tunnel else request.target)
        except ValueError:
            writer.write(_format_empty_response("400 Bad Request"))
            return
        endpoint = f"{host}:{port}"
        try:
            server, upstream = await self._connect_to_host(host, port, is_tunnel=is_tunnel)
        except (_HostRefusedError, UpstreamProxyError) as error:
            self._record_refusal(endpoint, str(error))
            writer.write(_format_empty_response("403 Forbidden"))
            return
        if len(self.used_hosts) < MAX_RECORDED_HOSTS:
            self.used_hosts.add(endpoint)
        _, server_writer = server
        with closing(server_writer):
            if not is_tunnel:
                server_writer.write(self._format_request(request, "http", upstream))
            elif self.authenticator and self.authenticator.terminates_tls(host, port):
                await self._intercept_tunnel(client, server, host, port)
                return
            else:
                writer.write(TUNNEL_RESPONSE)
            await splice_streams(client, server)

    async def _intercept_tunnel(
        self, client: StreamPair, server: StreamPair, host: str, port: int
    ) -> None:
        """Start TLS with both peers, and relay one request with its credentials."""
        assert self.authenticator
        reader, writer = client
        tls_client = TlsClient(server, self.authenticator.client_context, host)
        try:
            await asyncio.wait_for(tls_client.perform_handshake(), CONNECT_TIMEOUT_SECONDS)
        except ssl.SSLCertVerificationError as error:
            reason = f"its certificate is not trusted ({error.verify_message})"
            self._record_refusal(f"{host}:{port}", f"{reason}; see `sandbox.ca_bundle`")
            writer.write(_format_empty_response("502 Bad Gateway"))
            return
        writer.write(TUNNEL_RESPONSE)
        await writer.start_tls(self.authenticator.server_context)
        try:
            request = await _read_request(reader)
        except ValueError:
            return
        if not request.target.startswith("/"):
            return
        authority = f"[{host}]" if ":" in host else host
        if port != 443:
            authority += f":{port}"
        request = request._replace(target=f"https://{authority}{request.target}")
        await tls_client.relay_request(self._format_request(request, "https", None), client)

    def _format_request(
        self, request: _Request, scheme: str, upstream: UpstreamProxy | None
    ) -> bytes:
        """Return the head of `request` for a `scheme` connection to its origin or to `upstream`."""
        url = urlsplit(request.target)
        authority = url.netloc.rpartition("@")[2]
        path = url.path or "/"
        if url.query:
            path += f"?{url.query}"
        lines = [
            f"{request.method} {f'http://{authority}' if upstream else ''}{path} {request.version}",
            f"Host: {authority}",
            "Connection: close",  # The client's next request might be for another host.
            *(upstream.headers if upstream else ()),
        ]
        headers = [header for header in request.headers if not HOP_HEADERS.match(header)]
        if self.authenticator and url.scheme == scheme:  # No HTTPS login is sent in clear text.
            authorization = self.authenticator.get_authorization(request.method, request.target)
            if authorization:
                lines.append(f"Authorization: {authorization}")
                headers = [line for line in headers if not AUTHORIZATION_HEADER.match(line)]
        return b"\r\n".join([*map(str.encode, lines), *headers, b"", b""])

    def _record_refusal(self, endpoint: str, reason: str) -> None:
        if len(self.refused_hosts) < MAX_RECORDED_HOSTS:
            self.refused_hosts[endpoint] = reason

    async def _connect_to_host(
        self, host: str, port: int, *, is_tunnel: bool
    ) -> tuple[StreamPair, UpstreamProxy | None]:
        """Return a connection, and the upstream proxy that it leads to, if it is not direct."""
        # This check precedes the DNS lookup, since a host name can itself exfiltrate data.
        if self._allowed_hosts is not None and f"{host}:{port}" not in self._allowed_hosts:
            raise _HostRefusedError(
                "the target branch's setup does not use it, "
                "and it is not in `sandbox.allowed_hosts`"
            )
        # An installation opens hundreds of connections, and one failed lookup would end it.
        addresses = self._addresses_by_host.get(host) or await _resolve_host(host)
        if addresses and len(self._addresses_by_host) < MAX_RECORDED_HOSTS:
            self._addresses_by_host[host] = addresses
        # Behind a proxy, the local DNS may know only internal names. Those are never passed on.
        is_external = "." in host.rstrip(".") and all(map(is_address_allowed, addresses))
        scheme = "https" if is_tunnel else "http"
        if is_external and (upstream := find_upstream_proxy(scheme, host, port)):
            connection = upstream.open_tunnel(host, port) if is_tunnel else upstream.connect()
            try:
                return await asyncio.wait_for(connection, CONNECT_TIMEOUT_SECONDS), upstream
            except TimeoutError:
                raise _HostRefusedError(f"the proxy {upstream.host} did not answer") from None
        return await self._connect_to_addresses(addresses, port), None

    async def _connect_to_addresses(
        self, addresses: Sequence[IPv4Address | IPv6Address], port: int
    ) -> StreamPair:
        if not addresses:
            raise _HostRefusedError("no such host was found")
        allowed_addresses = [
            address
            for address in addresses
            if is_address_allowed(address, self._networks)
            or await self._is_index_server(address, port)
        ]
        if not allowed_addresses:
            raise _HostRefusedError(
                f"{addresses[0]} is not public, and it is not in `sandbox.allowed_networks`"
            )
        # Connect by address, since a second lookup could return another one.
        for address in allowed_addresses:
            with suppress(OSError):
                return await asyncio.wait_for(
                    asyncio.open_connection(str(address), port), CONNECT_TIMEOUT_SECONDS
                )
        raise _HostRefusedError("it did not answer")

    async def _is_index_server(self, address: IPv4Address | IPv6Address, port: int) -> bool:
        """Addresses are compared, since one mirror often serves several registries' names."""
        for endpoint in self._index_hosts:
            index_host, _, index_port = endpoint.rpartition(":")
            if int(index_port) == port and address in await _resolve_host(index_host):
                return True
        return False


async def _resolve_host(host: str) -> list[IPv4Address | IPv6Address]:
    try:
        address_infos = await asyncio.get_running_loop().getaddrinfo(
            host, None, type=socket.SOCK_STREAM
        )
    except OSError, ValueError:
        return []
    return [ip_address(socket_address[0]) for *_, socket_address in address_infos]


async def _read_request(reader: asyncio.StreamReader) -> _Request:
    """Raises ValueError if the request's head is malformed."""
    try:
        head = await reader.readuntil(b"\r\n\r\n")
    except (asyncio.IncompleteReadError, asyncio.LimitOverrunError) as error:
        raise ValueError("the request has no complete head") from error
    request_line, *headers = head.split(b"\r\n")[:-2]
    method, target, version = request_line.decode("ascii").split()
    return _Request(method, target, version, headers)


def _format_empty_response(status: str) -> bytes:
    return f"HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".encode()
