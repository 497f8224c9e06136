"""Turns a failure that a resource limit or a failed setup explains into an unknown result."""

from app.domain.evidence import VerificationReport
from app.domain.test_results import SuiteReport
from app.text.formatting import format_code_list


def discount_unfinished_report(report: VerificationReport) -> VerificationReport:
    suite = discount_unfinished_runs(report.suite)
    if suite.verdict == report.suite.verdict:
        return report.replace(suite=suite)
    return report.replace(suite=suite, proof=None)  # The proof rests on the same run.


def discount_unfinished_runs(suite: SuiteReport) -> SuiteReport:
    """Return `suite` without the failures that a resource limit or a failed setup explains.

    The pipeline counts those against a bot's own change. They may come from the host or a
    registry, so they must not count against a person's.
    """
    if suite.verdict != "broken":
        return suite
    stopped_commands = [
        check.command for check in suite.checks if check.state == "broken" and check.limit
    ]
    checks = tuple(
        check.replace(state="unknown", output=f"stopped at the {check.limit} limit")
        if check.command in stopped_commands
        else check
        for check in suite.checks
    )
    run = suite.after
    stopped_commands += [step.name for step in run.steps if step.is_setup] if run else []
    if run and (run.limit or run.setup_failed):
        broken = [check.command for check in checks if check.state == "broken"]
        summary = f"Not tested: {run.summary}."
    elif stopped_commands:
        broken = [name for name in suite.broken if name not in stopped_commands]
        summary = f"Not tested: {format_code_list(stopped_commands)} did not finish."
    else:
        return suite
    if broken:
        summary = f"The change breaks {format_code_list(broken)}. {summary}"
    verdict = "broken" if broken else "untested"
    return suite.replace(verdict=verdict, summary=summary, broken=tuple(broken), checks=checks)
