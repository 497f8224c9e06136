import pytest

from app.domain.test_results import CommandStep, SuiteReport, TestRun
from bots.fixloop.fixing import has_broken_existing_tests


@pytest.mark.parametrize(
    ("broken_name", "expected"), [("test_old", True), ("ruff check", True), ("test_new", False)]
)
def test_has_broken_existing_tests_counts_old_tests_and_steps(broken_name, expected):
    command = "pytest; ruff check"
    before = TestRun(command=command, exit_code=0, cases={"test_old": "passed"})
    lint_step = CommandStep(command="ruff check", state="failed")
    after = TestRun(command=command, exit_code=1, steps=(lint_step,))
    suite = SuiteReport(
        verdict="broken", summary="", before=before, after=after, broken=(broken_name,)
    )

    assert has_broken_existing_tests(suite) == expected
