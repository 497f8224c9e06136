import pytest

from app.text.ci_logs import MAX_LOG_EXCERPT_CHARACTERS, extract_log_excerpt

EXIT_ERROR = "##[error]Process completed with exit code 1."


def format_step(command, *lines):
    return [f"##[group]Run {command}", "shell: /usr/bin/bash -e {0}", "##[endgroup]", *lines]


def format_log(*lines):
    return "\ufeff" + "".join(f"2026-01-02T03:04:05.6789012Z {line}\r\n" for line in lines)


def test_extract_log_excerpt_keeps_only_failed_step():
    log = format_log(
        *format_step("pip install .", "ERROR: a harmless resolver message"),
        *format_step("make test", "\x1b[1;31mgot 3\x1b[0m", EXIT_ERROR),
        *format_step("actions/upload-artifact@v4", "Uploaded."),
        "Post job cleanup.",
    )

    assert extract_log_excerpt(log) == (
        "Failed step: Run make test\ngot 3\nerror: Process completed with exit code 1."
    )


@pytest.mark.parametrize(
    ("failure", "passing_line"),
    [
        ("--- FAIL: TestTotal (0.00s)\n    cart_test.go:9: got 3", "--- PASS: TestOther (0.00s)"),
        ("    cart_test.go:9: got 3\n--- FAIL: TestTotal (0.00s)", "=== RUN   TestOther"),
        ("test_cart.py::test_total FAILED [  1%]", "test_cart.py::test_other PASSED [  2%]"),
        ("not ok 1 - total\n  got: 3", "ok 2 - other"),
        ("test total ... FAILED", "test other ... ok"),
        ("test_total (test_cart.Cart.test_total) ... FAIL", "test_other (test_cart.Cart) ... ok"),
        (" 1/301 Test #1: total ....***Failed    0.01 sec", " 2/301 Test #2: other ... Passed"),
        ("src/cart.c:9:5: error: unknown type name 'money'", "[ 42%] Building other.c.o"),
    ],
)
def test_extract_log_excerpt_keeps_failure_before_many_passes(failure, passing_line):
    passes = [passing_line] * 3000
    log = format_log(*format_step("make test", *passes, failure, *passes, "Done.", EXIT_ERROR))

    excerpt = extract_log_excerpt(log)

    assert failure in excerpt
    assert excerpt.count(passing_line) <= 12


@pytest.mark.parametrize("line", ["##[error]" + "x" * 1000, "FAIL " * 1000, "x" * 10**4])
def test_extract_log_excerpt_stays_within_limit(line):
    step = format_step("x" * 1000, *[line] * 50, EXIT_ERROR)

    assert 0 < len(extract_log_excerpt(format_log(*step * 5))) <= MAX_LOG_EXCERPT_CHARACTERS


@pytest.mark.parametrize("log", ["", "one\ntwo"])
def test_extract_log_excerpt_without_error_marker_keeps_short_log(log):
    assert extract_log_excerpt(log) == log
