"""Records that throttle a repository's bots: pauses, flood protection and `max_open_prs`."""

from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from typing import ClassVar, Self

from pydantic import Field

from app.core.record import Record

ALL_BOTS = "*"
MAX_CREATIONS_PER_WINDOW = 10
FLOOD_WINDOW = timedelta(minutes=20)


class BotPauses(Record):
    """The bots that a writer or flood protection has paused."""

    KIND: ClassVar[str] = "pauses"

    reasons: dict[str, str] = Field(default_factory=dict)  # By bot key, or ALL_BOTS.
    # When issues and pull requests were recently opened, by bot key and outbox key.
    openings: dict[str, dict[str, datetime]] = Field(default_factory=dict)

    def get_reason(self, bot: str) -> str | None:
        return self.reasons.get(bot) or self.reasons.get(ALL_BOTS)

    def with_paused(self, bot: str, reason: str) -> Self:
        return self.replace(reasons=self.reasons | {bot: reason})

    def with_resumed(self, bot: str, all_bots: Iterable[str]) -> Self:
        """Resume `bot`. If all were paused, each of the other `all_bots` stays paused."""
        paused = {other: reason for other in all_bots if (reason := self.get_reason(other))}
        reasons = {
            other: reason for other, reason in paused.items() if bot not in (other, ALL_BOTS)
        }
        openings = {
            other: times
            for other, times in self.openings.items()
            if other in reasons or other not in paused
        }
        return self.replace(reasons=reasons, openings=openings)

    def restore(
        self, earlier: BotPauses, restored_bots: Iterable[str], all_bots: Collection[str]
    ) -> Self:
        """Return a copy in which `restored_bots` have the pause state that `earlier` has."""
        pauses = self
        for bot in restored_bots:
            reason = earlier.get_reason(bot)
            pauses = (
                pauses.with_paused(bot, reason) if reason else pauses.with_resumed(bot, all_bots)
            )
        return pauses

    def with_creation_and_flood_check(self, bot: str, write_key: str, opened_at: datetime) -> Self:
        """Count an issue or pull request that `bot` opens, and pause `bot` at the limit."""
        window_start = opened_at - FLOOD_WINDOW
        recent = {
            key: time for key, time in self.openings.get(bot, {}).items() if time > window_start
        }
        bot_openings = {write_key: opened_at} | recent
        pauses = self.replace(openings=self.openings | {bot: bot_openings})
        if len(bot_openings) >= MAX_CREATIONS_PER_WINDOW:
            return pauses.with_paused(bot, format_flood_reason(bot))
        return pauses


def format_flood_reason(bot: str) -> str:
    minutes = FLOOD_WINDOW // timedelta(minutes=1)
    return (
        f"`{bot}` is paused: it opened {MAX_CREATIONS_PER_WINDOW} issues or pull requests in "
        f"{minutes} minutes. `/janitor resume {bot}` resumes it."
    )


class AutomaticPulls(Record):
    """The open pull requests that Janitor opened automatically."""

    KIND: ClassVar[str] = "unasked pulls"

    # By opener: a job's `work` key or a schedule.
    numbers: dict[str, int] = Field(default_factory=dict)
    # When it was last compared with GitHub, in case an event was lost.
    verified_at: datetime | None = None

    def with_pull(self, opener: str, number: int) -> Self:
        return self.replace(numbers=self.numbers | {opener: number})

    def without_pulls(self, closed: Collection[int]) -> Self:
        numbers = {
            opener: number for opener, number in self.numbers.items() if number not in closed
        }
        return self.replace(numbers=numbers)

    def has_capacity(self, opener: str, active_openers: Collection[str], limit: int) -> bool:
        """Return whether `opener` may open a pull request without exceeding `limit`.

        Each of `active_openers` may still open a pull request. An opener can always add to its own.
        """
        return opener in self.numbers or len({*self.numbers, *active_openers, opener}) <= limit


class PullLimitMarker(Record):
    """Marks that `max_open_prs` has blocked a job."""

    KIND: ClassVar[str] = "crowd"
