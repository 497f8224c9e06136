"""A test run without its list of tests, for storage and display."""

from app.core.model import Model
from app.domain.test_results import TestRun
from app.text.output_excerpts import extract_failures

MAX_OUTPUT_CHARACTERS = 3000


class RunSummary(Model):
    command: str
    summary: str
    output: str  # The failures, and the last lines.
    succeeded: bool
    # The counts are None if the runner reported no individual tests.
    passed: int | None = None
    failed: int | None = None
    skipped: int | None = None
    seconds: float = 0


def summarize_run(run: TestRun) -> RunSummary:
    summary = RunSummary(
        command=run.command,
        summary=run.summary,
        output=extract_failures(run.output, MAX_OUTPUT_CHARACTERS),
        succeeded=run.passed and not run.setup_failed,
        seconds=run.seconds,
    )
    if run.cases is None:
        return summary
    return summary.replace(
        passed=len(run.get_test_names("passed")),
        failed=len(run.failing),
        skipped=len(run.get_test_names("skipped")),
    )
