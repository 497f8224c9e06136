"""Parses the output of `cargo test`."""

import re
from collections.abc import Iterator

from app.domain.test_results import TestStatus
from app.workspace.test_runner.report_parsers.reported_test import ReportedTest

CARGO_TEST = re.compile(
    r"test (.{1,500}?)(?: \(line (\d{1,9})\))?(?: - [a-z ]+)? \.\.\. (ok|FAILED|ignored)(?:, (.*))?"
)
PANIC = re.compile(r"(?m)^thread '(\S+)'(?: \(\d+\))? panicked at \S+\n(.*)")


def parse_cargo(output: bytes) -> Iterator[ReportedTest]:
    statuses: dict[str, TestStatus] = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}
    tests: list[tuple[int, ReportedTest]] = []  # With the line number of a doctest.
    file = ""
    text = output.decode(errors="replace")
    panic_messages = dict(PANIC.findall(text))
    for line in text.splitlines():
        if target := re.match(r" +(?:Running (?:unittests )?(\S+)|Doc-tests )", line):
            file = target[1] or ""
        elif test := CARGO_TEST.match(line):
            detail = panic_messages.get(test[1], "") if test[3] == "FAILED" else test[4] or ""
            tests.append(
                (int(test[2] or 0), ReportedTest(file, test[1], statuses[test[3]], detail))
            )
        elif re.match(r" +process didn't exit successfully: .*/deps/", line):
            tests.append((0, ReportedTest(file, "", "error", line, ends_run=True)))
    # One item's doctests share a name and finish in any order.
    yield from (case for _, case in sorted(tests, key=lambda test: test[0]))
