import pytest

from app.text.output_excerpts import extract_error_lines, extract_failures

SUMMARY = "\n" * 8 + "1 failed, 400 passed"


@pytest.mark.parametrize(
    ("passing_line", "failure", "next_line"),
    [
        (
            "test_a.py::test_other PASSED",
            "____ test_sum ____\n>   assert add(1, 2) == 3\nE   assert -1 == 3",
            "------ benchmark: 400 tests ------",
        ),
        ("✔ other (1ms)", "✖ sum (1ms)\n  expected: 3", "✔ other"),
        ("ok 1 - other", "not ok 2 - sum\n  expected: 3", "ok 3 - other"),
        ("PASS other.test.js", "  ● sum\n\n    Expected: 3", "-----|-----|"),
        ("test other ... ok", "---- sum stdout ----\n  left: -1", "test other ... ok"),
        ("--- PASS: TestOther", "--- FAIL: TestSum\n    sum_test.go:5: got -1", "ok  other"),
    ],
)
def test_extract_failures_omits_other_output(passing_line, failure, next_line):
    output = "\n".join([*[passing_line] * 400, failure, next_line, *["other 1.5 2.5"] * 400])
    excerpt = extract_failures(output + SUMMARY, 3000)
    assert excerpt.startswith(failure)
    assert excerpt.endswith("1 failed, 400 passed")
    assert "other" not in excerpt


def test_extract_failures_removes_escape_codes_before_cutting():
    line = "\x1b[31mE   \x1b[39;49;00massert False\x1b[0m\n"
    excerpt = extract_failures(line * 1000, 500)
    assert set(excerpt.splitlines()) == {"E   assert False", "…"}
    assert len(excerpt) <= 500


def test_extract_failures_long_pytest_listing_keeps_assertion():
    source = [f"        ([{number}], 'row')," for number in range(100)]
    output = "\n".join(["____ test_size ____", *source, ">   assert a == b", "E   assert 5 == 6"])
    excerpt = extract_failures(output + SUMMARY, 3000)
    assert "E   assert 5 == 6" in excerpt
    assert excerpt.count("'row'") == 8


def test_extract_failures_unknown_format_keeps_last_lines():
    output = "\n".join([*["noise"] * 900, "sum: expected 3", *["detail"] * 20, "The run failed."])
    assert "sum: expected 3" in extract_failures(output, 500)


def test_extract_failures_passing_run_keeps_only_summary():
    output = "\n".join([*["benchmark row"] * 100, "pass 100", "fail 0"])
    assert len(extract_failures(output, 3000).splitlines()) < 10


def test_extract_error_lines_omits_warnings_and_usage():
    output = (
        "npm warn deprecated error-page\nnpm error code EUSAGE\nnpm error\n"
        "npm error Missing: ms@2.1.3 from lock file\nnpm error Usage:\nnpm error npm ci"
    )
    assert extract_error_lines(output) == [
        "npm error code EUSAGE",
        "Missing: ms@2.1.3 from lock file",
    ]
