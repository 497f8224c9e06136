"""The merge gate's entry points: `/janitor merge`, and events that may have cleared a blocker."""

import re

from app.core.errors import JanitorError
from app.core.requests import Subject
from app.domain.branch_names import is_own_branch
from app.domain.ci.status import compute_ci_status
from app.domain.commands import MERGE_GATE_COMMAND
from app.domain.records.pulls.merge import MergeCommand, MergeState
from app.github.reads.ci import fetch_test_checks
from app.github.reads.merging import PullDetails, fetch_pull_details
from app.jobs.execution.invocation import Invocation
from app.text.markdown import format_code
from bots.merge.gate import MergeGate
from bots.merge.snapshot import get_merge_settings
from bots.shared.revision_resolver import record_and_require_intended_revision

SHA_PATTERN = re.compile(r"`?([0-9a-f]{7,64})`?\.?")
MAX_PULLS_PER_EVENT = 200


async def handle_merge_command(invocation: Invocation) -> None:
    pull = await fetch_pull_details(invocation.context.github, invocation.subject.number)
    if pull.state == "closed":
        state = await _load_state(invocation, pull.number)
        if state is None:
            status = "merged already" if pull.merged else "closed"
            raise JanitorError(f"This pull request is {status}.")
        await MergeGate(invocation, pull, state).evaluate_pull()
        return
    await _require_intended_head(invocation, pull)
    await invocation.command_order.record_as_newest(f"merge #{pull.number}")
    command = MergeCommand(key=invocation.context.writer.scope, request=invocation.request)
    state = await _load_state(invocation, pull.number)
    await MergeGate(invocation, pull, state).evaluate_pull(command)


async def handle_gate_event(invocation: Invocation) -> None:
    """Evaluate the affected pull requests. Those with no command or policy cost no API call."""
    subject = invocation.request.subject
    if subject is None:
        await _enqueue_waiting_pulls(invocation)
    elif subject.kind == "pull":
        state = await _load_state(invocation, subject.number)
        if state is None and not _may_policy_apply(invocation, subject):
            return
        if state is None or not await _record_checks_if_pending(invocation, state):
            pull = await invocation.get_pull()
            await MergeGate(invocation, pull, state).evaluate_pull()


async def _require_intended_head(invocation: Invocation, pull: PullDetails) -> None:
    """Raise JanitorError unless the command's author must have meant the current head."""
    head = pull.head.sha
    words = invocation.request.text.lower().split()
    retry_hint = f"say `/janitor merge {head}`"
    next_step = f"For the head, {retry_hint}."
    match = SHA_PATTERN.fullmatch(words[0]) if words else None
    if words and match is None:  # "merge after Friday" must not merge now.
        raise JanitorError(
            "`merge` takes a commit's SHA or nothing, so nothing was merged.", next_step
        )
    if match and not head.startswith(match[1]):
        raise JanitorError(
            f"{format_code(match[1])} is not the head, so nothing was merged.", next_step
        )
    # Anyone who can push to a fork could create a commit with the same abbreviated SHA.
    if match is None or (pull.is_fork and match[1] != head):
        await record_and_require_intended_revision(
            invocation, pull, consequence="nothing was merged", retry_hint=retry_hint
        )


def _may_policy_apply(invocation: Invocation, subject: Subject) -> bool:
    policy = get_merge_settings(invocation).effective_policy
    if policy != "bot":
        return policy == "all"
    if subject.author:
        return subject.author.login == invocation.context.github.app.login
    # A check event has no author, but it has the branch name.
    branch = invocation.request.branch
    return branch is None or is_own_branch(branch)


async def _record_checks_if_pending(invocation: Invocation, state: MergeState) -> bool:
    """Store the head's checks and return True if they are still pending.

    Of the many results in one CI run, only a failure or the last one needs a full evaluation.
    """
    has_pending_checks = any(blocker.rule == "pending" for blocker in state.blockers)
    if state.comment_id or not has_pending_checks or invocation.request.sha != state.head:
        return False
    all_checks = await fetch_test_checks(invocation.context.github, state.head, state.base)
    checks = [check for check in all_checks if not check.is_own]
    if compute_ci_status(checks).colour == "red" or all(check.conclusion for check in checks):
        return False
    key = MergeState.get_key(state.number, shadow=invocation.context.writer.shadow)
    await invocation.context.records.put(state.with_seen_checks(checks), key)
    return True


async def _enqueue_waiting_pulls(invocation: Invocation) -> None:
    """Queue one request per pull request, so that its evaluations never overlap."""
    request = invocation.request
    is_push = request.event_type.startswith("push")
    if request.event_type.startswith("job"):
        return
    if is_push and request.branch != invocation.target_branch:
        return
    for state in await invocation.context.records.list_latest(MergeState, MAX_PULLS_PER_EVENT):
        if is_push or request.sha in (None, state.head):
            key = f"{invocation.context.writer.scope}/{state.number}"
            subject = Subject(kind="pull", number=state.number)
            await invocation.context.enqueue_command(
                key, MERGE_GATE_COMMAND, subject, user_initiated=False
            )


async def _load_state(invocation: Invocation, number: int) -> MergeState | None:
    key = MergeState.get_key(number, shadow=invocation.context.writer.shadow)
    return await invocation.context.records.get(MergeState, key)
