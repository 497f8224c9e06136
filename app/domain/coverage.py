"""Which of a change's executable lines ran."""

from pydantic import Field

from app.core.model import Model


class SourceLine(Model):
    path: str
    line: int  # In the head commit.


class UnmeasuredFile(Model):
    """A changed source file whose coverage is unknown."""

    path: str
    cause: str
    # False if its language has no built-in measurement. True if the measurement failed.
    is_measurable: bool


class ChangeCoverage(Model):
    # The changed executable lines, except those of `unknown`.
    line_count: int = 0
    covered: dict[str, tuple[int, ...]] = Field(default_factory=dict)  # Line numbers by path.
    uncovered: tuple[SourceLine, ...] = ()
    # The lines next to removed statements, in blocks that did not run.
    uncovered_removals: tuple[SourceLine, ...] = ()
    unknown: tuple[UnmeasuredFile, ...] = ()

    @property
    def has_gaps(self) -> bool:
        """Whether changed logic did not run, or its measurement failed."""
        has_failed = any(file.is_measurable for file in self.unknown)
        return bool(self.uncovered or self.uncovered_removals) or has_failed

    @property
    def covered_count(self) -> int:
        return self.line_count - len(self.uncovered)
