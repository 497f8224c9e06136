"""The entry points of `refactor` and `build`: run the cycles and deliver their changes."""

import asyncio

from app.core.errors import JanitorError
from app.core.outcome import Outcome
from app.git import history
from app.jobs.job import Job
from app.verification.report_format import summarize_probes_and_coverage
from bots.description import create_outcome, read_contents
from bots.refactor import report
from bots.refactor.cycle import CycleChange, CycleParameters, NoChangeResult, run_cycle
from bots.refactor.reduction import describe_reduction
from bots.refactor.settings import CycleLimits, RefactorSettings


async def run_refactor(job: Job) -> Outcome:
    start = await job.begin()
    conventions, hotspots = await asyncio.gather(
        history.detect_commit_conventions(job.git, start.target_commit),
        history.find_hotspots(job.git, start.commit, job.settings.is_protected),
    )
    scope: tuple[str, ...] = ()
    if start.merge_base:  # The command was given on a pull request.
        scope = (await job.git.diff(start.merge_base, start.commit)).paths
        await job.restrict_edits_to(scope)
    guidance = job.request.text or job.options(RefactorSettings).focus
    limits = job.options(CycleLimits)
    parameters = CycleParameters("refactor", guidance, limits, conventions, scope, hotspots)
    return await _run_cycles(job, parameters)


async def run_build(job: Job) -> Outcome:
    issue_number = None
    if not job.request.text:
        subject = job.request.subject
        if subject is None or subject.kind != "issue":
            raise JanitorError(
                "`build` needs a prompt here.", "Say what to build after the command."
            )
        issue_number = subject.number
    start = await job.begin()
    limits = job.options(CycleLimits)
    conventions = await history.detect_commit_conventions(job.git, start.target_commit)
    parameters = CycleParameters("build", job.request.text, limits, conventions)
    return await _run_cycles(job, parameters, issue_number)


async def _run_cycles(
    job: Job, parameters: CycleParameters, issue_number: int | None = None
) -> Outcome:
    """Run the cycles and deliver them. A complete change closes the issue `issue_number`."""
    changes: list[CycleChange] = []
    while len(changes) < parameters.limits.cycles:
        result = await run_cycle(job, parameters, changes)
        if isinstance(result, NoChangeResult):
            if not changes:
                return report.create_no_change_outcome(result, await read_contents(job))
            await job.add_note(f"Cycle {len(changes) + 1} changed nothing. {result.reason}")
            break
        changes.append(result)
        if result.report.verdict == "failed" or result.concerns:
            break

    last_change = changes[-1]
    decision = report.decide_draft_state(job, parameters, last_change)
    contents = await read_contents(job, head=last_change.head)
    reduction = ""
    if parameters.kind == "refactor":
        reduction = await describe_reduction(job.git, job.start.commit, last_change.head)
    proposal = report.create_proposal(
        job, parameters, changes, decision, contents, issue_number, reduction
    )
    delivered = await job.deliver(proposal)
    checks = [last_change.report.suite.summary]
    if last_change.report.verdict == "passed" and (
        summary := summarize_probes_and_coverage(last_change.report)
    ):
        checks.append(summary)
    return create_outcome(job, decision, contents, delivered, checks)
