"""The options and settings of `refactor` and `build`."""

from pydantic import Field

from app.core.bot import BotSettings, CommandOptions


class CycleLimits(CommandOptions):
    cycles: int = Field(
        default=1, ge=1, le=10, description="Cycles of plan, improve, implement and review."
    )
    improvements: int = Field(default=4, ge=0, le=20, description="Maximum passes over a plan.")
    review: int = Field(default=5, ge=0, le=20, description="Maximum review passes over a change.")

    def get_stage_prefix(self, cycle: int) -> str:
        return f"cycle {cycle}: " if self.cycles > 1 else ""

    def list_stages(self) -> list[str]:
        """Return the longest sequence of stages, not counting test repairs."""
        names = ["plan"]
        names += [f"improve {number}" for number in range(1, self.improvements + 1)]
        names += ["implement", "test"]
        names += [f"review {number}" for number in range(1, self.review + 1)]
        if self.review:
            names.append("test after review")
        prefixes = [self.get_stage_prefix(cycle) for cycle in range(1, self.cycles + 1)]
        return [prefix + name for prefix in prefixes for name in names]


class RefactorSettings(CycleLimits, BotSettings):
    focus: str = Field(default="", description="Where to look when a command gives no guidance.")
