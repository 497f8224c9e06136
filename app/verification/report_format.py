"""Formats a verification report as a few lines of Markdown, with only failures in `<details>`."""

from collections.abc import Sequence
from itertools import groupby

from app.domain.coverage import ChangeCoverage, SourceLine
from app.domain.evidence import VerificationReport
from app.domain.test_results import SuiteReport, TestRun
from app.text.formatting import format_code_list, format_count
from app.text.markdown import format_code, format_code_block, format_details, join_paragraphs
from app.text.output_excerpts import extract_failures
from app.verification.checks.comparison import format_checks

MAX_OUTPUT_CHARACTERS = 3000
MAX_LISTED_WEAKENINGS = 40
MAX_LISTED_CAUSES = 3
MAX_COMMAND_CHARACTERS = 200
PASSED_ICON = "✅"
FAILED_ICON = "❌"
WARNING_ICON = "⚠️"


def format_report(report: VerificationReport) -> str:
    return join_paragraphs(*list_report_lines(report), *_format_failures(report))


def list_report_lines(report: VerificationReport) -> list[str]:
    """Return one line for each result, and for everything that qualifies a pass."""
    lines = [*_list_suite_lines(report.suite), *format_checks(report.suite.checks)]
    proof = report.proof
    if proof and report.suite.verdict == "holds":
        icon = {"proven": PASSED_ICON, "refuted": FAILED_ICON}.get(proof.verdict, WARNING_ICON)
        lines.append(f"{icon} {proof.summary}")
    lines += _list_probe_lines(report)
    if report.suite.verdict == "holds" or report.probes:
        lines += list_coverage_lines(report)
    return lines


def _list_suite_lines(suite: SuiteReport) -> list[str]:
    icon = {"holds": PASSED_ICON, "broken": FAILED_ICON, "untested": WARNING_ICON}[suite.verdict]
    lines = [f"{icon} {suite.summary}"]
    if suite.verdict == "holds" and suite.after:
        lines[0] += f" Command: {format_code(suite.after.command[:MAX_COMMAND_CHARACTERS])}."
    tests_by_label = {
        "Now failing": suite.broken,
        "Failing before this change": suite.already_failing,
        "Flaky": suite.flaky,
    }
    for label, test_names in tests_by_label.items():
        if test_names:
            lines.append(f"{label}: {format_code_list(test_names, 10)}.")
    if suite.weakened:
        items = [f"- {line}" for line in suite.weakened[:MAX_LISTED_WEAKENINGS]]
        if omitted_count := len(suite.weakened) - len(items):
            items.append(f"- and {omitted_count:,} more")
        lines += ["**The tests themselves changed:**", "\n".join(items)]
    return lines


def _list_probe_lines(report: VerificationReport) -> list[str]:
    lines = []
    for probe in report.probes:
        subject = f"the probe {format_code(probe.command[:MAX_COMMAND_CHARACTERS])}"
        if probe.verdict == "different":
            lines.append(f"{FAILED_ICON} Behaviour differs under {subject}.")
        elif probe.verdict == "unstable":
            lines.append(f"{WARNING_ICON} Behaviour unknown under {subject}: {probe.reason}.")
        elif not probe.observation_count:
            lines.append(f"{WARNING_ICON} No changed line ran under {subject}.")
    return lines


def list_coverage_lines(report: VerificationReport) -> list[str]:
    lines = []
    coverage = report.coverage or ChangeCoverage()
    if summary := summarize_probes_and_coverage(report):
        icon = WARNING_ICON if coverage.uncovered else PASSED_ICON
        missed = (
            f" Not run: {format_source_lines(coverage.uncovered)}." if coverage.uncovered else ""
        )
        lines.append(f"{icon} {summary}{missed}")
    if coverage.uncovered_removals:
        locations = format_source_lines(coverage.uncovered_removals)
        lines.append(f"{WARNING_ICON} Statements were removed where nothing ran: {locations}.")
    causes = list(dict.fromkeys(file.cause for file in coverage.unknown))
    shown_causes = causes[:MAX_LISTED_CAUSES]
    for cause in shown_causes:
        paths = format_code_list([file.path for file in coverage.unknown if file.cause == cause], 3)
        lines.append(f"{WARNING_ICON} Coverage of {paths} is unknown: {cause}.")
    if other_count := sum(1 for file in coverage.unknown if file.cause not in shown_causes):
        lines.append(f"{WARNING_ICON} Coverage of {other_count:,} more is unknown.")
    return lines


def summarize_probes_and_coverage(report: VerificationReport) -> str:
    """Return a sentence on the probes' observations and the lines that ran, or "" if none."""
    clauses = []
    has_difference = report.probe is not None and report.probe.verdict == "different"
    if report.observation_count and not has_difference:
        observations = format_count(report.observation_count, "observation")
        clauses.append(f"Behaviour identical on {observations}")
    coverage = report.coverage
    if coverage and coverage.line_count:
        noun = "measured changed line" if coverage.unknown else "changed line"
        clauses.append(
            f"{coverage.covered_count:,} of {format_count(coverage.line_count, noun)} ran"
        )
    return f"{'; '.join(clauses)}." if clauses else ""


def format_source_lines(lines: Sequence[SourceLine], max_ranges: int = 5) -> str:
    """Return `lines` as a list of ranges, such as `cart.py:3-5`."""
    ranges = []
    for (path, _), group in groupby(
        enumerate(lines), lambda pair: (pair[1].path, pair[1].line - pair[0])
    ):
        numbers = [source_line.line for _, source_line in group]
        end = f"-{numbers[-1]}" if len(numbers) > 1 else ""
        ranges.append(f"{path}:{numbers[0]}{end}")
    return format_code_list(ranges, max_ranges)


def _format_failures(report: VerificationReport) -> list[str]:
    sections = [
        format_details(
            "Probe output: - before, + after", format_code_block(probe.difference, "diff")
        )
        for probe in report.probes
        if probe.difference
    ]
    suite = report.suite
    if suite.verdict != "holds" and not (suite.after and suite.after.passed and suite.checks):
        runs_by_label = {"Before": suite.before, "After": suite.after}
        sections += [format_test_run(label, run) for label, run in runs_by_label.items() if run]
    return sections


def format_test_run(label: str, run: TestRun) -> str:
    output = extract_failures(run.output, MAX_OUTPUT_CHARACTERS)
    code_block = format_code_block(f"$ {run.command}\n{output}")
    return format_details(f"{label}: {run.summary}", code_block)
