"""Keeps a release's preparation pull request current and certified until it is merged or closed."""

from app.core.outcome import Outcome, Verdict
from app.domain.commands import REVIEW_CHECK_NAME
from app.domain.records.pulls.merge import MergeState
from app.domain.records.pulls.review import PullRevision, ReviewRecord
from app.github.models import Pull
from app.github.writes.checks import CreateCheckRun
from app.github.writes.labels import CloseSubject
from app.jobs.execution.status_reporters import build_completed_check_state
from bots.release import REPLAN_COMMAND, report
from bots.release.context import ReleaseContext

PLANNED_EDITS_OUTCOME = Outcome(
    verdict=Verdict.DONE,
    headline="Only the planned version and changelog edits.",
    details="The service wrote these edits in code, with no agent, "
    "so there is nothing for an agent to review.",
)


async def track_preparation_pull(release_context: ReleaseContext) -> bool:
    """Advance a release in the `merging` stage. Return True if it must be planned again."""
    context = release_context.invocation.context
    release = release_context.release
    assert release.pull, "release.pull is set in the merging stage"
    pull = await context.github.fetch_pull(release.pull)
    if pull.state == "closed" and not pull.merged:
        await release_context.end_release(report.format_pull_closed(release))
        return False
    branch_head = await context.github.fetch_branch_head(release_context.branch)
    if pull.merged or pull.head.sha != release.pull_head or branch_head != release.commit:
        await release_context.save_release(release.with_task(REPLAN_COMMAND))
        return True
    if not release.taken_over and pull.base.ref == release_context.branch:
        await _certify_pull(release_context, pull)
    merge_state = await context.records.get(MergeState, pull.number)
    reason = report.format_awaiting_merge(release, by_gate=merge_state is not None)
    await release_context.schedule_wait(reason)
    return False


async def close_preparation_pull(release_context: ReleaseContext) -> None:
    """Close the preparation pull request, unless someone else has pushed to it."""
    release = release_context.release
    if not release.pull or release.taken_over:
        return
    pull = await release_context.invocation.context.github.fetch_pull(release.pull)
    if pull.state == "open":
        write = CloseSubject(number=release.pull, kind="pull")
        await release_context.send_write(f"close {release.pull}", write)


async def _certify_pull(release_context: ReleaseContext, pull: Pull) -> None:
    """Pass the review check of `pull`, whose head is exactly the planned commit."""
    context = release_context.invocation.context
    revision = PullRevision.from_subject(pull.to_subject())
    key = ReviewRecord.get_key(pull.number, shadow=context.writer.shadow)
    await context.records.update(ReviewRecord, key, lambda record: record.replace(planned=revision))
    state = build_completed_check_state(
        "review", PLANNED_EDITS_OUTCOME, PLANNED_EDITS_OUTCOME.details
    )
    check = CreateCheckRun(
        name=REVIEW_CHECK_NAME, sha=revision.head, number=pull.number, state=state
    )
    await release_context.send_write(f"certify {revision.head} {revision.description}", check)
