"""Runs the verification pipeline on a change while the agent reads it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from app.core.errors import JanitorError, OutageError
from app.domain.evidence import VerificationReport
from app.domain.records.pulls.review import ReviewEvidence
from app.domain.test_results import SuiteReport
from app.jobs.job import Job
from app.system.tasks import cancel_and_wait
from app.verification.pipeline import verify_change
from app.verification.report_format import format_report
from app.verification.unfinished_runs import discount_unfinished_report
from bots.review import TEST_STAGE
from bots.shared.review_settings import ReviewSettings

MAX_STORED_UNCOVERED_LINES = 500


class BackgroundVerification:
    def __init__(self, job: Job, task: asyncio.Task[VerificationReport]) -> None:
        self._job = job
        self._task = task

    @property
    def is_finished(self) -> bool:
        return self._task.done()

    async def wait_for_report(self) -> VerificationReport:
        if await find_skip_reason(self._job):
            return await self._task
        return await self._job.stage(TEST_STAGE, VerificationReport, lambda: self._task)


@asynccontextmanager
async def start_verification(job: Job, *, has_agent: bool) -> AsyncIterator[BackgroundVerification]:
    """Verify the change in the background. Leaving the block cancels an unfinished run."""
    task = asyncio.create_task(_run_verification(job, has_agent=has_agent))
    try:
        yield BackgroundVerification(job, task)
    finally:
        await cancel_and_wait(task)


async def find_skip_reason(job: Job) -> str | None:
    """Return why this review runs no tests, as a clause, or None if it runs them."""
    if not job.options(ReviewSettings).verify:
        return "`review.verify` is off"
    if job.settings.verify != "local":
        return "`verify: ci` leaves the tests to CI"
    commands = (await job.get_workspace()).commands
    if not (commands.test or commands.checks):
        return "there is no test command"
    return None


def create_untested_report(reason: str) -> VerificationReport:
    summary = f"Not tested: {reason.removesuffix('.')}."
    return VerificationReport(suite=SuiteReport(verdict="untested", summary=summary))


def create_evidence(report: VerificationReport) -> ReviewEvidence:
    suite = report.suite
    uncovered = report.coverage.uncovered if report.coverage and suite.verdict == "holds" else ()
    return ReviewEvidence(
        verdict=suite.verdict,
        flaky_count=len(suite.flaky),
        report=format_report(report),
        uncovered=uncovered[:MAX_STORED_UNCOVERED_LINES],
    )


async def _run_verification(job: Job, *, has_agent: bool) -> VerificationReport:
    if reason := await find_skip_reason(job):
        return create_untested_report(reason)
    start = job.start
    assert start.merge_base, "start.merge_base is set for every review"
    workspace = await job.get_workspace()
    try:
        if has_agent:
            async with workspace.open_parallel() as parallel:
                report = await verify_change(parallel, start.merge_base, start.commit)
        else:
            report = await verify_change(workspace, start.merge_base, start.commit)
    except OutageError:
        raise
    except JanitorError as error:  # The agent's review is still valid.
        return create_untested_report(error.cause)
    return discount_unfinished_report(report)
