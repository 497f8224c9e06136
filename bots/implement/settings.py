"""The settings that select issues for automatic work and limit repair rounds."""

from pydantic import Field

from app.core.bot import BotSettings


class ImplementSettings(BotSettings):
    repair_rounds: int = Field(
        default=2,
        ge=1,
        le=10,
        description="Maximum rounds for one `/janitor fix`, or one automatic repair.",
    )
    limit: int = Field(default=1, ge=1, le=20, description="Issues that `auto` works on at a time.")
    labels: tuple[str, ...] = Field(
        default=(), description="`auto` needs one of these labels, if any are given."
    )
    exclude_labels: tuple[str, ...] = Field(
        default=(), description="`auto` skips issues with these labels."
    )
