"""Settings for which cases the judge decides, and what a decline does."""

from pydantic import Field

from app.core.bot import BotSettings


class JudgeSettings(BotSettings):
    close_declined: bool = Field(
        default=False, description="Close people's declined issues, as Janitor's own are."
    )
    digest: bool = Field(
        default=True, description="Write a digest for users after each day with merges."
    )
    focus: str = Field(default="", description="What is in scope for this project.")
    labels: tuple[str, ...] = Field(
        default=(), description="`auto` needs one of these labels, if any are given."
    )
    exclude_labels: tuple[str, ...] = Field(
        default=(), description="`auto` leaves these labels' cases to people."
    )
