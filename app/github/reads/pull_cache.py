"""A short-lived cache of pull requests."""

from cachetools import TTLCache

from app.github.models import Pull

PULL_TTL_SECONDS = 10
MAX_CACHED_PULLS = 10_000


class PullCache:
    """The pull requests that were fetched in the last `PULL_TTL_SECONDS`."""

    def __init__(self) -> None:
        self._pulls: TTLCache[tuple[int | None, int], Pull] = TTLCache(
            maxsize=MAX_CACHED_PULLS, ttl=PULL_TTL_SECONDS
        )

    def add_pull(self, pull: Pull) -> None:
        self._pulls[pull.base.repository_id, pull.number] = pull

    def get_pull(self, repository_id: int, number: int) -> Pull | None:
        try:
            return self._pulls[repository_id, number]
        except KeyError:  # `get` would raise if the entry expired between its two lookups.
            return None
