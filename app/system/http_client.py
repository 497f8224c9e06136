"""Creates HTTP clients that work on a company's network."""

import ssl
from typing import Any

import httpx
import truststore

from app.core.errors import JanitorError


def create_http_client(**options: Any) -> httpx.AsyncClient:
    """Return a client that trusts the system's certificate store, where httpx would use its own."""
    try:
        return httpx.AsyncClient(verify=truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT), **options)
    except ValueError, httpx.InvalidURL:  # Its message could quote the proxy's password.
        raise JanitorError(
            "HTTP_PROXY, HTTPS_PROXY, ALL_PROXY or NO_PROXY is not valid.",
            "Start a proxy's URL with http://, https://, socks5:// or socks5h://.",
        ) from None
