"""Posts the review check without an agent session: stored results, refusals and merge groups."""

from collections.abc import Sequence

from app.core.outcome import Outcome, Verdict
from app.domain.commands import REVIEW_CHECK_NAME, REVIEW_LABEL
from app.domain.records.pulls.review import PullRevision, ReviewRecord
from app.github.models import Pull
from app.github.reads.merge_queue import list_merge_group_pulls
from app.github.writes.checks import CreateCheckRun
from app.jobs.execution.invocation import Invocation
from app.jobs.execution.status_reporters import build_completed_check_state
from app.store.tables.jobs import JobRow
from app.text.formatting import format_list
from app.text.markdown import join_paragraphs
from bots.review import report
from bots.review.handlers.case_state import notify_case
from bots.review.shared_head import fail_if_shared_head_uncertified
from bots.shared.merge_base import refresh_merge_base_state
from bots.shared.review_state import get_blocking_severity, get_review_settings, load_review_record


async def refresh_review_record(invocation: Invocation, pull: Pull) -> ReviewRecord:
    """Return the record of `pull`, after checking its merge base on GitHub."""
    key = ReviewRecord.get_key(pull.number, shadow=invocation.context.writer.shadow)
    record, _ = await refresh_merge_base_state(invocation, pull, key)
    return record


def filter_review_jobs(jobs: Sequence[JobRow]) -> list[JobRow]:
    return [job for job in jobs if job.request.command == "review"]


async def is_check_expected(invocation: Invocation, pull: Pull, *, is_labelled: bool) -> bool:
    """Return whether anyone expects the check. If not, a "not reviewed" result is not posted."""
    if get_review_settings(invocation).auto or is_labelled:
        return True
    return REVIEW_CHECK_NAME in await invocation.context.github.fetch_required_checks(pull.base.ref)


async def post_check(invocation: Invocation, number: int, sha: str, outcome: Outcome) -> None:
    """Create a completed check run, which replaces any earlier one on commit `sha`."""
    summary = join_paragraphs(outcome.next_step, outcome.details) or outcome.headline
    state = build_completed_check_state("review", outcome, summary)
    check = CreateCheckRun(name=REVIEW_CHECK_NAME, sha=sha, number=number, state=state)
    await invocation.context.writer.send("ruling", check)


async def post_review_result(
    invocation: Invocation, record: ReviewRecord, revision: PullRevision
) -> None:
    """Post the result that `record` has for `revision`, and update the case."""
    number = invocation.subject.number
    block_at = get_blocking_severity(invocation.context.settings)
    outcome = report.build_review_outcome(
        record, revision, block_at, invocation.context.github.web_url
    )
    outcome = await fail_if_shared_head_uncertified(invocation, number, revision.head, outcome)
    await post_check(invocation, number, revision.head, outcome)
    await notify_case(invocation)


async def handle_base_push(invocation: Invocation) -> None:
    """GitHub sends no pull request event when a push to the base branch changes the merge base."""
    branch = invocation.request.branch
    if not branch:
        return
    for pull in await invocation.context.github.list_models(Pull, "/pulls", base=branch):
        record = await load_review_record(invocation, pull.number)
        revision = PullRevision.from_subject(pull.to_subject())
        if record.has_result_for_head(pull.head.sha) or record.get_merge_base_state(revision):
            await refresh_review_record(invocation, pull)


async def check_merge_group(invocation: Invocation) -> None:
    """Pass the check on a merge group if each of its pull requests is certified or waived."""
    github = invocation.context.github
    group = invocation.request.group
    assert group, "request.group is set for a merge group's request"
    pulls = [
        await github.fetch_pull(number) for number in await list_merge_group_pulls(github, group)
    ]
    if not pulls:
        return
    group_pull, *pulls_ahead = pulls
    is_labelled = REVIEW_LABEL.name in group_pull.labels
    if not await is_check_expected(invocation, group_pull, is_labelled=is_labelled):
        return

    # A pull request that was ahead in the queue may have been merged since.
    queued_pulls = [group_pull, *(pull for pull in pulls_ahead if not pull.merged)]
    block_at = get_blocking_severity(invocation.context.settings)
    uncertified = []
    for pull in queued_pulls:
        record = await refresh_review_record(invocation, pull)
        if record.get_result(PullRevision.from_subject(pull.to_subject()), block_at) != "passed":
            uncertified.append(f"#{pull.number}")
    if uncertified:
        outcome = report.build_not_reviewed_outcome(
            f"There is no current certificate or waiver for {format_list(uncertified)}.",
            "Have it reviewed or waived, then add it to the queue again.",
        )
    else:
        references = format_list([f"#{pull.number}" for pull in queued_pulls])
        outcome = Outcome(verdict=Verdict.DONE, headline=f"Certified or waived: {references}.")
    await post_check(invocation, group_pull.number, group.sha, outcome)
