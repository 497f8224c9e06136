"""The HTTP proxy through which the service's own network reaches the internet, if it has one."""

import asyncio
import base64
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from app.sandbox.socket_relay import StreamPair


class UpstreamProxyError(Exception):
    """The message completes "could not reach the host: ...", and has no password."""


@dataclass(frozen=True)
class UpstreamProxy:
    host: str
    port: int
    uses_tls: bool
    headers: tuple[str, ...] = field(repr=False)  # To send with each request.

    async def connect(self) -> StreamPair:
        try:
            return await asyncio.open_connection(self.host, self.port, ssl=self.uses_tls or None)
        except OSError:
            raise self._build_error("did not answer") from None

    async def open_tunnel(self, host: str, port: int) -> StreamPair:
        authority = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        lines = [f"CONNECT {authority} HTTP/1.1", f"Host: {authority}", *self.headers, "", ""]
        reader, writer = await self.connect()
        try:
            writer.write("\r\n".join(lines).encode())
            status = await _read_status(reader)
            if not status.startswith("2"):
                raise self._build_error(f"answered {status}" if status else "closed the connection")
        except BaseException:
            writer.close()
            raise
        return reader, writer

    def _build_error(self, problem: str) -> UpstreamProxyError:
        return UpstreamProxyError(f"the proxy {self.host}:{self.port} in `HTTPS_PROXY` {problem}")


def find_upstream_proxy(scheme: str, host: str, port: int) -> UpstreamProxy | None:
    """Return the proxy that `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` select for a request."""
    proxies = getproxies()
    url = proxies.get(scheme) or proxies.get("all")
    if not url or proxy_bypass(f"{host}:{port}"):
        return None
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        proxy_port = parts.port
    except ValueError:
        parts = urlsplit("")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise UpstreamProxyError(f"the service's {scheme} proxy variable is not an HTTP URL")
    headers = []
    if parts.username:
        authorization = format_basic_auth(unquote(parts.username), unquote(parts.password or ""))
        headers.append(f"Proxy-Authorization: {authorization}")
    uses_tls = parts.scheme == "https"
    default_port = 443 if uses_tls else 80
    return UpstreamProxy(parts.hostname, proxy_port or default_port, uses_tls, tuple(headers))


def format_basic_auth(username: str, password: str) -> str:
    return f"Basic {base64.b64encode(f'{username}:{password}'.encode()).decode()}"


async def _read_status(reader: asyncio.StreamReader) -> str:
    """Consume a response's head, and return its status code, or "" if it has none."""
    try:
        head = await reader.readuntil(b"\r\n\r\n")
    except OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError:
        return ""
    status = head.partition(b" ")[2][:3]
    return status.decode() if status.isdigit() else ""
