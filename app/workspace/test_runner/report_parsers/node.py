"""Parses the report of `bun test`. Runners on Node write JSON lines."""

import re
from collections.abc import Iterator

from app.sandbox.mounts import TREE_MOUNT
from app.workspace.test_runner.report_parsers.junit import parse_junit
from app.workspace.test_runner.report_parsers.reported_test import ReportedTest

RELATIVE_FRAME = re.compile(r"(?m)^( +at (?:[^(\n]{1,200} \()?)(?=\w[^\s:()]{0,500}:\d)")


def parse_bun(report: bytes) -> Iterator[ReportedTest]:
    """Bun's JUnit report repeats nested suites in the class name, and has relative stack frames."""
    for case in parse_junit(report):
        *scopes, title = case.name.split("::")
        if scopes and set(scopes[-1].split(" > ")) <= set(scopes[:-1]):
            scopes.pop()
        name = "" if title == "(unhandled error)" else "::".join([*scopes, title])
        detail = RELATIVE_FRAME.sub(rf"\1{TREE_MOUNT}/", case.detail)
        yield ReportedTest(case.file, name, case.status, detail)
