"""Runs the tests with each suggested fix, so that none that breaks them is offered."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from app.domain.records.pulls.review import ReviewFinding
from app.jobs.job import Job
from app.verification.suite_comparison import compare_suites, run_existing_tests
from app.verification.test_changes import ChangeAnalysis
from bots.review.analysis.reproduction import commit_suggestion

SUGGESTIONS_TIMEOUT_SECONDS = 60  # For all suggestions of a review, whose findings wait for them.


async def screen_suggestions(job: Job, findings: Sequence[ReviewFinding]) -> list[ReviewFinding]:
    """Drop each suggestion that breaks a test, and mark those that the timeout leaves untested."""
    screened = []
    with suppress(TimeoutError):
        async with asyncio.timeout(SUGGESTIONS_TIMEOUT_SECONDS):
            for finding in findings:
                is_broken = await _does_suggestion_break_tests(job, finding)
                screened.append(finding.replace(suggestion=None) if is_broken else finding)
    untested = findings[len(screened) :]
    return [*screened, *(finding.replace(is_suggestion_untested=True) for finding in untested)]


async def _does_suggestion_break_tests(job: Job, finding: ReviewFinding) -> bool:
    commit = await commit_suggestion(job, finding)
    if commit is None:
        return False
    workspace = await job.get_workspace()
    change = await ChangeAnalysis.from_commits(workspace, finding.commit, commit)
    run = await run_existing_tests(workspace, change, commit, ())
    if run is None or run.passed:  # This saves the run without the suggestion.
        return False
    return (await compare_suites(workspace, change)).verdict == "broken"
