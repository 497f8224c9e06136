"""Settings for when a release is due, who publishes it, and which assets it must have."""

from typing import Literal

from pydantic import Field

from app.core.bot import BotSettings
from app.core.duration import Duration

SECONDS_PER_HOUR = 3600


class ReleaseSettings(BotSettings):
    after: Duration = Field(
        default=24 * SECONDS_PER_HOUR, description="With `auto`: the longest that a change waits."
    )
    burst: int = Field(
        default=5,
        ge=1,
        le=200,
        description="This many changes in `burst_window` are released sooner.",
    )
    burst_window: Duration = Field(default=2 * SECONDS_PER_HOUR, description="See `burst`.")
    quiet: Duration = Field(
        default=900, description="A burst waits until no change has come for this long."
    )
    gap: Duration = Field(
        default=2 * SECONDS_PER_HOUR,
        description="A burst waits until the last release is this old.",
    )
    publisher: Literal["janitor", "ci"] = Field(
        default="janitor",
        description="With `ci`, Janitor only tags, and the repository's CI publishes.",
    )
    assets: tuple[str, ...] = Field(
        default=(),
        description="Globs for the files that CI adds to each release. "
        "They can hold {version} and {tag}.",
    )
    require_checks: bool = Field(
        default=True,
        description="Turn off where no CI runs on the branch: "
        "a commit with no checks is then tagged.",
    )
    verify_after: Duration = Field(
        default=30, description="Time for the checks of a tag or release to appear."
    )
    wait_limit: Duration = Field(
        default=2 * SECONDS_PER_HOUR,
        description="Timeout for each step, after which an alert is raised.",
    )
