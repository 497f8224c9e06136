"""With `implement.auto`, repairs findings, checks and conflicts on Janitor's own pull requests."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from app.core.outcome import Outcome, Verdict
from app.core.requests import Subject
from app.domain.branch_names import is_own_branch, is_release_branch
from app.domain.commands import HOLD_LABEL
from app.domain.records.implement import RepairHandover
from app.domain.records.pulls.bot_pull_request import BotPullRequest
from app.domain.records.pulls.repair_rounds import RepairRounds
from app.domain.records.pulls.review import PullRevision, ReviewRecord
from app.github.models import Pull
from app.github.reads.ci import fetch_test_checks
from app.github.reads.merging import PullDetails
from app.jobs.execution.invocation import Invocation
from app.jobs.queue.command_order import StopCommand
from app.text.markdown import format_code
from bots.implement.repair import report
from bots.implement.repair.next_round import (
    continue_repair,
    escalate_repair,
    list_blocking_findings,
)
from bots.implement.settings import ImplementSettings
from bots.shared.review_state import get_blocking_severity

MAX_ATTEMPTS_PER_HEAD = 2
MERGEABLE_POLL_DELAYS_SECONDS = (1, 5, 30)  # GitHub computes `mergeable` asynchronously.


class RepairBlocker(NamedTuple):
    """The reason why no repair round starts."""

    reason: str
    # True if the reason does not count against the pull request, so only a person may close it.
    needs_person: bool = True


async def handle_event(invocation: Invocation) -> None:
    """Start an automatic round, or continue a writer's `fix` after a blocking review."""
    request = invocation.request
    if invocation.context.settings.get_section("implement").auto:
        if request.subject is None:
            await _enqueue_affected_pulls(invocation)
        elif _may_be_own_pull(invocation, request.subject) and await _check_own_pull(invocation):
            return
    if request.subject and not request.event_type and not request.text:
        await continue_repair(invocation)


def find_repair_blocker(
    earlier_outcomes: Sequence[Outcome], round_limit_reason: str | None
) -> RepairBlocker | None:
    """Return why no round may start, given the outcomes at the same head, newest first."""
    for outcome in earlier_outcomes:
        if outcome.verdict == Verdict.ATTENTION:
            return RepairBlocker("The last round fixed nothing.", needs_person=False)
        if outcome.verdict in (Verdict.HELD, Verdict.STOPPED) or not outcome.costs_attempt:
            return RepairBlocker(f"The last round did not finish. {outcome.headline}")
    if len(earlier_outcomes) >= MAX_ATTEMPTS_PER_HEAD:
        headline = earlier_outcomes[0].headline
        return RepairBlocker(f"{MAX_ATTEMPTS_PER_HEAD} rounds pushed no repair. {headline}")
    if round_limit_reason:
        return RepairBlocker(round_limit_reason, needs_person=False)
    return None


async def _check_own_pull(invocation: Invocation) -> bool:
    """Repair the pull request if that is due. Return whether automatic repair applies to it."""
    case = await invocation.context.cases.get(invocation.subject.number)
    if case and case.merged_at:
        return False
    pull = await invocation.get_pull()
    record = await invocation.context.records.get(BotPullRequest, pull.head.ref)
    if record is None or record.number != pull.number:
        return False
    if pull.state == "closed" or is_release_branch(pull.head.ref):
        return False
    if HOLD_LABEL.name in pull.labels or (case and case.hold_reason):
        return False
    # Another event follows when a job ends, and when the pull request catches up with a push.
    if not await invocation.list_active_jobs():
        checks, branch_head = await asyncio.gather(
            fetch_test_checks(invocation.context.github, pull.head.sha),
            invocation.context.github.fetch_branch_head(pull.head.ref),
        )
        failing_checks = [check.name for check in checks if check.is_code_failure]
        if branch_head == pull.head.sha:
            await _start_or_escalate(invocation, pull, record, failing_checks)
    return True


async def _start_or_escalate(
    invocation: Invocation, pull: PullDetails, record: BotPullRequest, failing_checks: Sequence[str]
) -> None:
    records = invocation.context.records
    settings = invocation.context.settings
    head = pull.head.sha
    reviews = await records.get(ReviewRecord, pull.number) or ReviewRecord()
    revision = PullRevision.from_subject(pull.to_subject())
    is_blocked = reviews.get_result(revision, get_blocking_severity(settings)) == "blocked"
    problems = [f"The failing check {format_code(name)}" for name in dict.fromkeys(failing_checks)]
    if pull.mergeable is False:
        problems.append(f"The conflicts with {format_code(pull.base.ref)}")
    if not (is_blocked or problems):
        if pull.mergeable is None:
            await _schedule_mergeable_poll(invocation, pull)
        else:
            await records.remove(RepairHandover, pull.number)
        return

    rounds = await records.get(RepairRounds, pull.number)
    stop = await records.get(StopCommand, pull.number)
    earlier_outcomes = await _list_repair_outcomes(invocation, head)
    last_repair_head = rounds.head if rounds else None
    blocker: RepairBlocker | None
    # `decline` also stores a StopCommand, but it no longer applies once the decline is reversed.
    if stop and stop.command == "stop" and (rounds is None or stop.is_after_request(rounds.grant)):
        blocker = RepairBlocker("Repair was stopped.")
    elif head not in (record.head, last_repair_head):
        blocker = RepairBlocker("Someone else has pushed.")
    elif not (problems or list_blocking_findings(reviews, settings)):
        blocker = RepairBlocker(report.NEEDS_PERSON_REASON)
    else:
        max_rounds = settings.get_section_as("implement", ImplementSettings).repair_rounds
        finding_ids = [finding.id for finding in reviews.open_findings]
        limit_reason = rounds.get_stop_reason(max_rounds, finding_ids) if rounds else None
        blocker = find_repair_blocker(earlier_outcomes, limit_reason)

    is_user_initiated = rounds is not None and rounds.grant.is_user_initiated
    if blocker:
        needs_person = (
            blocker.needs_person
            or head != record.head
            or is_user_initiated
            or await invocation.context.github.has_human_review(pull.number)
        )
        review_items = report.format_open_review_items(reviews) if is_blocked else []
        handover = RepairHandover(head=head, reason=blocker.reason, by_person=needs_person)
        await escalate_repair(invocation, handover, [*review_items, *problems])
    elif not (invocation.context.writer.shadow and earlier_outcomes):
        request = invocation.request.replace(
            subject=pull.to_subject(),
            text="",
            event_type="",
            sha=None,
            branch=None,
            inherits_user_initiated=is_user_initiated,
        )
        await invocation.start_job(request)


async def _list_repair_outcomes(invocation: Invocation, head: str) -> list[Outcome]:
    """Return the outcomes of the `fix` and `repair` jobs that started at `head`, newest first."""
    return [
        job.outcome
        for job in await invocation.list_recent_jobs()
        if job.request.command in ("fix", "repair")
        and job.outcome
        and job.request.subject
        and job.request.subject.head_sha == head
    ]


async def _schedule_mergeable_poll(invocation: Invocation, pull: Pull) -> None:
    """Check `pull` again after a delay. The request's text holds the number of polls so far."""
    poll_count = int(invocation.request.text or 0)
    if poll_count < len(MERGEABLE_POLL_DELAYS_SECONDS):
        await invocation.context.enqueue_command(
            f"{invocation.context.writer.scope}/conflicts",
            "repair",
            pull.to_subject(),
            str(poll_count + 1),
            delay=MERGEABLE_POLL_DELAYS_SECONDS[poll_count],
            user_initiated=False,
        )


def _may_be_own_pull(invocation: Invocation, subject: Subject) -> bool:
    """Filter without an API call. A check's event has no author, but it has the branch."""
    if subject.author is not None and subject.author.login != invocation.context.github.app.login:
        return False
    branch = invocation.request.branch
    return subject.kind == "pull" and (not branch or is_own_branch(branch))


async def _enqueue_affected_pulls(invocation: Invocation) -> None:
    """Handle an event with only a branch: a commit status, or a push that may cause conflicts."""
    request = invocation.request
    github = invocation.context.github
    numbers = []
    if request.event_type == "push" and request.branch == invocation.target_branch:
        pulls = await github.list_models(Pull, "/pulls", base=request.branch)
        numbers = [pull.number for pull in pulls if pull.user.login == github.app.login]
    elif request.branch:
        record = await invocation.context.records.get(BotPullRequest, request.branch)
        numbers = [record.number] if record else []
    for number in numbers:
        subject = Subject(kind="pull", number=number)
        await invocation.context.enqueue_command(
            f"{invocation.context.writer.scope}/{number}", "repair", subject
        )
