"""Tests a bot's change, and lets its agent repair it. Every bot that edits code uses this."""

import re
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from pydantic import BaseModel, Field

from app.core.model import Strict
from app.domain.changes.diff import FileDiff
from app.domain.evidence import VerificationReport
from app.domain.records.environment import ShownDerivationNotes
from app.domain.test_results import SuiteReport
from app.jobs.delivery.github_job import GitHubJob
from app.jobs.job import Job
from app.jobs.stages.checkpointed_session import CheckpointedSession, EditResult
from app.verification.pipeline import verify_change
from app.verification.proof import check_for_regressions
from app.verification.report_format import format_report
from app.verification.test_changes import ChangeAnalysis

MAX_REPAIR_TURNS = 2
SKIP_MARKER_PATTERN = re.compile(
    r"[.@](?:skip\w*|xfail|expectedFailure)\b|\bx(?:it|describe|test)\(|#\[ignore\b", re.IGNORECASE
)


class RepairAnswer(Strict):
    summary: str = Field(
        description="The cause and what you changed, or why you could not, in a sentence or two."
    )


class RetryStages(NamedTuple):
    """The stage names of one retry. They are stored as checkpoint names."""

    edit: str
    verify: str


async def verify_with_retries[Report: BaseModel, Answer: BaseModel](
    job: Job,
    report_type: type[Report],
    verify: Callable[[], Awaitable[Report]],
    *,
    stage: str,
    retries: Sequence[RetryStages],
    should_retry: Callable[[Report], bool],
    request_edit: Callable[[str, Report], Awaitable[EditResult[Answer]]],
    should_verify: Callable[[EditResult[Answer]], bool],
) -> tuple[Report, list[EditResult[Answer]]]:
    """Run `verify` as `stage`, then at most one agent turn and one more run for each of `retries`.

    `request_edit` receives the turn's stage name and the latest report. The loop ends early if
    `should_retry` rejects a report or `should_verify` rejects an edit.

    Returns the latest report and the results of all retry turns.
    """
    report = await job.stage(stage, report_type, verify)
    edits = []
    for retry in retries:
        if not should_retry(report):
            break
        edit = await request_edit(retry.edit, report)
        edits.append(edit)
        if not should_verify(edit):
            break
        report = await job.stage(retry.verify, report_type, verify)
    return report, edits


async def check_and_repair(
    job: Job,
    agent: CheckpointedSession,
    stage: str,
    *,
    since: str | None = None,
    merged: tuple[str, str] | None = None,
) -> SuiteReport:
    """Format and test the job's head. Give `agent` up to MAX_REPAIR_TURNS to fix broken tests.

    `since` is the commit on which the agent's edits begin, by default the job's start. If that is
    a merge commit, `merged` holds its parents.
    """
    base = since or job.start.commit

    async def request_repair(repair_stage: str, suite: SuiteReport) -> EditResult[RepairAnswer]:
        diff = await job.git.diff(base, job.head)
        return await agent.edit(repair_stage, "shared/repair", RepairAnswer, suite=suite, diff=diff)

    suite, _ = await verify_with_retries(
        job,
        SuiteReport,
        lambda: _format_and_test(job, base, merged),
        stage=stage,
        retries=[
            RetryStages(edit=f"{stage}: repair {number}", verify=f"{stage}: rerun {number}")
            for number in range(1, MAX_REPAIR_TURNS + 1)
        ],
        should_retry=lambda suite: suite.verdict == "broken",
        request_edit=request_repair,
        should_verify=lambda edit: edit.changed,
    )
    return suite


async def add_derivation_notes(job: Job) -> None:
    """Add the notes on derived commands, unless an earlier status comment had the same ones."""
    notes = (await job.get_workspace()).commands.derivation_notes
    if notes and isinstance(job, GitHubJob) and not job.writer.shadow:
        mentioned = await job.records.get(ShownDerivationNotes)
        if mentioned and mentioned.notes == notes and mentioned.work != job.writer.scope:
            return
        if job.request.is_user_initiated:  # Other jobs may post no status comment.
            await job.records.put(ShownDerivationNotes(notes=notes, work=job.writer.scope))
    for note in notes:
        await job.add_note(note)


async def _format_and_test(job: Job, base: str, merged: tuple[str, str] | None) -> SuiteReport:
    workspace = await job.get_workspace()
    await add_derivation_notes(job)
    job.head = await workspace.run_formatter(base, job.head)
    if job.settings.verify == "ci":
        summary = "Not tested here: with `verify: ci`, the checks decide."
        return await build_static_suite_report(job, base, summary)
    if not merged:
        return (await verify_change(workspace, base, job.head, with_proof=False)).suite
    suite = await check_for_regressions(workspace, merged[0], job.head)
    if suite.broken:
        # The merge did not break a test or a check that also fails on its second parent.
        other_suite = await check_for_regressions(workspace, merged[1], job.head)
        old_failures = set(other_suite.already_failing)
        old_failures.update(
            check.command for check in other_suite.checks if check.state == "no_worse"
        )
        if other_suite.verdict == "holds" and old_failures.issuperset(suite.broken):
            return other_suite
    return suite


async def build_static_suite_report(job: Job, base: str, summary: str) -> SuiteReport:
    """Report how the diff from `base` weakens the tests, without running them.

    Passing CI checks are no evidence for a change that disables tests.
    """
    change = await ChangeAnalysis.from_commits(await job.get_workspace(), base, job.head)
    skipping_paths = [
        file.path for file in change.changed_test_and_support_files if _has_new_skip_marker(file)
    ]
    weakened = [f"The test file {path} was removed." for path in change.removed_tests]
    weakened += map(str, change.changed_assertions)
    weakened += [
        f"The test configuration in {path} changed." for path in change.configuration_paths
    ]
    weakened += [f"A test in {path} may now be skipped." for path in skipping_paths]
    lost_paths = [
        *change.removed_tests,
        *(assertion.path for assertion in change.changed_assertions if assertion.is_removed),
        *change.configuration_paths,
        *skipping_paths,
    ]
    return SuiteReport(
        verdict="untested",
        summary=summary,
        weakened=tuple(weakened),
        lost=tuple(dict.fromkeys(lost_paths)),
    )


def evidence(suite: SuiteReport) -> str:
    """Return Markdown for a pull request: the result, and everything that qualifies a pass."""
    return format_report(VerificationReport.from_suite(suite))


def _has_new_skip_marker(file: FileDiff) -> bool:
    if file.status == "added":
        return False
    lines = (line for hunk in file.hunks for line in hunk.lines)
    return any(line[0] == "+" and SKIP_MARKER_PATTERN.search(line) for line in lines)
