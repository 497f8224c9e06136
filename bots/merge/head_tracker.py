"""Decides what the merge gate's state keeps when a pull request's head or base branch changes."""

from datetime import datetime

from app.domain.records.pulls.bot_pull_request import BotPullRequest
from app.domain.records.pulls.merge import MergeState
from app.domain.records.pulls.review import ReviewRecord
from app.github.reads.branch_update import is_app_branch_update
from app.github.reads.commits import fetch_base_commit, fetch_divergence
from app.github.reads.merging import PullDetails
from app.jobs.execution.invocation import Invocation
from bots.merge import report
from bots.merge.comment import MergeComment
from bots.shared.review_state import load_effective_review_record


class HeadTracker:
    def __init__(
        self, invocation: Invocation, pull: PullDetails, previous_state: MergeState | None
    ) -> None:
        self._invocation = invocation
        self._context = invocation.context
        self._comment = MergeComment(invocation.context)
        self._pull = pull
        self._previous_state = previous_state

    async def migrate_state_to_head(self) -> MergeState:
        """Return the state for the current head and base branch.

        A command and an approval survive Janitor's own branch update, and no other change.
        """
        pull = self._pull
        previous = self._previous_state
        if previous and (previous.head, previous.base) == (pull.head.sha, pull.base.ref):
            return previous
        review_record = await load_effective_review_record(self._invocation, pull.number)
        state = self._create_state(review_record)
        if previous is None:
            return state

        if await self._is_update_of(previous):
            await self._propagate_branch_update(previous, review_record)
            state = state.replace(
                earlier_heads=(*previous.earlier_heads, previous.head),
                command=previous.command,
                approvable_from=previous.approvable_from,
            )
        elif previous.command:
            previous = await self._comment.finalize(
                previous, report.format_expired_command(previous)
            )
        return state.replace(
            earlier_checks=previous.checks,
            comment_id=previous.comment_id,
            shown_text=previous.shown_text,
        )

    def _create_state(self, review_record: ReviewRecord) -> MergeState:
        pull = self._pull
        observation = review_record.observation
        is_retargeted = observation is not None and observation.revision.base != pull.base.ref
        if observation and observation.revision.head == pull.head.sha and not is_retargeted:
            since = observation.since
            approvable_from: datetime | None = observation.since
        else:
            since = pull.updated_at
            approvable_from = pull.updated_at if self._previous_state or is_retargeted else None
        return MergeState(
            number=pull.number,
            head=pull.head.sha,
            base=pull.base.ref,
            since=since,
            approvable_from=approvable_from,
        )

    async def _propagate_branch_update(
        self, previous: MergeState, review_record: ReviewRecord
    ) -> None:
        """Update the other bots' records after Janitor's own update of the branch."""
        pull = self._pull
        records = self._context.records
        bot_pull = await records.get(BotPullRequest, pull.head.ref)
        if bot_pull and bot_pull.head == previous.head:
            await records.put(bot_pull.replace(head=pull.head.sha), pull.head.ref)
        if review_record.last_review:  # An unchanged patch keeps its certificate without a session.
            key = f"review after update/{pull.number}/{pull.head.sha}"
            await self._context.enqueue_command(
                key, "review", pull.to_subject(), user_initiated=previous.command is not None
            )

    async def _is_update_of(self, previous: MergeState) -> bool:
        """Return whether the head is Janitor's own update of the change in `previous`."""
        github = self._context.github
        pull = self._pull
        if not (previous.updating and previous.base == pull.base.ref):
            return False
        if not await is_app_branch_update(github, pull, previous_head=previous.head):
            return False
        # The base branch may have been rewound between the gate's decision and GitHub's update.
        base_commit = await fetch_base_commit(github, pull)
        divergence = await fetch_divergence(github, base=base_commit, head=previous.head)
        return previous.divergence == divergence
