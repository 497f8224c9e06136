"""The rules for whether a bot is enabled, paused or working."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from app.core.bot import Bot, BotSettings
from app.domain.limits.throttling import BotPauses
from app.domain.records.repository_state import RepositoryState

BotActivity = Literal["working", "idle", "paused", "off"]


def is_bot_enabled(bot: Bot, section: BotSettings) -> bool:
    """Return whether `bot` runs without a command, given its `section` of the settings."""
    return bot.autonomous and section.is_automatic


def get_pause_reason(bot_key: str, pauses: BotPauses, *, is_operator_paused: bool) -> str | None:
    """Return why the bot's automatic work is paused, or None."""
    if is_operator_paused:
        return f"The operator has paused `{bot_key}` here."
    return pauses.get_reason(bot_key)


@dataclass(frozen=True)
class RepositoryBotStates:
    """The stored state of one repository's bots."""

    state: RepositoryState
    pauses: BotPauses

    def is_enabled(self, bot_key: str) -> bool:
        return self.state.is_served and bot_key in self.state.automatic

    def get_pause_reason(self, bot_key: str) -> str | None:
        is_operator_paused = bot_key in self.state.paused
        return get_pause_reason(bot_key, self.pauses, is_operator_paused=is_operator_paused)

    def is_paused(self, bot_key: str) -> bool:
        return self.get_pause_reason(bot_key) is not None

    def has_pause(self, bot_keys: Sequence[str]) -> bool:
        """Return whether an enabled bot is paused, or all of `bot_keys` are."""
        if not self.state.is_served:
            return False
        return any(map(self.is_paused, self.state.automatic)) or all(map(self.is_paused, bot_keys))


def list_enabled_or_all_repositories(
    bot_key: str, repositories: Sequence[RepositoryBotStates]
) -> Sequence[RepositoryBotStates]:
    """Return the `repositories` where the bot is enabled or, if there is none, all of them."""
    return [bots for bots in repositories if bots.is_enabled(bot_key)] or repositories


def get_bot_activity(
    bot_key: str, repositories: Sequence[RepositoryBotStates], running_job_count: int = 0
) -> BotActivity:
    """Return the bot's state across `repositories`. "paused" means wherever it is enabled."""
    if running_job_count:
        return "working"
    relevant = list_enabled_or_all_repositories(bot_key, repositories)
    if relevant and all(bots.is_paused(bot_key) for bots in relevant):
        return "paused"
    return "idle" if any(bots.is_enabled(bot_key) for bots in relevant) else "off"
