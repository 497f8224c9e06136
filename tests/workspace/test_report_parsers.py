import os

import pytest

from app.workspace.test_runner import report_parsers
from app.workspace.test_runner.report_parsers import (
    ReportedTest,
    UnreadableReportError,
    get_case_name,
    get_case_status,
    parse_report,
    read_regular_file,
)

JUNIT = b"""<testsuites><testsuite><testsuite>
<testcase classname="Cart" name="adds"/>
<testcase classname="Cart" name="totals"><failure message="3 != 4"/></testcase>
<testcase name="later"><skipped/></testcase>
<testcase name="fixture"><error/></testcase>
</testsuite></testsuite></testsuites>"""

GO = b"""=== RUN   TestAdd
--- PASS: TestAdd (0.00s)
--- FAIL: TestTable (0.00s)
    --- SKIP: TestTable/empty (0.00s)
FAIL
FAIL\tacme/cart\t0.002s
FAIL\tacme/tax [build failed]
?   \tacme/cmd\t[no test files]
--- PASS: TestAdd (0.00s)
ok  \tacme/stock\t0.001s
"""

CARGO = b"""     Running unittests src/lib.rs (target/debug/deps/cart-1a2b)
test tests::adds ... ok
test tests::overflows - should panic ... FAILED
     Running tests/slow.rs (target/debug/deps/slow-3c4d)
test big ... ignored, takes long
   Doc-tests cart
test src/lib.rs - add (line 3) ... ok
test result: ok. 1 passed; 0 failed
"""


def get_statuses(parser, report):
    return {get_case_name(case): get_case_status(case) for case in parse_report(parser, report)}


@pytest.mark.parametrize(
    ("parser", "report", "expected"),
    [
        (
            report_parsers.parse_junit,
            JUNIT,
            {
                "Cart::adds": "passed",
                "Cart::totals": "failed",
                "later": "skipped",
                "fixture": "error",
            },
        ),
        (
            report_parsers.parse_go,
            GO,
            {
                "acme/cart::TestAdd": "passed",
                "acme/cart::TestTable": "failed",
                "acme/cart::TestTable/empty": "skipped",
                "acme/tax": "error",
                "acme/stock::TestAdd": "passed",
            },
        ),
        (
            report_parsers.parse_cargo,
            CARGO,
            {
                "src/lib.rs::tests::adds": "passed",
                "src/lib.rs::tests::overflows": "failed",
                "tests/slow.rs::big": "skipped",
                "src/lib.rs - add": "passed",
            },
        ),
    ],
)
def test_parse_report_returns_status_of_each_test(parser, report, expected):
    assert get_statuses(parser, report) == expected


@pytest.mark.parametrize(
    "parser",
    [report_parsers.parse_junit, report_parsers.parse_bun, report_parsers.parse_json_lines],
)
@pytest.mark.parametrize(
    "report",
    [
        b"\xff\xfe",
        JUNIT[:-20],
        b"[" * 100_000,
        b'{"file": 1}',
        b'<?xml version="1.0" encoding="unheard-of"?><testcase name="a"/>',
        b'<!DOCTYPE a [<!ENTITY b "c">]><testcase name="&b;"/>',
    ],
    ids=range(6),
)
def test_parse_report_malformed_input_raises(parser, report):
    with pytest.raises(UnreadableReportError):
        parse_report(parser, report)


def test_read_regular_file_ignores_other_files(tmp_path):
    (tmp_path / "file").write_text("report")
    (tmp_path / "link").symlink_to(tmp_path / "file")
    os.mkfifo(tmp_path / "pipe")
    with (tmp_path / "huge").open("w") as huge:
        huge.truncate(report_parsers.MAX_REPORT_BYTES + 1)
    names = ("file", "link", "pipe", "huge", ".", "absent")
    assert [read_regular_file(tmp_path / name) for name in names] == [
        b"report",
        b"",
        b"",
        b"",
        b"",
        b"",
    ]


@pytest.mark.parametrize(
    ("detail", "status"),
    [
        ("E   assert 3 == 4\n\ntests/test_a.py:3: AssertionError", "failed"),
        ("E   ImportError: cannot import name 'helper'\n\ntests/test_a.py:3: ImportError", "error"),
        (
            (
                "E   AttributeError: 'Cart' object has no attribute 'x'\n\n"
                "tests/test_a.py:3: AttributeError"
            ),
            "error",
        ),
        (
            (
                "tests/test_a.py:3: \nE   AttributeError: 'Cart' object has no attribute 'x'\n"
                "cart.py:9: Attr"
            ),
            "failed",
        ),
        (
            (
                "E   AttributeError: 'NoneType' object has no attribute 'x'\n\n"
                "tests/test_a.py:3: AttributeError"
            ),
            "failed",
        ),
        (
            '  File "/repo/test_a.py", line 3\nTypeError: f() got an unexpected keyword argument',
            "error",
        ),
        (
            '  File "/repo/test_a.py", line 3\n  File "/repo/cart.py", line 9\nNameError: x',
            "failed",
        ),
        (
            (
                '  File "/usr/lib/python3/unittest/mock.py", line 9\n'
                "AttributeError: <module> does not have"
            ),
            "error",
        ),
        ("TypeError: cart.helper is not a function\n    at Test (/repo/test/a.js:3:9)", "error"),
        (
            (
                "TypeError: x.map is not a function\n    at sum (/repo/cart.js:1:9)\n"
                "    at /repo/test/a.js:3:9"
            ),
            "failed",
        ),
    ],
)
def test_get_case_status_distinguishes_failure_from_missing_code(detail, status):
    assert get_case_status(ReportedTest("file", "test", "failed", detail)) == status


@pytest.mark.parametrize("character", ["&#x1B;", "&#27;", "&#x0;", "&#xFFFF;", "\x1b", "\x00"])
def test_junit_control_character_is_ignored(character):
    report = (
        f'<testsuite><testcase name="a"><failure message="{character}red"/></testcase></testsuite>'
    )
    assert get_statuses(report_parsers.parse_junit, report.encode()) == {"a": "failed"}


@pytest.mark.parametrize(
    ("attribute", "expected"),
    [
        ('status="disabled"', "skipped"),
        ('status="notrun"', "skipped"),
        ('status="run" result="suppressed"', "skipped"),
        ('status="fail"', "failed"),
        ('status="run"', "passed"),
    ],
)
def test_junit_status_attribute_sets_status(attribute, expected):
    assert get_statuses(
        report_parsers.parse_junit, f'<testcase name="a" {attribute}/>'.encode()
    ) == {"a": expected}


def test_junit_name_includes_file_package_and_suite():
    report = b"""<testsuites>
    <testsuite name="Cart"><testcase file="a.js" classname="Cart" name="works"/></testsuite>
    <testsuite name="Cart" file="b.js"><testcase classname="Cart" name="works"/></testsuite>
    <testsuite name="Tax" package="shop"><testcase name="works"/></testsuite>
    <testsuite name="Tax" package="admin"><testcase name="works"/></testsuite>
    </testsuites>"""
    expected = ["a.js::Cart::works", "b.js::Cart::works", "shop::Tax::works", "admin::Tax::works"]
    assert list(get_statuses(report_parsers.parse_junit, report)) == expected


@pytest.mark.parametrize(
    ("parser", "output"),
    [
        (
            report_parsers.parse_go,
            b"--- FAIL: TestA (0.00s)\npanic: boom\nFAIL\tacme/cart\t0.002s\n",
        ),
        (
            report_parsers.parse_cargo,
            b"  process didn't exit successfully: `/repo/target/debug/deps/a-1` (signal: 6)",
        ),
    ],
)
def test_parse_report_crash_marks_end_of_run(parser, output):
    assert any(case.ends_run for case in parse_report(parser, output))
