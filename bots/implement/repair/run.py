"""One repair round: collect the concerns, fix and test them, push, reply, and request a review."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from app.core.model import Model
from app.core.outcome import Outcome
from app.domain.commands import REVIEW_COMMAND, REVIEW_LABEL
from app.domain.records.pulls.repair_rounds import RepairRounds
from app.github.errors import GitHubNotFoundError
from app.github.writes.posts import ReplyToThread
from app.jobs.delivery.github_job import GitHubJob
from bots.description import DeliveryContents, read_contents
from bots.implement.repair import report
from bots.implement.repair.concerns import RepairConcern, collect_concerns, create_guidance_concern
from bots.implement.repair.description import find_summary, update_description
from bots.implement.repair.evaluation import ConcernResult, RepairResult
from bots.implement.repair.fixing import fix_concerns
from bots.implement.repair.merging import MergeConflicts, find_conflicts, resolve_conflicts
from bots.implement.repair.next_round import list_blocking_findings, list_repairable_findings
from bots.implement.repair.report import RepairDelivery
from bots.shared.review_state import load_effective_review_record

MAX_CONCERNS = 30  # In one round.


class RepairPlan(Model):
    rounds: RepairRounds  # The state before this round.
    concerns: tuple[RepairConcern, ...]
    conflicts: MergeConflicts | None
    may_push: bool
    under_review: bool  # If False, nobody requested a review, so the push does not start one.
    also_open: tuple[str, ...]  # Labels of the open items that this round does not address.


async def run_repair_round(job: GitHubJob) -> Outcome:
    await job.begin(needs_setup=False)  # A failing setup may be what needs the repair.
    number = job.request.number
    assert number
    plan = await job.run_checkpointed("agenda", RepairPlan, lambda: _create_plan(job, number))
    concerns = plan.concerns
    if job.request.text and all(concern.kind == "conversation" for concern in concerns):
        concerns = (create_guidance_concern(plan.rounds.grant.text),)
    if not (concerns or plan.conflicts):
        return report.NOTHING_OPEN_OUTCOME

    repairs = await _run_repairs(job, plan, concerns)
    contents = await _read_repair_contents(job, repairs, plan.conflicts)
    deliver = partial(_deliver_repairs, job, number, repairs, contents, may_push=plan.may_push)
    delivery = await job.run_checkpointed("delivery", RepairDelivery, deliver)
    if delivery.head and _should_update_description(job, concerns):
        await update_description(job, repairs, delivery.head)
    await _reply_to_threads(job, number, repairs, delivery)

    if not job.writer.shadow:
        await job.records.put(_advance_rounds(plan.rounds, repairs, delivery.head), number)
    is_review_queued = bool(delivery.head and plan.under_review)
    if is_review_queued:
        pull = await job.context.github.fetch_pull(number)
        subject = pull.to_subject().replace(head_sha=delivery.head)
        key = f"review after repair/{number}/{delivery.head}"
        await job.context.enqueue_command(key, REVIEW_COMMAND, subject)
    other_open_items = () if is_review_queued else plan.also_open
    return report.create_round_outcome(
        job, repairs, contents, delivery, other_open_items, is_review_queued=is_review_queued
    )


async def _create_plan(job: GitHubJob, number: int) -> RepairPlan:
    """A writer's `fix` addresses everything. Later and automatic rounds address only blockers."""
    pull = await job.context.github.fetch_pull(number)
    earlier_rounds = await job.records.get(RepairRounds, number)
    reviews = await load_effective_review_record(job, number)
    if job.request.command == "repair":
        rounds = earlier_rounds or RepairRounds(grant=job.request)
        findings = list_blocking_findings(reviews, job.settings)
    else:
        # A concern that a round settled is reopened if the review of that commit disagrees.
        disputed_ids = set()
        if reviews.has_result_for_head(pull.head.sha):
            disputed_ids = {concern.id for concern in reviews.open_concerns}
        earlier_keys = earlier_rounds.settled if earlier_rounds else ()
        settled_keys = tuple(key for key in earlier_keys if key.split()[0] not in disputed_ids)
        rounds = RepairRounds(grant=job.request, settled=settled_keys)
        findings = list_repairable_findings(reviews)
    concerns = await collect_concerns(
        job, number, findings, include_writer_requests=not rounds.used, settled_keys=rounds.settled
    )
    conflicts = await find_conflicts(job, is_fork=pull.is_fork)
    # A bot in `intake.bots` may be repeating an outsider's text, so it cannot cause a push to a
    # person's branch.
    is_push_authorized = rounds.grant.is_user_initiated or pull.user.to_actor().is_bot
    is_under_review = (
        bool(reviews.last_review)
        or job.settings.get_section("review").auto
        or REVIEW_LABEL.name in pull.labels
    )
    return RepairPlan(
        rounds=rounds,
        concerns=tuple(concerns),
        conflicts=conflicts,
        may_push=job.may_push_to(pull) and is_push_authorized,
        under_review=is_under_review,
        also_open=tuple(report.format_open_review_items(reviews, excluding=findings))
        if rounds.used
        else (),
    )


async def _run_repairs(
    job: GitHubJob, plan: RepairPlan, concerns: Sequence[RepairConcern]
) -> list[RepairResult]:
    """Resolve the conflicts and then fix `concerns`, in one agent session."""
    start = job.start
    subject = job.request.subject
    assert start.merge_base
    assert subject
    guidance = plan.rounds.grant.text
    repairs = []
    async with job.conversation() as agent:
        if plan.conflicts:
            repairs.append(await resolve_conflicts(job, agent, plan.conflicts, guidance))
        if concerns:
            pull_diff = await job.git.diff(start.merge_base, start.commit)
            summary = (
                find_summary(subject.body) if _should_update_description(job, concerns) else ""
            )
            repair = await fix_concerns(
                job, agent, concerns[:MAX_CONCERNS], guidance, pull_diff, summary
            )
            has_only_free_text = all(
                concern.kind in ("guidance", "conversation") for concern in concerns
            )
            was_guidance_about_merge = plan.conflicts and has_only_free_text and not repair.suite
            if not was_guidance_about_merge:
                repairs.append(repair)
    skipped_results = [
        ConcernResult(concern, "open", report.TOO_MANY_CONCERNS_REASON)
        for concern in concerns[MAX_CONCERNS:]
    ]
    return [*repairs, RepairResult(skipped_results)]


def _should_update_description(job: GitHubJob, concerns: Sequence[RepairConcern]) -> bool:
    """A writer's request can change what Janitor's pull request does. A defect's fix does not."""
    author = job.request.subject.author if job.request.subject else None
    is_own_pull = author is not None and author.login == job.context.github.app.login
    return is_own_pull and any(concern.is_from_writer for concern in concerns)


async def _read_repair_contents(
    job: GitHubJob, repairs: Sequence[RepairResult], conflicts: MergeConflicts | None
) -> DeliveryContents:
    """List the repair's files, without those that a merge only brings in from the base branch."""
    steps = [repair.step for repair in repairs if repair.step]
    if not steps:
        return await read_contents(job, head=job.start.commit)
    base = conflicts.conflicted_commit if conflicts and steps[0].merges else job.start.commit
    return await read_contents(job, base, steps[-1].content)


async def _deliver_repairs(
    job: GitHubJob,
    number: int,
    repairs: Sequence[RepairResult],
    contents: DeliveryContents,
    *,
    may_push: bool,
) -> RepairDelivery:
    steps = tuple(repair.step for repair in repairs if repair.step)
    if not steps:
        return RepairDelivery()
    if may_push:
        head = await job.push_commits_to_pull(number, steps)
        headline = f"Pushed {head}." if head else "Would have pushed a repair."
        return RepairDelivery(headline=headline, head=head)
    # A fork gets suggestions. Any other branch gets a pull request into it.
    delivered = await job.deliver(report.create_proposal(job, repairs, contents))
    other_pull = f"#{delivered.number}" if delivered.number else None
    return RepairDelivery(
        headline=delivered.headline, other_pull=other_pull, has_own_report=not job.writer.shadow
    )


async def _reply_to_threads(
    job: GitHubJob, number: int, repairs: Sequence[RepairResult], delivery: RepairDelivery
) -> None:
    for repair in repairs:
        for result in repair.results:
            if thread := result.concern.thread:
                body = report.format_thread_reply(job, result, repair, delivery)
                write = ReplyToThread(number=number, thread=thread, body=body)
                with suppress(GitHubNotFoundError):  # It has been deleted since the trigger.
                    await job.writer.send(f"reply {thread}", write)


def _advance_rounds(
    rounds: RepairRounds, repairs: Sequence[RepairResult], pushed_head: str | None
) -> RepairRounds:
    """Return `rounds` with this round added. A concern counts as addressed only after a push."""
    results = [result for repair in repairs for result in repair.results]
    addressed = [result.concern for result in results if result.state != "open" and pushed_head]
    settled_keys = [
        concern.key for concern in addressed if concern.kind in ("thread", "review", "conversation")
    ]
    return RepairRounds(
        grant=rounds.grant,
        used=rounds.used + 1,
        head=pushed_head,
        tried=tuple(result.concern.key for result in results if result.concern.kind == "finding"),
        did_more=any(concern.kind != "finding" for concern in addressed),
        settled=(*rounds.settled, *settled_keys),
    )
