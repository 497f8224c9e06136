"""Turns the tests and checks that a change breaks into findings, which only test runs resolve."""

from collections.abc import Sequence

from app.domain.records.pulls.review import ReviewFinding
from app.domain.severity import Severity
from app.domain.test_results import SuiteReport
from app.text.formatting import format_code_list
from app.text.markdown import join_paragraphs
from app.verification.checks.comparison import format_checks
from app.verification.report_format import format_test_run

MAX_NAME_CHARACTERS = 150
MAX_LISTED_NAMES = 20


def merge_suite_into_findings(
    findings: Sequence[ReviewFinding], suite: SuiteReport, head: str
) -> list[ReviewFinding]:
    """Return `findings` with the results of `suite` applied, and one more for any new failure."""
    updated = [_update_finding(finding, suite, head) for finding in findings]
    known_names = {
        name for finding in updated if finding.state != "resolved" for name in finding.broken_tests
    }
    if new_names := [name for name in _list_broken_names(suite) if name not in known_names]:
        updated.append(_create_finding(new_names, suite, head))
    return updated


def _list_broken_names(suite: SuiteReport) -> tuple[str, ...]:
    """If the whole run fails and names no test, its command stands for the tests."""
    if suite.verdict == "broken" and not suite.broken and suite.after:
        return (suite.after.command,)
    return suite.broken


def _update_finding(finding: ReviewFinding, suite: SuiteReport, head: str) -> ReviewFinding:
    if not finding.broken_tests or finding.state != "open":
        return finding
    remaining = [name for name in finding.broken_tests if not _is_cleared(name, suite)]
    if not remaining:
        reason = "The change no longer breaks it."
        if not set(suite.lost).isdisjoint(finding.broken_tests):
            reason = "The test was changed, skipped or removed."
        return finding.replace(state="resolved", reason=reason)
    if set(remaining).isdisjoint(_list_broken_names(suite)):
        return finding.replace(reason="No reliable run has shown that it is fixed.")
    return _create_finding(remaining, suite, head).replace(id=finding.id, posted=finding.posted)


def _is_cleared(name: str, suite: SuiteReport) -> bool:
    if name in suite.broken or name in suite.flaky:
        return False
    for check in suite.checks:
        if check.command == name:
            return check.state in ("passed", "no_worse")
    if suite.verdict == "holds":
        return True
    run = suite.after
    return run is not None and not run.limit and (run.cases or {}).get(name) == "passed"


def _create_finding(names: Sequence[str], suite: SuiteReport, head: str) -> ReviewFinding:
    checks = [check for check in suite.checks if check.command in names]
    labels = [name[:MAX_NAME_CHARACTERS] for name in names]
    sections = []
    if len(names) > 1:
        sections.append(f"Now failing: {format_code_list(labels, MAX_LISTED_NAMES)}.")
    if suite.after and len(checks) < len(names):
        sections.append(format_test_run("Output", suite.after))
    return ReviewFinding(
        id="",
        severity=Severity.P1,
        title=f"The change breaks {format_code_list(labels, 1)}",
        body=join_paragraphs(*sections, *format_checks(checks)),
        path="",
        line=0,
        end_line=0,
        commit=head,
        broken_tests=tuple(names),
    )
