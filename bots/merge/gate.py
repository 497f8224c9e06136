"""Evaluates one pull request: applies the rules, then merges it or waits."""

import asyncio
from contextlib import suppress

from app.domain.branch_names import is_own_branch
from app.domain.cases import ADVANCE_CASE_COMMAND
from app.domain.commands import MERGE_GATE_COMMAND
from app.domain.records.pulls.merge import MergeBlocker, MergeCommand, MergeState
from app.domain.records.pulls.review import PullRevision
from app.github.errors import GitHubRefusedError
from app.github.reads.ci import fetch_test_checks
from app.github.reads.merging import PullDetails, fetch_merge_queue_status
from app.github.writes.merging import (
    DeleteBranch,
    DequeuePull,
    EnqueuePull,
    MergePull,
    UpdatePullBranch,
)
from app.jobs.execution.invocation import Invocation
from app.jobs.queue.command_order import StopCommand
from bots.merge import report
from bots.merge.comment import MergeComment
from bots.merge.head_tracker import HeadTracker
from bots.merge.merged_base import alert_on_rewritten_base
from bots.merge.rules import DEQUEUE_RULES, QUEUED_BLOCKER, create_active_job_blocker, find_blockers
from bots.merge.snapshot import (
    MergeSnapshot,
    PullChangedError,
    get_merge_settings,
    get_remaining_grace_seconds,
    refresh_base_and_fetch_snapshot,
)
from bots.shared.case_decisions import get_current_case
from bots.shared.review_state import load_effective_review_record

POLL_DELAYS_SECONDS = (1, 3, 10, 30, 120, 600)  # After the last poll, the blocker needs a person.
MAX_WRITE_ATTEMPTS = 3  # Per head, for a write that GitHub refuses.
POLL_REQUEST_TEXT = "timer"  # Identifies a request that was queued as a poll.


class MergeGate:
    """One evaluation of `pull`. `previous_state` is what the last evaluation stored, if any."""

    def __init__(
        self, invocation: Invocation, pull: PullDetails, previous_state: MergeState | None
    ) -> None:
        self._invocation = invocation
        self._context = invocation.context
        self._comment = MergeComment(invocation.context)
        self._pull = pull
        self._previous_state = previous_state
        self._is_bot_authored = pull.user.login == self._context.github.app.login
        self._record_key = MergeState.get_key(pull.number, shadow=self._context.writer.shadow)

    async def evaluate_pull(self, new_command: MergeCommand | None = None) -> None:
        """Merge the pull request, or store and report its blockers."""
        pull = self._pull
        previous_state = self._previous_state
        if pull.state == "closed":
            if previous_state and pull.merged:
                await self._finish_merged(previous_state)
            elif previous_state:
                await self._finish(previous_state, report.CLOSED_MESSAGE)
            return
        if not (previous_state or new_command or self._is_covered_by_policy()):
            return

        state = await HeadTracker(self._invocation, pull, previous_state).migrate_state_to_head()
        state = await self._apply_command(state, new_command)
        if not (state.command or self._is_covered_by_policy()):
            await self._leave_queue(state)
            await self._finish(state, report.OUTSIDE_POLICY_MESSAGE)
            return

        needs_all_blockers = state.command or state.comment_id or state.was_enqueued
        if not needs_all_blockers and (active_jobs := await self._invocation.list_active_jobs()):
            state = await self._record_seen_checks(state)
            blocker = create_active_job_blocker(job.request.command for job in active_jobs)
            await self._wait_on_blockers(state, [blocker])
            return

        try:
            snapshot = await refresh_base_and_fetch_snapshot(self._invocation, pull, state)
        except PullChangedError:
            await self._save_state(state)
            await self._schedule_evaluation(f"moved during {self._context.writer.scope}", 0)
        except GitHubRefusedError as error:
            await self._wait_on_blockers(state, [report.create_access_blocker(error)])
        else:
            await self._apply_rules(state, snapshot)

    async def _record_seen_checks(self, state: MergeState) -> MergeState:
        """Add the head's checks to `state`. Nothing else is read while a job is active."""
        if self._context.request.sha != state.head:
            return state
        checks = await fetch_test_checks(self._context.github, state.head, state.base)
        return state.with_seen_checks(checks)

    def _is_covered_by_policy(self) -> bool:
        settings = get_merge_settings(self._invocation)
        if self._pull.base.ref != self._invocation.target_branch:
            return False
        return settings.should_merge_automatically(
            is_bot_authored=self._is_bot_authored, labels=self._pull.labels
        )

    async def _apply_command(
        self, state: MergeState, new_command: MergeCommand | None
    ) -> MergeState:
        """Store `new_command` in `state`, and drop a command that is stopped or outdated."""
        if new_command and not (state.command and state.command.key == new_command.key):
            state = await self._comment.finalize(state, report.REPLACED_MESSAGE)
            # A new command also requests a retry, so reset the counters.
            state = state.replace(
                command=new_command,
                refusal=None,
                refusal_count=0,
                poll_count=0,
                poll_series=state.poll_series + 1,
                updating=False,
                was_enqueued=state.was_enqueued and QUEUED_BLOCKER in state.blockers,
            )
        if await self._is_command_stopped(state):
            state = await self._comment.finalize(state, report.STOPPED_MESSAGE)
            state = state.replace(command=None)
        if state.command and await self._has_base_changed_since(state.command):
            state = await self._comment.finalize(state, report.format_base_change(state))
            state = state.replace(command=None)
        return state

    async def _is_command_stopped(self, state: MergeState) -> bool:
        if state.command is None:
            return False
        stop_command = await self._context.records.get(StopCommand, state.number)
        return stop_command is not None and stop_command.is_after_request(state.command.request)

    async def _is_declined_or_stopped(self, state: MergeState) -> bool:
        case = await get_current_case(self._invocation, self._pull)
        return (case is not None and case.is_declined) or await self._is_command_stopped(state)

    async def _has_base_changed_since(self, command: MergeCommand) -> bool:
        record = await load_effective_review_record(self._invocation, self._pull.number)
        base_state = record.get_merge_base_state(PullRevision.from_subject(self._pull.to_subject()))
        return base_state is not None and base_state.has_changed_since(command.request.at)

    async def _apply_rules(self, state: MergeState, snapshot: MergeSnapshot) -> None:
        state = state.with_seen_checks(snapshot.checks)
        state = state.replace(
            divergence=snapshot.divergence, approvable_from=snapshot.approvable_from
        )
        blockers = find_blockers(snapshot)
        must_dequeue = any(blocker.rule in DEQUEUE_RULES for blocker in blockers)
        if snapshot.is_queued and state.was_enqueued and must_dequeue:
            state = await self._leave_queue(state)

        if blockers:
            await self._wait_on_blockers(state, blockers)
        elif state.refusal and (state.refusal.needs_person or not self._is_poll_request):
            await self._wait_on_blockers(state, [state.refusal])
        elif state.updating:
            await self._wait_on_blockers(state, [report.UPDATING_BLOCKER])
        elif snapshot.is_automatic and (deferral := await self._invocation.defer_if_throttled()):
            blocker = MergeBlocker(
                rule="restraint", cause=deferral.reason, next_step="", awaits="event"
            )
            await self._wait_on_blockers(state, [blocker])
        else:
            await self._merge_or_update(state, snapshot)

    async def _merge_or_update(self, state: MergeState, snapshot: MergeSnapshot) -> None:
        """Merge the pull request, add it to the merge queue, or update its branch."""
        writer = self._context.writer
        # A `stop` or `decline` bypasses the backlog, so it may have run during this evaluation.
        if await self._is_declined_or_stopped(state):
            await self._save_state(state)
            await self._schedule_evaluation(f"withdrawn during {writer.scope}", 0)
            return

        pull = self._pull
        head = snapshot.head
        needs_update = snapshot.mergeable_state == "behind" and not snapshot.has_queue
        # Store the intent first, so that after a crash the command still gets its reply, and the
        # new head is recognised as Janitor's own update.
        await self._context.records.put(state.replace(updating=needs_update), self._record_key)
        write: UpdatePullBranch | EnqueuePull | MergePull
        if needs_update:
            write = UpdatePullBranch(number=pull.number, head=head)
        elif snapshot.has_queue:
            write = EnqueuePull(number=pull.number, node_id=pull.node_id, head=head)
        else:
            write = MergePull(
                number=pull.number,
                head=head,
                method=snapshot.methods[0],
                is_stacked=pull.is_stack_bottom,
            )
        if writer.shadow:
            # The pull request stays open, so deduplicate the write across later evaluations.
            writer = writer.with_scope(f"merge #{pull.number}/{head}")
        try:
            result = await writer.send(write.KIND, write)
        except GitHubRefusedError as error:
            blocker = report.create_refusal_blocker(error, updating=needs_update)
            refusal_count = state.refusal_count + 1
            if refusal_count >= MAX_WRITE_ATTEMPTS:
                blocker = _escalate_blocker(blocker)
            state = state.replace(refusal=blocker, refusal_count=refusal_count)
            await self._wait_on_blockers(state, [blocker])
            return

        if writer.shadow:
            await self._save_state(state.replace(blockers=()))
        elif isinstance(write, MergePull):
            self._pull = pull.replace(merged=True, merge_commit_sha=result.sha)
            await self._finish_merged(state, write.method)
        else:
            state = state.replace(
                updating=needs_update, was_enqueued=not needs_update, refusal=None
            )
            blocker = report.UPDATING_BLOCKER if needs_update else QUEUED_BLOCKER
            await self._wait_on_blockers(state, [blocker])

    async def _leave_queue(self, state: MergeState) -> MergeState:
        pull = self._pull
        if state.was_enqueued:
            with suppress(GitHubRefusedError):  # The queue may have merged or dropped it already.
                status = await fetch_merge_queue_status(self._context.github, pull.number)
                if status.queued:
                    write = DequeuePull(number=pull.number, node_id=pull.node_id)
                    await self._context.writer.send("dequeue", write)
        return state.replace(was_enqueued=False)

    async def _wait_on_blockers(self, state: MergeState, blockers: list[MergeBlocker]) -> None:
        """Store and report `blockers`, and set a timer if no event will announce a change."""
        if any(blocker.awaits == "github" for blocker in blockers):
            # GitHub sends no event when it has computed `mergeable`, so poll with backoff.
            poll_count = state.poll_count + 1 if self._is_poll_request else state.poll_count
            if poll_count >= len(POLL_DELAYS_SECONDS):
                blockers = [_escalate_blocker(blocker) for blocker in blockers]
            else:
                await self._schedule_evaluation(
                    f"{state.poll_series} {poll_count}",
                    POLL_DELAYS_SECONDS[poll_count],
                    POLL_REQUEST_TEXT,
                )
            state = state.replace(poll_count=poll_count)
        else:
            has_pending_checks = any(blocker.rule == "pending" for blocker in blockers)
            grace_seconds = get_remaining_grace_seconds(self._invocation, state)
            if has_pending_checks and grace_seconds:
                await self._schedule_evaluation(
                    f"young since {state.since.isoformat()}", grace_seconds
                )
            state = state.replace(poll_count=0, poll_series=state.poll_series + 1)

        state = state.replace(blockers=tuple(blockers))
        if report.should_comment(state, is_bot_authored=self._is_bot_authored):
            state = await self._comment.upsert(state, report.format_waiting(state))
        await self._save_state(state)

    async def _finish_merged(self, state: MergeState, method: str = "") -> None:
        pull = self._pull
        message = report.format_merged(pull.head.sha, pull.base.ref, method)
        if pull.merge_commit_sha and (state.head, state.base) == (pull.head.sha, pull.base.ref):
            warning = await alert_on_rewritten_base(self._invocation, state, pull.merge_commit_sha)
            if warning:
                message = report.format_warning(warning)
                state = await self._comment.upsert(state, message)
        await self._finish(state, message)

    async def _finish(self, state: MergeState, final_message: str) -> None:
        """Stop tracking the pull request, and delete Janitor's own branch if it was merged."""
        pull = self._pull
        if (
            pull.merged
            and self._is_bot_authored
            and not pull.is_fork
            and is_own_branch(pull.head.ref)
        ):
            deletion = DeleteBranch(branch=pull.head.ref, head=pull.head.sha)
            await asyncio.gather(
                self._comment.finalize(state, final_message),
                self._context.writer.send("delete", deletion),
            )
        else:
            await self._comment.finalize(state, final_message)
        await self._context.records.remove(MergeState, self._record_key)
        await self._notify_case()

    async def _save_state(self, state: MergeState) -> None:
        await self._context.records.put(state, self._record_key)
        previous = self._previous_state
        if previous is None or (previous.head, previous.blockers) != (state.head, state.blockers):
            await self._notify_case()

    async def _notify_case(self) -> None:
        key = f"{self._context.writer.scope}/standing"
        await self._context.enqueue_command(
            key, ADVANCE_CASE_COMMAND, self._pull.to_subject(), user_initiated=False
        )

    async def _schedule_evaluation(
        self, key_suffix: str, delay_seconds: float, text: str = ""
    ) -> None:
        pull = self._pull
        key = f"{MERGE_GATE_COMMAND}/{self._record_key}/{pull.head.sha}/{key_suffix}"
        await self._context.enqueue_command(
            key,
            MERGE_GATE_COMMAND,
            pull.to_subject(),
            text,
            delay=delay_seconds,
            user_initiated=False,
        )

    @property
    def _is_poll_request(self) -> bool:
        request = self._context.request
        return request.command == MERGE_GATE_COMMAND and request.text == POLL_REQUEST_TEXT


def _escalate_blocker(blocker: MergeBlocker) -> MergeBlocker:
    """Make a blocker that waits for GitHub wait for a person instead."""
    return blocker.replace(awaits="person") if blocker.awaits == "github" else blocker
