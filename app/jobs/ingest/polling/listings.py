"""Reads the listings of one scan. A listing that fails does not stop the others."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import structlog

from app.github.errors import GitHubRateLimitedError, GitHubRefusedError, GitHubUnavailableError
from app.github.reads.etag_cache import EtagCache, Json
from app.github.reads.repository import RepositoryApi

EMPTY_REPOSITORY_STATUS = 409
FAILED_LISTING_RETRY_SECONDS = 60
MAX_NEW_FAILURES = 2  # More of them in one scan are an outage, not broken listings.

log = structlog.get_logger()


@dataclass
class ListingState:
    """What a repository's poller remembers about its listings, by path."""

    etag_cache: EtagCache = field(default_factory=EtagCache)
    refused_paths: set[str] = field(default_factory=set)
    retry_times: dict[str, float] = field(default_factory=dict)  # After a server error.

    def create_working_copy(self) -> ListingState:
        """Return a copy for one scan. It is discarded if the scan fails, so nothing is lost."""
        retry_times = {path: at for path, at in self.retry_times.items() if at > time.monotonic()}
        return ListingState(self.etag_cache.create_working_copy(), self.refused_paths, retry_times)


class ListingReader:
    """Paths are relative to the repository."""

    def __init__(self, github: RepositoryApi, state: ListingState) -> None:
        self.failed_paths: set[str] = set()  # Skipped because of a temporary error.
        self._github = github
        self._state = state
        self._new_failure_count = 0

    async def list_if_changed(
        self, path: str, *, is_required: bool = False, **options: Any
    ) -> list[Json] | None:
        """Read a newest-first listing. With `is_required`, a server error fails the scan."""
        return await self._read_listing(
            path,
            lambda api_path: self._state.etag_cache.list_if_changed(
                self._github.read_client, api_path, **options
            ),
            is_required=is_required,
        )

    async def list_last_pages_if_changed(self, path: str) -> list[Json]:
        """Read the end of an oldest-first listing."""
        items = await self._read_listing(
            path,
            lambda api_path: self._state.etag_cache.list_last_pages_if_changed(
                self._github.read_client, api_path
            ),
            is_required=False,
        )
        return items or []

    def get_digest(self, path: str) -> str:
        return self._state.etag_cache.get_digest(self._github.get_api_path(path))

    def restore_digest(self, path: str, digest: str) -> None:
        self._state.etag_cache.restore_digest(self._github.get_api_path(path), digest)

    async def _read_listing(
        self, path: str, read: Callable[[str], Awaitable[list[Json] | None]], *, is_required: bool
    ) -> list[Json] | None:
        if path in self._state.refused_paths:
            return None
        if path in self._state.retry_times:
            self.failed_paths.add(path)
            return None
        try:
            return await read(self._github.get_api_path(path))
        except GitHubRefusedError as error:
            if error.status == 404 and self._github.token.is_new:  # It may be replication lag.
                self.failed_paths.add(path)
            elif error.status != EMPTY_REPOSITORY_STATUS:
                self._state.refused_paths.add(path)
                log.warning("not polled until the next sweep", cause=str(error))
        except GitHubRateLimitedError:
            raise
        except GitHubUnavailableError as error:
            self._new_failure_count += 1
            if is_required or self._new_failure_count > MAX_NEW_FAILURES:
                raise
            self.failed_paths.add(path)
            self._state.retry_times[path] = time.monotonic() + FAILED_LISTING_RETRY_SECONDS
            log.warning("a listing was skipped", path=path, cause=error.cause)
        return None
