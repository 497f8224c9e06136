"""Makes repeated reads conditional. The answer is still current, but a 304 is not charged."""

import httpx
from cachetools import LRUCache

MAX_CACHE_BYTES = 4_000_000
MAX_RESPONSE_BYTES = 200_000
ENTRY_OVERHEAD_BYTES = 8_000  # A response also holds its headers and its request.
DEFAULT_PAGE_SIZE = 30

ResponseKey = tuple[str, str]  # The URL and the media type.


class ResponseCache:
    """The latest responses to GET requests. Only a 304 from GitHub makes one of them usable."""

    def __init__(self) -> None:
        self._responses: LRUCache[ResponseKey, httpx.Response] = LRUCache(
            MAX_CACHE_BYTES, getsizeof=lambda response: len(response.content) + ENTRY_OVERHEAD_BYTES
        )

    def get_response(self, key: ResponseKey) -> httpx.Response | None:
        return self._responses.get(key)

    def add_response(self, key: ResponseKey, response: httpx.Response) -> None:
        is_small = len(response.content) <= MAX_RESPONSE_BYTES
        if "etag" in response.headers and is_small and not _is_full_page(response):
            self._responses[key] = response


def _is_full_page(response: httpx.Response) -> bool:
    """A full page keeps its ETag when a next page appears, so its `Link` header could be stale."""
    is_json = "json" in response.headers.get("content-type", "")
    if not (is_json and response.content.startswith(b"[")):
        return False
    page_size = int(response.url.params.get("per_page", DEFAULT_PAGE_SIZE))
    return len(response.json()) >= page_size
