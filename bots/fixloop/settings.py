"""The fix loop's options and settings. For one that is None, a `review-loop` file may set it."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field
lazy from croniter import CroniterError, croniter  # Too slow to import at every CLI start.

from app.core.bot import BotSettings, CommandOptions
from app.text.formatting import collapse_whitespace

DEFAULT_ROUNDS = 10

Cadence = Literal["hourly", "daily", "weekly"]
RoundCount = Annotated[int, Field(ge=1, le=100)]


def _validate_cron(expression: str) -> str:
    expression = collapse_whitespace(expression.lower())
    try:
        fields, _ = croniter.expand(expression)
        croniter(expression).get_next()  # 30 February is valid syntax, but never occurs.
    except CroniterError:
        fields = []
    if len(fields) != 5:
        raise ValueError("must be a cron expression of five fields, in UTC, such as `0 3 * * 1`")
    return expression


class LoopOptions(CommandOptions):
    max_rounds: RoundCount | None = Field(
        default=None,
        description=f"Maximum rounds, or findings in batch mode. By default, {DEFAULT_ROUNDS}.",
    )
    runner_mode: Literal["paired", "batch"] = Field(
        default="paired",
        description="A fresh review and fix for each finding, or one review and one fix.",
    )
    test_profile: Literal["focused", "final-full", "full"] = Field(
        default="focused",
        description="Run the whole suite before delivering, always at the end, or after every fix.",
    )


class CommentOptions(LoopOptions):
    every: Cadence | None = Field(
        default=None, description="Repeat, one round a run, onto one pull request."
    )


class PromptOverrides(CommandOptions):
    review_prompt: str | None = Field(
        default=None, description="Replaces the advice on where to look for defects."
    )
    fix_prompt: str | None = Field(
        default=None, description="Replaces the advice on how to fix one."
    )


class LocalOptions(PromptOverrides, LoopOptions):
    state_dir: str | None = Field(
        default=None, description="Where review-loop.md goes: auto, repo, tmp or a path."
    )


class FixloopSettings(PromptOverrides, LoopOptions, BotSettings):
    focus: str = Field(default="", description="Where to look when a command gives no focus.")
    cron: Annotated[str, AfterValidator(_validate_cron)] | None = Field(
        default=None, description="With `auto`, when to run one round: a cron expression, in UTC."
    )


def list_stages(options: LoopOptions) -> list[str]:
    limit = options.max_rounds or f"the configured cap ({DEFAULT_ROUNDS} by default)"
    proof = "proof, with the whole suite" if options.test_profile == "full" else "proof"
    if options.runner_mode == "batch":
        rounds = [f"review, for findings up to {limit}", "fix of those that belong together", proof]
    else:
        rounds = [f"each round, up to {limit}: {stage}" for stage in ("review", "fix", proof)]
    final_stages = {
        "focused": ["whole suite, if anything was fixed"],
        "final-full": ["whole suite"],
        "full": [],
    }
    return [*rounds, *final_stages[options.test_profile]]
