"""Errors from the GitHub API."""

from datetime import datetime, timedelta

from app.core.clock import now
from app.core.errors import JanitorError, OutageError

# A longer wait would occupy a worker that other work needs, so the work is postponed instead.
MAX_RATE_LIMIT_WAIT = timedelta(seconds=10)


class GitHubRefusedError(JanitorError):
    """GitHub rejected the request, so it had no effect."""

    def __init__(self, status: int, cause: str, next_step: str = "") -> None:
        super().__init__(cause, next_step)
        self.status = status
        # 403 is a missing permission and 410 a disabled feature. Only a user can fix those.
        self.costs_attempt = status not in (403, 410)


class GitHubNotFoundError(GitHubRefusedError):
    """The resource does not exist, or the App has no access to it."""


class AccessLostError(JanitorError):
    """The App was uninstalled, or the repository was deleted."""


class InstallationSuspendedError(AccessLostError):
    """The installation is suspended. Access returns if it is unsuspended."""


class GitHubUnavailableError(OutageError):
    """GitHub did not respond, or returned a server error. A write may still have taken effect."""

    dependency = "github"


class GitHubRateLimitedError(GitHubUnavailableError):
    """The request had no effect, and can be repeated at `until`."""

    def __init__(self, until: datetime, *, is_write_limit: bool) -> None:
        if is_write_limit:
            super().__init__("GitHub's rate limit for writes is reached.")
        else:
            super().__init__("GitHub's rate limit is exceeded.")
        self.until = until
        self.is_write_limit = is_write_limit
        self.is_brief = until - now() <= MAX_RATE_LIMIT_WAIT
