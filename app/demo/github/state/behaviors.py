"""GitHub's behaviour that its API schemas do not describe."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class WriteLimit:
    """An installation may send `count` content-creating requests in any `window_seconds`."""

    count: int
    window_seconds: float


DOCUMENTED_WRITE_LIMITS = (WriteLimit(80, 60), WriteLimit(500, 3600))


@dataclass(slots=True)
class SimulatorBehaviorOptions:
    """Switches that can be changed while the simulator runs.

    Lag is measured in requests instead of seconds, so that it does not depend on machine speed.
    """

    # How many requests are rejected for each token that is issued from now on.
    token_lag_requests: int = 0
    # 401: the token is unknown. 403 or 404: its scope is unknown. Git says "not found" for all.
    token_lag_status: Literal[401, 403, 404] = 401
    write_limits: tuple[WriteLimit, ...] = DOCUMENTED_WRITE_LIMITS
    signs_commits: bool = True  # Enterprise Server does so only if it is configured to.
    workflow_check_timeouts: int = 0  # How many more pushes fail because that check times out.

    # What GitHub does in the following cases is unknown. The defaults are the likelier answers.

    # The message of the protection endpoint's 404 for a branch that does not exist.
    missing_branch_message: Literal["Branch not found", "Not Found"] = "Branch not found"
    # How many requests under `/pulls/{number}` get a 404 for each pull request opened from now on.
    new_pull_lag_requests: int = 0
    # Whether `resolvedBy` is null with a partial error for a thread that an App resolved.
    fails_on_app_resolver: bool = False
    # Whether the manifest form accepts a POST with the header `Origin: null`.
    accepts_null_origin: bool = True
