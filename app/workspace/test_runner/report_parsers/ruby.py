"""Parses the events that `reporters/report_tests.rb` writes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import msgspec

from app.workspace.test_runner.report_parsers.reported_test import ReportedTest


@dataclass(frozen=True)
class RubyEvent:
    event: Literal["start", "finish", "abort", "test"]
    file: str = ""
    name: str = ""
    status: Literal["passed", "failed", "error", "skipped"] = "error"
    detail: str = ""
    line: int = 0


def parse_ruby(report: bytes) -> Iterator[ReportedTest]:
    events = msgspec.json.Decoder(RubyEvent).decode_lines(report)
    counts = Counter(event.event for event in events)
    is_incomplete = counts["start"] != counts["finish"] or counts["abort"] > 0
    tests = [event for event in events if event.event == "test"]
    if is_incomplete and not tests:
        yield ReportedTest("", "", "error", "Ruby exited during the first test.", ends_run=True)
    # Tests may share a name and run in random order.
    for test in sorted(tests, key=lambda test: (test.file, test.line)):
        # After an error outside the examples, RSpec runs none of them.
        ends_run = is_incomplete or not test.name
        yield ReportedTest(test.file, test.name, test.status, test.detail, ends_run)
