"""Settings for which pull requests are reviewed, and which findings block."""

from pydantic import Field

from app.core.bot import BotSettings, CommandOptions
from app.domain.severity import Severity
from app.settings.sections.patterns import PathPattern


class ReviewOptions(CommandOptions):
    full: bool = Field(
        default=False, description="Read the whole change again, not only what is new."
    )


class LocalReviewOptions(CommandOptions):
    base: str | None = Field(
        default=None, description="What the change is measured from; by default, the main branch."
    )


class ReviewSettings(BotSettings):
    block_at: Severity = Field(
        default=Severity.P2, description="Findings this severe or worse fail the check."
    )
    verify: bool = Field(default=True, description="Run the tests and checks during each review.")
    max_findings: int = Field(
        default=10, ge=1, le=50, description="Comments in one review; the rest are listed."
    )
    max_parts: int = Field(
        default=10, ge=1, le=50, description="Sessions for one large change; more is refused."
    )
    ignore_paths: tuple[PathPattern, ...] = Field(
        default=(), description="Files to leave out, as in .gitignore."
    )
    focus: str = Field(default="", description="The review's focus when a command gives none.")
    debounce: float = Field(
        default=15, ge=0, le=3600, description="Seconds to wait after a push, for the next one."
    )

    drafts: bool = Field(default=False, description="Whether `auto` reviews drafts.")
    exclude_authors: tuple[str, ...] = Field(
        default=(), description="`auto` skips these people's pull requests."
    )
    labels: tuple[str, ...] = Field(
        default=(), description="`auto` needs one of these labels, if any are given."
    )
    exclude_labels: tuple[str, ...] = Field(
        default=(), description="`auto` skips pull requests with these labels."
    )
    paths: tuple[PathPattern, ...] = Field(
        default=(), description="`auto` needs a change there, if any are given."
    )
