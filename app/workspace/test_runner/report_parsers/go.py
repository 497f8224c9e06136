"""Parses the output of `go test -v` or `go test -json`."""

import re
from collections import defaultdict
from collections.abc import Iterator

import msgspec

from app.domain.test_results import TestStatus
from app.workspace.test_runner.report_parsers.reported_test import ReportedTest

JSON_EVENT = re.compile(rb'(?m)^\{"(?:Time|ImportPath)":"[^"]*","Action":')


class GoEvent(msgspec.Struct, rename="pascal"):
    package: str = ""
    output: str = ""


def parse_go(output: bytes) -> Iterator[ReportedTest]:
    statuses: dict[str, TestStatus] = {"PASS": "passed", "FAIL": "failed", "SKIP": "skipped"}
    tests: list[tuple[str, TestStatus]] = []  # A package is named only after its tests.
    logs: dict[str, str] = {}
    running_test = ""
    has_panic = False
    for line in _read_lines(output):
        has_panic |= line.startswith(("panic: ", "fatal error: "))
        if test := re.search(r"--- (PASS|FAIL|SKIP): (\S{1,500}) \(", line):
            tests.append((test[2], statuses[test[1]]))
        elif start := re.match(r"=== (?:RUN|CONT|NAME) +(\S+)", line):
            running_test = start[1]
        elif log := re.match(r" +\S+\.go:\d+: (.*)", line):
            logs[running_test] = log[1]
        elif package := re.match(r"(ok|FAIL) *\t(\S+)", line):
            has_crashed = package[1] == "FAIL" and has_panic
            if package[1] == "FAIL" and all(status != "failed" for _, status in tests):
                yield ReportedTest(
                    package[2], "", "error", ends_run=has_crashed or bool(running_test)
                )
            for name, status in sorted(tests):
                detail = "" if status == "passed" else logs.get(name, "")
                yield ReportedTest(package[2], name, status, detail, ends_run=has_crashed)
            tests = []
            logs = {}
            running_test = ""
            has_panic = False


def _read_lines(output: bytes) -> list[str]:
    """Return the lines of `go test -v`. JSON events contain them, with packages interleaved."""
    lines = output.decode(errors="replace").split("\n")
    if not JSON_EVENT.search(output) or re.search(rb"(?m)^=== RUN ", output):
        return lines
    texts: dict[str, list[str]] = defaultdict(list)
    for line in lines:
        event = msgspec.json.decode(line, type=GoEvent) if line.startswith('{"') else None
        texts[event.package if event else ""].append(event.output if event else f"{line}\n")
    return [line for parts in texts.values() for line in "".join(parts).splitlines()]
