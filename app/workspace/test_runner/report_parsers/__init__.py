"""Parses the reports of test runners. The sandbox wrote them, so any may be malformed."""

import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from xml.etree import ElementTree

import msgspec

from app.domain.test_results import TestStatus
from app.sandbox.mounts import TREE_MOUNT
from app.workspace.path_patterns import is_test_side
from app.workspace.test_runner.report_parsers.go import parse_go
from app.workspace.test_runner.report_parsers.java import parse_java
from app.workspace.test_runner.report_parsers.junit import parse_junit, parse_junit_stream
from app.workspace.test_runner.report_parsers.node import parse_bun
from app.workspace.test_runner.report_parsers.reported_test import ReportedTest
from app.workspace.test_runner.report_parsers.ruby import parse_ruby
from app.workspace.test_runner.report_parsers.rust import parse_cargo

MAX_REPORT_BYTES = 64 << 20
MAX_TEST_NAME_CHARACTERS = 500
MAX_MESSAGE_CHARACTERS = 200
COLOR_CODE = re.compile(r"\x1b\[[\d;]*m")
EXCEPTION_LINE = re.compile(
    r"(?m)^(?:E +)?([A-Za-z_][\w.]{0,200}(?:Error|Exception|Configured)\b.*)"
)
# These exceptions mean that the code under test is missing. The first pattern applies in any frame,
# and the second only outside the project's code.
MISSING_CODE_PATTERN = re.compile(
    r"(?m)^(?:E +)?(?:ImportError|ModuleNotFoundError|IndentationError|AttributeError: module )"
    r"|Cannot find (?:module|package)|does not provide an export"
)
MISSING_CODE_IN_TEST_PATTERN = re.compile(
    r"(?m)^(?:E +)?(?:AttributeError: (?!'NoneType')|NameError|ReferenceError|SyntaxError"
    r"|FileNotFoundError|Error: ENOENT"
    r"|TypeError: .{0,200}(?:argument|is not a function|is not a constructor))"
)
PYTHON_FRAME = re.compile(r'(?m)^(?:([^\s:]+\.py):\d+:| *File "(.+)", line \d+)')
NODE_FRAME = re.compile(rf"(?m)^ +at .{{0,200}}?{TREE_MOUNT}/([^:\n]+):\d+")


type ReportParser = Callable[[bytes], Iterable[ReportedTest]]


class UnreadableReportError(ValueError):
    """A report is malformed. The message says how."""


def read_regular_file(path: Path) -> bytes:
    """Return the content of `path`, or b"" unless it is a regular file within MAX_REPORT_BYTES."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return b""
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_REPORT_BYTES:
        os.close(descriptor)
        return b""
    with os.fdopen(descriptor, "rb") as file:
        return file.read()


def parse_report(parser: ReportParser, report: bytes) -> list[ReportedTest]:
    try:
        return list(parser(report))
    except (
        ElementTree.ParseError,
        msgspec.DecodeError,
        ValueError,
        LookupError,
        RecursionError,
    ) as error:
        raise UnreadableReportError(str(error)[:MAX_MESSAGE_CHARACTERS]) from error


def get_case_name(case: ReportedTest) -> str:
    parts = filter(None, (_get_relative_path(case.file), case.name))
    return "::".join(parts)[:MAX_TEST_NAME_CHARACTERS]


def get_case_status(case: ReportedTest) -> TestStatus:
    return "error" if case.status == "failed" and _is_missing_code_error(case) else case.status


def get_case_message(case: ReportedTest) -> str:
    """Return one line that says why `case` failed or was skipped."""
    detail = COLOR_CODE.sub("", case.detail).strip()
    exceptions = EXCEPTION_LINE.findall(detail) if case.status != "skipped" else []
    line = exceptions[-1] if exceptions else detail.partition("\n")[0]
    return line.strip()[:MAX_MESSAGE_CHARACTERS]


def _get_relative_path(path: str) -> str:
    return path.removeprefix("file://").removeprefix(f"{TREE_MOUNT}/")


def _is_missing_code_error(case: ReportedTest) -> bool:
    if not case.name or MISSING_CODE_PATTERN.search(case.detail):
        return True
    innermost_frames = ["".join(groups) for groups in PYTHON_FRAME.findall(case.detail)[-1:]]
    innermost_frames += NODE_FRAME.findall(case.detail)[:1]
    # A mock with a missing target fails inside the library, which is not the project's code either.
    is_in_project = any(
        not _get_relative_path(path).startswith(("/", "..")) and not is_test_side(path)
        for path in innermost_frames
    )
    return not is_in_project and bool(MISSING_CODE_IN_TEST_PATTERN.search(case.detail))


def parse_json_lines(report: bytes) -> Iterator[ReportedTest]:
    yield from msgspec.json.Decoder(ReportedTest).decode_lines(report)


# By the suffix of the report file.
REPORT_PARSERS: dict[str, ReportParser] = {
    "pytest": parse_junit_stream,
    "unittest": parse_json_lines,
    "junit": parse_junit,
    "node": parse_json_lines,
    "bun": parse_bun,
    "go": parse_go,
    "cargo": parse_cargo,
    "java": parse_java,
    "ruby": parse_ruby,
}
