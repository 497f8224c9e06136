"""Compares a project's linters and type checkers before and after a change."""

import asyncio
from collections.abc import Iterable, Sequence

from app.domain.test_results import CheckResult, SuiteReport, TestRun
from app.text.formatting import format_code_list
from app.text.markdown import format_code, format_code_block, format_details
from app.text.output_excerpts import extract_error_lines, truncate_lines
from app.verification.checks.configuration import find_reconfigured_paths
from app.verification.checks.diagnostics import find_new_diagnostics, parse_diagnostics
from app.verification.step_comparison import COMMAND_NOT_FOUND, compare_steps
from app.workspace.clean_workspace import CleanWorkspace
from app.workspace.detection.model import SETTINGS_SOURCE, Project

MAX_OUTPUT_CHARACTERS = 4000
MAX_POSTED_CHARACTERS = 1500
TITLES_BY_STATE = {
    "broken": "New findings of a check",
    "loosened": "Findings that the change's configuration hides",
}


async def run_and_compare_checks(
    workspace: CleanWorkspace, base: str, head: str, suite: SuiteReport, projects: Sequence[Project]
) -> SuiteReport:
    """Run the checks of `projects`, and return `suite` with their results and their verdict."""
    if suite.after and suite.after.setup_failed:
        return suite
    results = []
    unknown = []
    for project in projects:
        for check in project.checks:
            result = await _compare_check(workspace, base, head, project, check.text)
            if result.state in ("passed", "no_worse"):
                result = await _detect_loosening(workspace, base, head, project, check.text, result)
            if result.state == "unknown" and check.source == SETTINGS_SOURCE:
                unknown.append(f"the check {format_code(result.command)} gave no result")
            elif result.state == "loosened":
                unknown.append(f"the change loosens the check {format_code(result.command)}")
            results.append(result)
    suite = suite.replace(checks=tuple(results), unknown=(*suite.unknown, *unknown))
    if broken := [result.command for result in results if result.state == "broken"]:
        summary = f"The change makes the check {format_code_list(broken)} worse. {suite.summary}"
        return suite.replace(verdict="broken", summary=summary, broken=(*suite.broken, *broken))
    if unknown and suite.verdict == "holds":
        summary = f"Not fully checked: {'; '.join(unknown)}. {suite.summary}"
        return suite.replace(verdict="untested", summary=summary)
    return suite


def format_checks(checks: Iterable[CheckResult]) -> list[str]:
    """Return a Markdown paragraph for each state, and the new output of each broken check."""
    checks = list(checks)
    labels_by_state = {
        "passed": "Checks that pass",
        "no_worse": "Checks that failed before too, and report nothing new",
    }
    parts = []
    for state, label in labels_by_state.items():
        if commands := [check.command for check in checks if check.state == state]:
            parts.append(f"{label}: {format_code_list(commands)}.")
    for check in checks:
        if check.state == "unknown":
            command = format_code(check.command)
            parts.append(f"The check {command} gave no result: {format_code(check.output)}.")
        elif title := TITLES_BY_STATE.get(check.state):
            output = truncate_lines(check.output, MAX_POSTED_CHARACTERS)
            code_block = format_code_block(f"$ {check.command}\n{output}")
            parts.append(format_details(title, code_block))
    return parts


async def _detect_loosening(
    workspace: CleanWorkspace,
    base: str,
    head: str,
    project: Project,
    command: str,
    result: CheckResult,
) -> CheckResult:
    """Return `result`, unless the check is worse or unknown with the configuration of `base`."""
    paths = await find_reconfigured_paths(workspace.commit_index, base, head, project, command)
    if not paths:
        return result
    commit = await workspace.git.overlay_paths(head, base, paths)
    strict_result = await _compare_check(workspace, base, commit, project, command)
    if strict_result.state == "unknown":
        cause = f"with the configuration from before the change: {strict_result.output}"
        return strict_result.replace(output=cause)
    return strict_result.replace(state="loosened") if strict_result.state == "broken" else result


async def _compare_check(
    workspace: CleanWorkspace, base: str, head: str, project: Project, command: str
) -> CheckResult:
    after = await workspace.run_check(head, project, command)
    full_command = project.wrap_in_directory(command)
    result = CheckResult(command=full_command, state="passed", limit=after.limit)
    if _has_passed(after):
        return result
    if after.setup_failed:  # The tests report that.
        return result.replace(state="unknown", output=after.summary)
    before = await workspace.run_check(base, project, command)
    if _has_passed(before):
        return result.replace(state="broken", output=_describe_failure(after))
    old_paths = await workspace.commit_index.list_files(base)
    new_paths = await workspace.commit_index.list_files(head)
    old = await asyncio.to_thread(parse_diagnostics, before.output, old_paths, project.directory)
    new = await asyncio.to_thread(parse_diagnostics, after.output, new_paths, project.directory)
    if not old or not _has_finished(before):
        cause = after if not new or not _has_finished(after) else before
        return result.replace(state="unknown", output=_describe_cause(cause))
    if added := find_new_diagnostics(old, new):
        output = "\n".join(diagnostic.text for diagnostic in added)
        return result.replace(state="broken", output=truncate_lines(output, MAX_OUTPUT_CHARACTERS))
    if not new or not _has_finished(after) or compare_steps(before, after).broken:
        return result.replace(state="broken", output=_describe_failure(after))
    return result.replace(state="no_worse")


def _has_passed(run: TestRun) -> bool:
    return run.exit_code == 0


def _has_finished(run: TestRun) -> bool:
    return not (run.limit or run.setup_failed or run.exit_code == COMMAND_NOT_FOUND)


def _describe_failure(run: TestRun) -> str:
    output = truncate_lines(run.output.strip(), MAX_OUTPUT_CHARACTERS)
    outcome = run.summary if run.limit else f"exit code {run.exit_code}"
    return f"{output}\n({outcome})".strip()


def _describe_cause(run: TestRun) -> str:
    if run.limit or run.setup_failed:
        return run.summary
    return " ".join(extract_error_lines(run.output))[:300] or f"exit code {run.exit_code}"
