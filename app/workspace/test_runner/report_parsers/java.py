"""Parses the JUnit reports of a Maven or Gradle build, as `steps/runners/java.py` collects them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import msgspec

from app.domain.test_results import TestStatus
from app.workspace.test_runner.report_parsers.junit import parse_junit
from app.workspace.test_runner.report_parsers.reported_test import ReportedTest

MISSING_CODE = re.compile(
    r"(?m)^java\.lang\.(?:NoClassDefFound|ClassNotFound|NoSuchMethod|NoSuchField)(?:Error|Exception)"
)
# Gradle uses the last two for a failure outside any test method.
CLASS_LEVEL_NAMES = ("initializationError", "classMethod", "executionError")


@dataclass(frozen=True)
class JavaReport:
    file: str = ""
    xml: str = ""
    is_incomplete: bool = False


def parse_java(report: bytes) -> Iterator[ReportedTest]:
    reports = msgspec.json.Decoder(JavaReport).decode_lines(report)
    is_incomplete = any(entry.is_incomplete for entry in reports)
    cases = [
        replace(case, file=entry.file, status=_get_status(case), ends_run=is_incomplete)
        for entry in reports
        if entry.xml
        for case in parse_junit(entry.xml.encode())
    ]
    if is_incomplete and not cases:
        yield ReportedTest("", "", "error", "The JVM of the tests crashed.", ends_run=True)
    yield from cases


def _get_status(case: ReportedTest) -> TestStatus:
    """JUnit calls any unexpected exception an error, but most show that the code is wrong."""
    if case.status not in ("failed", "error"):
        return case.status
    class_name, _, method = case.name.rpartition("::")
    is_class_level = method in (*CLASS_LEVEL_NAMES, class_name) or not class_name
    return "error" if is_class_level or MISSING_CODE.search(case.detail) else "failed"
