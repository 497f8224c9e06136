"""Loads the reporter for RSpec, Minitest and test-unit into any Ruby that a step starts."""

import re
from functools import partial
from pathlib import Path

from app.workspace.steps.protocol import REPORTERS_MOUNT
from app.workspace.steps.runners.command import InstrumentedCommand

PROGRAMS = ("ruby", "bundle", "bundler", "rake", "rspec", "rails", "parallel_rspec", "minitest")
FAILURE = re.compile(rb'"status":"(?:failed|error)"')
SHEBANG = re.compile(rb"#!.*\bruby\b")


def instrument_program(
    name: str, head: list[str], options: list[str], report_prefix: str
) -> InstrumentedCommand | None:
    if name not in PROGRAMS and not _is_ruby_script(head[-1]):
        return None
    words = {name, *(Path(option).name for option in options)}
    variables = {
        "RUBYOPT": f"-r{REPORTERS_MOUNT}/report_tests.rb",
        "JANITOR_RUBY_REPORT": f"{report_prefix}.ruby",
    }
    is_rake = "rake" in words
    if is_rake:  # It stops at the first task that fails.
        variables["JANITOR_RUBY_HIDE_FAILURES"] = "1"
    return InstrumentedCommand(
        [*head, *options],
        "runner" if "rspec" in words else "program",
        "ruby",
        "ruby",
        variables=variables,
        finish_report=partial(_mark_failed_task, report_prefix) if is_rake else None,
    )


def _mark_failed_task(report_prefix: str, exit_code: int) -> None:
    """Rake does not see test failures, so `exit_code` is another task's and ends the run."""
    report = Path(f"{report_prefix}.ruby")
    if exit_code and report.exists() and FAILURE.search(report.read_bytes()):
        with report.open("a") as file:
            file.write('{"event":"abort"}\n')


def _is_ruby_script(program: str) -> bool:
    path = Path(program)
    try:
        if "/" not in program or not path.is_file():
            return False
        with path.open("rb") as file:
            return bool(SHEBANG.match(file.readline(200)))
    except OSError:
        return False
