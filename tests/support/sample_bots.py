"""A small bot registry with every kind of command and setting."""

from typing import Literal

from pydantic import Field

from app.core.bot import Bot, BotRegistry, BotSettings, Command, CommandOptions, LabelDefinition
from app.domain.severity import Severity


class SampleLoopOptions(CommandOptions):
    cycles: int = Field(default=1, ge=1, le=10)
    review: int = Field(default=5, ge=0)
    runner_mode: Literal["paired", "batch"] = "paired"


class SampleLoopSettings(BotSettings):
    cycles: int = Field(default=1, ge=1, le=10, description="Cycles.")
    review: int = Field(default=5, ge=0, description="Review passes.")


class SampleReviewOptions(CommandOptions):
    full: bool = False


class SampleReviewSettings(BotSettings):
    block_at: Severity = Field(default=Severity.P2, description="The bar.")
    ignore_paths: tuple[str, ...] = Field(default=(), description="Not reviewed.")


REFACTOR = Command(name="refactor", summary="", text="guidance", options=SampleLoopOptions)
REVIEW = Command(
    name="review",
    summary="",
    text="focus",
    options=SampleReviewOptions,
    subject_kinds=("pull",),
    label=LabelDefinition(name="janitor:review", description=""),
    check_name="janitor/review",
)
CONTROLS = (
    Command(name="help", summary=""),
    Command(name="stop", summary=""),
    Command(name="ask", summary="", text="question", text_required=True),
    Command(name="check-settings", summary="", hidden=True),
    Command(name="refresh", summary="", hidden=True, subscribes_to=frozenset({"push"})),
)
SAMPLE_REGISTRY = BotRegistry(
    [
        Bot(key="refactor", title="", commands=(REFACTOR,), settings=SampleLoopSettings),
        Bot(key="review", title="", commands=(REVIEW,), settings=SampleReviewSettings),
        Bot(key="controls", title="", commands=CONTROLS),
    ]
)
