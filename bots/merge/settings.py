"""Settings for which pull requests are merged automatically, and with which method."""

from collections.abc import Collection
from typing import Literal

from pydantic import Field

from app.core.bot import BotSettings


class MergeSettings(BotSettings):
    policy: Literal["manual", "bot", "all"] | None = Field(
        default=None,
        description="What is merged automatically: nothing (`manual`, the default), "
        "Janitor's own pull requests, or all.",
    )
    method: Literal["squash", "merge", "rebase"] = Field(
        default="squash", description="Used wherever the repository and the branch allow it."
    )
    labels: tuple[str, ...] = Field(
        default=(), description="An automatic merge needs one of these, if any are given."
    )
    exclude_labels: tuple[str, ...] = Field(
        default=(), description="These labels prevent an automatic merge."
    )
    wait_for_checks: float = Field(
        default=60,
        ge=0,
        le=3600,
        description="Seconds after a push in which checks may still start.",
    )
    left_to_github: tuple[str, ...] = Field(
        default=(),
        description="Branch rule types that Janitor does not know, "
        "and for which it accepts GitHub's verdict.",
    )

    @property
    def effective_policy(self) -> Literal["manual", "bot", "all"]:
        """`policy` if it is set. Otherwise `auto` selects `bot`, the narrower automatic policy."""
        return self.policy or ("bot" if self.auto else "manual")

    @property
    def is_automatic(self) -> bool:
        return self.effective_policy != "manual"

    def should_merge_automatically(self, *, is_bot_authored: bool, labels: Collection[str]) -> bool:
        """Return whether the policy covers a pull request. `labels` must be lowercase."""
        has_required_label = not self.labels or any(
            label.lower() in labels for label in self.labels
        )
        has_excluded_label = any(label.lower() in labels for label in self.exclude_labels)
        policy = self.effective_policy
        is_author_covered = policy == "all" or (policy == "bot" and is_bot_authored)
        return is_author_covered and has_required_label and not has_excluded_label
