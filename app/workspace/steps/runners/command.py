"""What each ecosystem's `instrument_program` returns."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from app.workspace.steps.protocol import StepKind

FAIL_FAST = re.compile(r"--?(?:failfast|bail)(?:=\w+)?")


class InstrumentedCommand(NamedTuple):
    arguments: list[str]
    kind: StepKind = "program"
    language: str = ""
    report_format: str = ""  # Of the report that the runner writes, or prints if `prints_report`.
    prints_report: bool = False
    junit_path: str = ""  # Where the command itself asks pytest for a report.
    program_index: int = 0  # In `arguments`, after any launchers.
    variables: Mapping[str, str] = {}  # Each is appended to the environment's own value, if any.
    finish_report: Callable[[int], None] | None = None  # Is called with the exit code.


def drop_fail_fast(options: list[str]) -> list[str]:
    """Remove fail-fast `options`, so that an already failing test does not abort the run."""
    kept_options = []
    for previous, option in zip(["", *options], options, strict=False):
        is_bail_count = previous == "--bail" and option.isdigit()
        if not is_bail_count and not FAIL_FAST.fullmatch(option):
            kept_options.append(option)
    return kept_options
