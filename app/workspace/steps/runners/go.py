"""Makes `go test` and gotestsum report the result of each test."""

import re
import shutil
from contextlib import suppress
from functools import partial

from app.workspace.steps.runners.command import InstrumentedCommand, drop_fail_fast

JSON_FILE_OPTION = re.compile(r"(?:^|\0)--jsonfile[=\0]([^\0]+)")


def instrument_program(
    name: str, head: list[str], options: list[str], report_prefix: str
) -> InstrumentedCommand | None:
    if name == "gotestsum":
        return _instrument_gotestsum(head, options, report_prefix)
    if name != "go":
        return None
    index = 2 if options[:1] == ["-C"] else 0
    head = [*head, *options[:index]]
    options = options[index:]
    if options[:1] in (["tool"], ["run"]) and "gotestsum" in "".join(options[1:2]):
        return _instrument_gotestsum([*head, *options[:2]], options[2:], report_prefix)
    if options[:1] != ["test"] or "-c" in options:
        return None
    arguments = [*head, "test", "-v", "-count=1", *drop_fail_fast(options[1:])]
    return InstrumentedCommand(arguments, "runner", "go", "go", prints_report=True)


def _instrument_gotestsum(
    head: list[str], options: list[str], report_prefix: str
) -> InstrumentedCommand | None:
    if options[:1] == ["tool"]:
        return None
    end = options.index("--") if "--" in options else len(options)
    report = f"{report_prefix}.go"
    report_options = ["--max-fails=0", f"--jsonfile={report}"]
    arguments = [*head, *options[:end], *report_options, *drop_fail_fast(options[end:])]
    # Go's cache ignores files that a test's subprocess reads, so its results may be stale.
    variables = {"GOFLAGS": "-count=1"}
    own_report = JSON_FILE_OPTION.search("\0".join(options[:end]))
    finish_report = partial(_copy_report, report, own_report[1]) if own_report else None
    return InstrumentedCommand(
        arguments, "runner", "go", "go", variables=variables, finish_report=finish_report
    )


def _copy_report(report: str, own_path: str, exit_code: int) -> None:
    """Gotestsum writes one JSON file, and a later step may read the one that the command names."""
    with suppress(OSError):
        shutil.copyfile(report, own_path)
