"""Delivers the loop's fixes as a pull request or a branch, and records the resulting commits."""

from collections.abc import Sequence

from app.core.proposal import DeliveryResult
from app.jobs.job import Job
from bots.fixloop import report
from bots.fixloop.history import FixloopRun, HistoryEntry, LoopResult
from bots.fixloop.parameters import RunParameters


async def deliver_fixes(
    job: Job,
    parameters: RunParameters,
    loop_result: LoopResult,
    earlier_fixes: Sequence[HistoryEntry] = (),
) -> tuple[DeliveryResult | None, FixloopRun]:
    """Deliver the fixes, if any. The returned run has the commit and pull request of each.

    `earlier_fixes` are those that the pull request already contains.
    """
    if not loop_result.fixes:
        return None, parameters.create_run_record(loop_result.entries)
    # The head contains no private fix, so a failed delivery may show its patch.
    job.is_confidential = False
    contents = await report.read_fix_contents(job, loop_result, earlier_fixes)
    proposal = report.create_proposal(job, parameters, loop_result, contents, earlier_fixes)
    delivered = await job.deliver(proposal)
    commits = iter(delivered.commits)
    entries = []
    for entry in loop_result.entries:
        if entry.is_deliverable:
            entries.append(entry.replace(commit=next(commits, ""), pull=delivered.number))
        else:
            entries.append(entry)
    return delivered, parameters.create_run_record(entries)
