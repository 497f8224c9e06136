"""Tracks a pull request's merge base, which can change while its head stays the same."""

from app.core.clock import now
from app.domain.commands import RECHECK_REVIEW_COMMAND
from app.domain.records.pulls.divergence import Divergence
from app.domain.records.pulls.review import MergeBaseState, PullRevision, ReviewRecord
from app.github.models import Pull
from app.github.reads.commits import fetch_base_commit, fetch_divergence, is_ancestor
from app.github.reads.repository import RepositoryApi
from app.jobs.delivery.github_job import GitHubJob
from app.jobs.execution.invocation import Invocation


async def refresh_merge_base_state(
    caller: Invocation | GitHubJob, pull: Pull, key: str
) -> tuple[ReviewRecord, MergeBaseState]:
    """Store the current merge base of `pull` in the record at `key`, and return both.

    A certificate or waiver for another merge base expires, and a recheck is queued.
    """
    record = await caller.context.records.get(ReviewRecord, key) or ReviewRecord()
    state = await _fetch_base_state(caller.context.github, pull, record)
    if state != record.base_state:
        record = await caller.context.records.update(
            ReviewRecord, key, lambda current: current.replace(base_state=state)
        )
    await queue_recheck(caller, pull, record)
    return record, state


async def queue_recheck(caller: Invocation | GitHubJob, pull: Pull, record: ReviewRecord) -> None:
    """Queue one recheck for each change of the merge base that affects a result in `record`."""
    state = record.base_state
    revision = PullRevision.from_subject(pull.to_subject())
    if state is None or not (
        record.has_stale_result(revision) or (state.changed_at and record.has_result(revision))
    ):
        return
    key = (
        f"{RECHECK_REVIEW_COMMAND}/{pull.number}/{revision.head}/"
        f"{state.divergence.merge_base}/{state.changed_at}"
    )
    await caller.context.enqueue_command(
        key, RECHECK_REVIEW_COMMAND, pull.to_subject(), user_initiated=False
    )


async def _fetch_base_state(
    github: RepositoryApi, pull: Pull, record: ReviewRecord
) -> MergeBaseState:
    head = pull.head.sha
    previous = record.get_merge_base_state(PullRevision.from_subject(pull.to_subject()))
    base_commit = await fetch_base_commit(github, pull)
    divergence = await fetch_divergence(github, base=base_commit, head=head)
    if previous:
        earlier = previous.divergence
    elif pull.base.sha != base_commit:
        # GitHub leaves `base.sha` where the base branch was when the head was last pushed.
        earlier = await fetch_divergence(github, base=pull.base.sha, head=head)
    else:
        earlier = divergence

    changed_at = previous.changed_at if previous else None
    if earlier != divergence:
        changed_at = now()
    return MergeBaseState(
        head=head,
        base=pull.base.ref,
        divergence=divergence,
        changed_at=changed_at,
        removed_commit=await _find_removed_commit(github, pull, record, earlier, divergence),
    )


async def _find_removed_commit(
    github: RepositoryApi,
    pull: Pull,
    record: ReviewRecord,
    earlier: Divergence,
    current: Divergence,
) -> str:
    """Return a former merge base that the head still contains and the base branch does not."""
    if not current.merge_base:
        return ""
    commits = [earlier.merge_base]
    if record.base_state and record.base_state.base == pull.base.ref:
        commits += [record.base_state.removed_commit, record.base_state.divergence.merge_base]
    if record.last_review and record.last_review.revision.base == pull.base.ref:
        commits.append(record.last_review.merge_base)

    for commit in dict.fromkeys(commits):
        if commit in ("", current.merge_base):
            continue
        is_in_base = await is_ancestor(github, ancestor=commit, descendant=current.merge_base)
        if not is_in_base and await is_ancestor(github, ancestor=commit, descendant=pull.head.sha):
            return commit
    return ""
