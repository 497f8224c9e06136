"""Reports the results of any runner that is built on unittest, such as Django's.

As a script, it replaces `python -m unittest`, which works even if Python ignores PYTHONPATH.
"""

from __future__ import annotations

import json
import os
import re
import sys
from typing import Any

REPORT_VARIABLE = "JANITOR_UNITTEST_REPORT"
TREE_PREFIX = "/repo/"
STATUSES_BY_METHOD = {
    "addSuccess": "passed",
    "addFailure": "failed",
    "addError": "failed",
    "addUnexpectedSuccess": "failed",
    "addSkip": "skipped",
    "addExpectedFailure": "skipped",
}


def get_test_identity(test: Any) -> tuple[str, str]:
    if hasattr(test, "test_case") and hasattr(test, "params"):  # Named like a parametrized test.
        file, name = get_test_identity(test.test_case)
        parameters = test.id()[len(test.test_case.id()) :].strip(" ()[]")
        return file, name + "[" + re.sub(r" at 0x[0-9a-f]+", "", parameters) + "]"
    if type(test).__module__ == "unittest.loader":  # The module did not load.
        return str(test._testMethodName).replace(".", "/") + ".py", ""
    file = getattr(sys.modules.get(type(test).__module__), "__file__", "")
    path = os.path.realpath(file) if file else ""
    if not path.startswith(TREE_PREFIX) or not hasattr(test, "_testMethodName"):
        return "", test.id()
    return path, type(test).__qualname__ + "::" + test._testMethodName


class ResultRecorder:
    """Observes a `result` of any class, by wrapping the methods of that one instance."""

    def __init__(self, result: Any) -> None:
        from unittest import TestResult

        self._formatter: Any = TestResult()
        self._rows: list[tuple[Any, str, str]] = []
        self._failed_tests: dict[int, Any] = {}  # Holding each test keeps its ID unique.
        for name, status in STATUSES_BY_METHOD.items():
            self._wrap_method(result, name, status)
        self._wrap_subtest_method(result)

    def write_report(self, path: str) -> None:
        with open(path, "a") as report:  # noqa: PTH123
            for test, status, detail in self._rows:
                file, name = get_test_identity(test)
                row = {"file": file, "name": name, "status": status, "detail": detail}
                report.write(json.dumps(row) + "\n")

    def _wrap_method(self, result: Any, name: str, status: str) -> None:
        original_method = getattr(result, name, None)
        if original_method is None:
            return

        def record_result(test: Any, *arguments: Any, **options: Any) -> Any:
            self._add_row(test, status, arguments[0] if arguments else "")
            return original_method(test, *arguments, **options)

        setattr(result, name, record_result)

    def _wrap_subtest_method(self, result: Any) -> None:
        original_method = getattr(result, "addSubTest", None)
        if original_method is None:
            return

        def record_subtest(test: Any, subtest: Any, error: Any) -> Any:
            if error is not None:
                self._add_row(subtest, "failed", error)
                self._add_row(test, "failed", error)
            return original_method(test, subtest, error)

        result.addSubTest = record_subtest

    def _add_row(self, test: Any, status: str, reason: Any) -> None:
        if status == "failed":
            if id(test) in self._failed_tests:  # It fails once, however many of its subtests do.
                return
            self._failed_tests[id(test)] = test
        if isinstance(reason, tuple) and status == "skipped":
            reason = "expected failure"
        elif isinstance(reason, tuple):
            reason = self._formatter._exc_info_to_string(reason, test)
        self._rows.append((test, status, str(reason)))


def patch_suite_class(suite_class: Any) -> None:
    """Make the outermost call of a suite report its results. Every runner calls `suite(result)`."""
    original_call = suite_class.__call__

    def call_suite(suite: Any, result: Any, *arguments: Any, **options: Any) -> Any:
        if REPORT_VARIABLE not in os.environ or "PYTEST_CURRENT_TEST" in os.environ:
            return original_call(suite, result, *arguments, **options)
        # Without the variable, parallel workers and the suites that a test starts report nothing.
        report_path = os.environ.pop(REPORT_VARIABLE)
        recorder = ResultRecorder(result)
        result.failfast = False
        try:
            return_value = original_call(suite, result, *arguments, **options)
        finally:
            os.environ[REPORT_VARIABLE] = report_path
        recorder.write_report(report_path)
        return return_value

    suite_class.__call__ = call_suite


if __name__ == "__main__":
    if sys.path[0] == os.path.dirname(__file__):  # noqa: PTH120
        sys.path[0] = os.getcwd()  # noqa: PTH109 (`python -m` does the same)
    import unittest

    patch_suite_class(unittest.BaseTestSuite)
    unittest.main(module=None)
