"""Releases a CI hold once a writer has read the diff. Until then the pull request is a draft."""

import re

from app.core.errors import JanitorError
from app.core.requests import Subject
from app.domain.commands import REVIEW_COMMAND
from app.domain.records.pulls.bot_pull_request import (
    AWAITING_CHECKS_NOTICE,
    FOLLOW_CHECKS_COMMAND,
    BotPullRequest,
)
from app.domain.records.pulls.ci_hold import (
    FOLLOW_CI_HOLD_COMMAND,
    RUN_CI_COMMAND,
    CiHold,
    is_hold_message,
)
from app.github.errors import GitHubRefusedError
from app.github.models import Pull
from app.github.reads.commits import GitHubCommit, fetch_commit, fetch_commit_messages
from app.github.writes.commits import CreateCommit, ReplaceBranchHead
from app.github.writes.posts import SetDraftState, UpdatePullNotice
from app.jobs.execution.invocation import Invocation
from app.text.markdown import format_code
from bots.shared.review_state import load_effective_review_record
from bots.shared.revision_resolver import record_and_require_intended_revision

MAX_SWEPT_HOLDS = 200
MAX_UPDATE_MERGES = 20  # The most merge commits on top of a hold commit.
SHA_PATTERN = re.compile(r"`?([0-9a-f]{7,64})`?\.?")


async def handle_run_ci(invocation: Invocation) -> None:
    """Release the hold on a writer's command, which must be about the branch's current head."""
    pull = await invocation.get_pull()
    hold = await invocation.context.records.get(CiHold, pull.number)
    head = (
        await invocation.context.github.fetch_branch_head(pull.head.ref)
        if hold and hold.is_active
        else None
    )
    if hold is None or head is None or pull.state == "closed":
        raise JanitorError("CI is not held on this pull request.")
    retry_hint = f"say `/janitor {RUN_CI_COMMAND} {head}`"
    if text := invocation.request.text.strip():
        match = SHA_PATTERN.fullmatch(text.lower())
        intended_head = match[1] if match else None
    else:
        intended_head = (
            await record_and_require_intended_revision(
                invocation, pull, consequence="CI is still held", retry_hint=retry_hint
            )
        ).head
    if not (intended_head and head.startswith(intended_head)):
        raise JanitorError(
            f"{format_code(text or pull.head.sha)} is not the head, so CI is still held.",
            f"For the head, {retry_hint}.",
        )
    released_head = await _release_hold(
        invocation, pull, hold, head, invocation.request.sender.login
    )
    await invocation.reply(f"CI can now run on {released_head}.")


async def reconcile_ci_hold(invocation: Invocation) -> None:
    """Recheck a held pull request after a review, a push or a change of its draft state."""
    if invocation.request.subject is None:
        await _wake_active_holds(invocation)
        return
    hold = await invocation.context.records.get(CiHold, invocation.subject.number)
    if hold is None or not hold.is_active:
        return
    pull = await invocation.get_pull()
    # The branch's head is fetched too, because a pull request's head lags behind a push.
    head = await invocation.context.github.fetch_branch_head(pull.head.ref)
    if pull.state == "closed" or head is None:
        return
    if head != hold.head and not await _find_hold_commit(invocation, pull, head):
        await _restore_pull_state(invocation, pull, hold, head, "CI is no longer held.")
    elif approver := await _find_approver(invocation, pull, head):
        try:
            await _release_hold(invocation, pull, hold, head, approver)
        except GitHubRefusedError as error:  # An approval gets no reply, so post the cause.
            await invocation.reply(str(error), deduplication_key=f"hold stays {head}")
            await _keep_hold(invocation, pull, hold, head)
    else:
        await _keep_hold(invocation, pull, hold, head)


async def _wake_active_holds(invocation: Invocation) -> None:
    if invocation.request.event_type != "sweep.changed":
        return
    for hold in await invocation.context.records.list_latest(CiHold, MAX_SWEPT_HOLDS):
        if hold.is_active:
            subject = Subject(kind="pull", number=hold.number)
            await invocation.context.enqueue_command(
                f"{invocation.context.writer.scope}/{hold.number}",
                FOLLOW_CI_HOLD_COMMAND,
                subject,
                user_initiated=False,
            )


async def _find_approver(invocation: Invocation, pull: Pull, head: str) -> str | None:
    reviews = await invocation.context.github.list_effective_reviews(pull.number)
    approvals = [
        review for review in reviews if review.state == "APPROVED" and review.commit_id == head
    ]
    return min(
        await invocation.context.github.filter_writers(
            approval.user.to_actor() for approval in approvals
        ),
        default=None,
    )


async def _find_hold_commit(invocation: Invocation, pull: Pull, head: str) -> str | None:
    messages = await fetch_commit_messages(invocation.context.github, pull.base.sha, head)
    return next((sha for sha, message in messages.items() if is_hold_message(message)), None)


async def _keep_hold(invocation: Invocation, pull: Pull, hold: CiHold, head: str) -> None:
    """GitHub merges no draft, so the skip marker cannot reach the base branch."""
    if head != hold.head:
        hold = await _update_hold(invocation, hold, head=head)
        await invocation.context.writer.send(
            "notice", UpdatePullNotice(number=pull.number, notice=hold.notice)
        )
    if not pull.draft:
        await invocation.context.writer.send(
            "draft state", SetDraftState(node_id=pull.node_id, draft=True)
        )
        if invocation.request.event_type == "pull_request.ready_for_review":
            await invocation.reply(
                f"This stays a draft while CI is held. {hold.next_step}",
                deduplication_key=f"held draft {head}",
            )


async def _release_hold(
    invocation: Invocation, pull: Pull, hold: CiHold, head: str, writer_login: str
) -> str:
    """Take the hold commit out of the branch, and return its new head, which has the same tree."""
    released_head = await _remove_hold_commit(invocation, head)
    if released_head and released_head != head:
        hold = await _update_hold(invocation, hold, head=head, parent=released_head)
    if remaining_commit := await _find_hold_commit(invocation, pull, released_head or head):
        raise GitHubRefusedError(
            409,
            f"The hold commit {remaining_commit} is under newer commits, "
            "which Janitor does not rewrite.",
            f"Drop it with `git rebase --onto {remaining_commit}~ {remaining_commit}`, "
            "and force-push.",
        )
    if released_head != head:
        try:
            write = ReplaceBranchHead(branch=pull.head.ref, commit=released_head, replaces=head)
            if (await invocation.context.writer.send("release", write)).shadowed:
                return head
        except GitHubRefusedError as error:
            raise GitHubRefusedError(
                error.status,
                f"The hold commit could not be removed from {format_code(pull.head.ref)}. "
                f"{error.cause}",
                "If a rule forbids force pushes there, let the App bypass it. "
                f"{hold.replace(head=head).next_step}",
            ) from error
    await _restore_pull_state(
        invocation,
        pull,
        hold,
        released_head,
        f"{format_code(writer_login)} let CI run on {released_head}.",
    )
    return released_head


async def _remove_hold_commit(invocation: Invocation, head: str) -> str:
    """Return `head` without the hold commit, if only merge commits are on top of it."""
    merges: list[GitHubCommit] = []
    commit = await fetch_commit(invocation.context.github, head)
    while len(commit.parents) > 1 and len(merges) < MAX_UPDATE_MERGES:
        merges.append(commit)
        commit = await fetch_commit(invocation.context.github, commit.parents[0].sha)
    if not is_hold_message(commit.message):
        return head
    parent = await fetch_commit(invocation.context.github, commit.parents[0].sha)
    if parent.tree != commit.tree:  # Someone has amended the hold commit.
        return head
    new_head = parent.sha
    for merge in reversed(merges):
        parents = (new_head, *(other.sha for other in merge.parents[1:]))
        write = CreateCommit(message=merge.message, tree=merge.tree, parents=parents)
        new_head = (await invocation.context.writer.send(f"merge again {merge.sha}", write)).sha
    return new_head


async def _restore_pull_state(
    invocation: Invocation, pull: Pull, hold: CiHold, head: str, message: str
) -> None:
    """Give the pull request, whose branch is at `head`, the state it would have without a hold."""
    if invocation.context.writer.shadow:
        return
    branch = pull.head.ref
    record = await invocation.context.records.get(BotPullRequest, branch)
    record = record if record and record.number == pull.number else None
    is_draft = hold.stays_draft or bool(record and record.is_draft_state_manual)
    if record:
        is_same_code = (record.head, head) == (hold.head, hold.parent)
        await invocation.context.records.put(
            record.replace(head=head if is_same_code else record.head, draft=is_draft), branch
        )
    notice = (
        AWAITING_CHECKS_NOTICE if record and record.awaits_checks else f"> [!NOTE]\n> {message}"
    )
    await invocation.context.writer.send(
        "notice", UpdatePullNotice(number=pull.number, notice=notice)
    )
    if pull.draft and not is_draft:
        await invocation.context.writer.send(
            "draft state", SetDraftState(node_id=pull.node_id, draft=False)
        )
    await _update_hold(invocation, hold, is_active=False)

    key = f"hold released/{pull.number}/{head}"
    if record and record.awaits_checks:
        await invocation.context.enqueue_command(
            f"{key}/checks", FOLLOW_CHECKS_COMMAND, None, branch
        )
    # An identical tree keeps its review result.
    if (
        head == hold.parent
        and (await load_effective_review_record(invocation, pull.number)).last_review
    ):
        await invocation.context.enqueue_command(
            f"{key}/review",
            REVIEW_COMMAND,
            pull.to_subject().replace(head_sha=head),
            user_initiated=False,
        )


async def _update_hold(invocation: Invocation, hold: CiHold, **changes: object) -> CiHold:
    """Store `changes`, unless a job has replaced `hold` with a new one meanwhile."""
    updated = hold.replace(**changes)
    if not invocation.context.writer.shadow:
        await invocation.context.records.update(
            CiHold, hold.number, lambda stored: updated if stored == hold else stored
        )
    return updated
