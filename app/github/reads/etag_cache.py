"""Conditional requests for polled listings.

A 304 response does not count against the rate limit. An ETag is valid for one token only, so after
a renewal each listing is charged once, and a digest of its body shows whether it has changed.
"""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from http import HTTPStatus
from itertools import count
from typing import Any

import httpx

from app.github.client import GitHubClient

Json = dict[str, Any]

PAGE_SIZE = 100
MAX_UNUSED_SECONDS = 24 * 3600


@dataclass(frozen=True)
class _PageVersion:
    digest: str
    etag: str = ""
    used_at: float = field(default_factory=time.monotonic)


@dataclass
class RequestCounter:
    sent: int = 0
    charged: int = 0  # Those that counted against the hourly limit.


@dataclass
class EtagCache:
    """The versions of the pages that one poller has read, by API path."""

    counter: RequestCounter = field(default_factory=RequestCounter)
    _versions: dict[str, _PageVersion] = field(default_factory=dict)
    _last_page_numbers: dict[str, int] = field(default_factory=dict)
    _items_by_page: dict[str, list[Json]] = field(default_factory=dict)

    def create_working_copy(self) -> EtagCache:
        """Return a copy with the same counter, and without the pages that are no longer read."""
        oldest_use = time.monotonic() - MAX_UNUSED_SECONDS
        versions = {
            path: version
            for path, version in self._versions.items()
            if version.used_at > oldest_use
        }
        return replace(self, _versions=versions, _last_page_numbers=dict(self._last_page_numbers))

    def get_digest(self, path: str) -> str:
        return self._versions[path].digest if path in self._versions else ""

    def restore_digest(self, path: str, digest: str) -> None:
        """Set the stored `digest` of `path`, unless this cache has read `path`."""
        self._versions.setdefault(path, _PageVersion(digest))

    async def list_if_changed(
        self,
        client: GitHubClient,
        path: str,
        *,
        items_key: str | None = None,
        is_recent: Callable[[Json], bool] = bool,
        paginate: bool = True,
    ) -> list[Json] | None:
        """Return the items of a newest-first listing, or None if its first page is unchanged.

        Only items that satisfy `is_recent` are returned, and pagination stops at the first page
        whose last item does not. `items_key` names the list in a response that is an object.
        """
        response, version = await self._fetch_page(client, path)
        items: list[Json] | None = None
        while response is not None:
            page = _parse_page(response, items_key)
            items = [*(items or ()), *filter(is_recent, page)]
            if not (paginate and page and is_recent(page[-1]) and "next" in response.links):
                break
            response = await self._send_request(client, response.links["next"]["url"])
        self._versions[path] = version
        return items

    async def list_last_pages_if_changed(self, client: GitHubClient, path: str) -> list[Json]:
        """Return the items on the changed pages at the end of an oldest-first listing."""
        items: list[Json] = []
        page_number = self._last_page_numbers.get(path, 1)
        versions = {}
        while True:
            page_path = _format_page_path(path, page_number)
            response, versions[page_path] = await self._fetch_page(client, page_path)
            if response is None:
                break
            page = _parse_page(response, None)
            items += page
            if len(page) < PAGE_SIZE:
                break
            page_number += 1
        self._versions |= versions
        if page_number > 1:
            self._last_page_numbers[path] = page_number
        return items

    async def list_all(
        self, client: GitHubClient, path: str, *, items_key: str | None = None
    ) -> list[Json]:
        """Return every item. An unchanged page comes from memory."""
        items: list[Json] = []
        for page_number in count(1):
            page_path = _format_page_path(path, page_number)
            response, version = await self._fetch_page(client, page_path)
            if response is not None:
                self._items_by_page[page_path] = _parse_page(response, items_key)
            self._versions[page_path] = version
            items += self._items_by_page[page_path]
            if len(self._items_by_page[page_path]) < PAGE_SIZE:
                break
        return items

    async def _fetch_page(
        self, client: GitHubClient, path: str
    ) -> tuple[httpx.Response | None, _PageVersion]:
        """Return the response, or None if the page is unchanged, and the version to store."""
        previous = self._versions.get(path, _PageVersion(digest=""))
        url = client.base_url.rstrip("/") + path
        response = await self._send_request(client, url, etag=previous.etag)
        if response.status_code == HTTPStatus.NOT_MODIFIED:
            return None, _PageVersion(previous.digest, previous.etag)
        digest = hashlib.sha256(response.content).hexdigest()[:16]
        version = _PageVersion(digest, response.headers.get("etag", ""))
        return (None if digest == previous.digest else response), version

    async def _send_request(self, client: GitHubClient, url: str, etag: str = "") -> httpx.Response:
        headers = {"user-agent": client.requester, "accept": "application/vnd.github+json"}
        if etag:
            headers["if-none-match"] = etag
        self.counter.sent += 1
        response = await client.send_request("GET", url, headers)
        if response.status_code != HTTPStatus.NOT_MODIFIED:
            self.counter.charged += 1
        return response


def _format_page_path(path: str, page_number: int) -> str:
    return f"{path}?per_page={PAGE_SIZE}&page={page_number}"


def _parse_page(response: httpx.Response, items_key: str | None) -> list[Json]:
    items: list[Json] = response.json()[items_key] if items_key else response.json()
    return items
