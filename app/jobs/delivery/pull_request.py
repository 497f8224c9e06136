"""Turns a job's change into a pull request, or adds it to one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from app.core.errors import JanitorError, SupersededError
from app.core.outcome import Outcome, Verdict
from app.core.proposal import DeliveryResult, Proposal, Step
from app.core.requests import Subject
from app.domain.records.pulls.bot_pull_request import (
    AWAITING_CHECKS_NOTICE,
    FOLLOW_CHECKS_COMMAND,
    READY_WHEN_CHECKS_PASS_TEXT,
    BotPullRequest,
)
from app.domain.records.pulls.ci_hold import FOLLOW_CI_HOLD_COMMAND, CiHold
from app.domain.records.pulls.outcome import PullOutcome
from app.git.history import read_pull_template
from app.git.remote import PushRejectedError
from app.github.models import Issue, Pull
from app.github.writes.posts import CreatePull, SetDraftState, UpdatePull, UpdatePullNotice
from app.jobs.context.case_updates import force_case_update
from app.jobs.delivery.plan import MAX_REPLAYS, DeliveryPlan, DeliveryPlanner
from app.jobs.delivery.push import (
    COMMITS_CHECKPOINT,
    PULL_WRITE,
    BranchPusher,
    DeliveryCommits,
    PreparedPush,
)
from app.jobs.delivery.push_approval import require_push_approval
from app.jobs.delivery.rebase import ReplayError
from app.jobs.stages.checkpoints import CheckpointStore
from app.store.queries.cases import TimelineEvent
from app.text.markdown import format_code, join_paragraphs
from app.text.pull_template import apply_template
from app.text.skip_markers import remove_skip_markers
lazy from app.jobs.delivery.github_job import GitHubJob


class PullDelivery:
    def __init__(self, job: GitHubJob, checkpoints: CheckpointStore) -> None:
        self._job = job
        self._checkpoints = checkpoints

    async def open_pull(self, proposal: Proposal, subject: Pull | None) -> DeliveryResult:
        """Open a pull request into the target branch, or into the branch of `subject`."""
        job = self._job
        planner = DeliveryPlanner(job, subject, updates_pull=False)
        pusher = BranchPusher(job, self._checkpoints, planner)
        branch = await pusher.choose_branch(proposal.branch, job.writer.scope)
        prepared = await self._push_new_branch(pusher, proposal.steps, branch)

        proposal = _amend_proposal(await self._apply_template(proposal), prepared.plan)
        awaits_checks = self._awaits_checks(proposal)
        hold = _create_hold(prepared, stays_draft=awaits_checks or not proposal.ready)
        draft = awaits_checks or not proposal.ready or hold is not None
        base = job.start.branch if subject else job.target_branch
        write = CreatePull(
            head=branch, base=base, draft=draft, **self._get_pull_fields(proposal, hold)
        )
        opened = await job.writer.send(PULL_WRITE, write)
        if opened.shadowed:
            return DeliveryResult(
                headline=f"Would have opened a pull request from {format_code(branch)}."
            )
        base_commit = prepared.plan.stack.parent
        record = BotPullRequest(
            number=opened.number,
            head=prepared.head,
            draft=draft,
            awaits_checks=awaits_checks,
            base_commit=base_commit,
        )
        await self._save_records(opened.number, branch, record, hold)
        await self._record_opening(opened.number, proposal.title)
        return DeliveryResult(
            headline=f"Opened #{opened.number}{' as a draft' if draft else ''}.",
            next_step=_get_next_step(hold, awaits_checks=awaits_checks),
            number=opened.number,
            commits=prepared.get_step_commits(len(proposal.steps)),
        )

    async def _push_new_branch(
        self, pusher: BranchPusher, steps: Sequence[Step], branch: str
    ) -> PreparedPush:
        """Push `steps`, and replay them if the base's workflows changed since they were planned.

        GitHub rejects a new branch whose workflows differ from the default branch's.
        """
        prepared = await pusher.prepare_push(steps, branch)
        replay_count = 0
        while True:
            await require_push_approval(self._job, self._checkpoints, prepared.plan)
            try:
                await pusher.send_push(prepared)
            except PushRejectedError as error:
                if error.reason != "workflows" or replay_count == MAX_REPLAYS:
                    raise
                rejected_head = prepared.head
                prepared = await pusher.prepare_push(steps, branch)
                replay_count += 1
                if prepared.head == rejected_head:
                    raise
            else:
                return prepared

    async def update_pull(self, number: int, proposal: Proposal) -> DeliveryResult:
        """Add to a pull request of Janitor's own, and rewrite its description."""
        job = self._job
        prepared = None
        if proposal.steps:
            prepared = await self._push_onto(number, proposal.steps, can_be_draft=True)
        head = prepared.head if prepared else job.start.commit
        pull = await job.context.github.fetch_pull(number)
        record = await job.records.get(BotPullRequest, job.start.branch)
        proposal = await self._apply_template(proposal)
        if prepared:
            proposal = _amend_proposal(proposal, prepared.plan)
        require_subject_unchanged(
            pull, job.start.commit, head, prepared.plan.stack.parent if prepared else None
        )

        is_drafted_by_person = (
            await self._is_draft_unless_held(pull)
            and record is not None
            and (record.is_draft_state_manual or not record.draft)
        )
        awaits_checks = self._awaits_checks(proposal)
        draft = is_drafted_by_person or awaits_checks or not proposal.ready
        hold = _create_hold(prepared, stays_draft=draft) if prepared else None
        draft = draft or hold is not None
        write = UpdatePull(number=number, **self._get_pull_fields(proposal, hold))
        if (await job.writer.send("description", write)).shadowed:
            return DeliveryResult(headline=f"Would have updated #{number}.")
        if draft != pull.draft:
            await job.writer.send("draft state", SetDraftState(node_id=pull.node_id, draft=draft))
        new_record = BotPullRequest(
            number=number,
            head=head,
            draft=draft,
            awaits_checks=awaits_checks,
            is_draft_state_manual=is_drafted_by_person,
            base_commit=_get_base_commit(record, prepared),
        )
        await self._save_records(number, job.start.branch, new_record, hold)
        return DeliveryResult(
            headline=f"Updated #{number}{', which is a draft' if draft else ''}.",
            next_step=_get_next_step(
                hold, awaits_checks=awaits_checks and not is_drafted_by_person
            ),
            number=number,
            commits=prepared.get_step_commits(len(proposal.steps)) if prepared else (),
        )

    async def push_commits_to_pull(self, number: int, steps: Sequence[Step]) -> str | None:
        """Push `steps` to pull request `number`. Return its new head, or None in shadow mode."""
        job = self._job
        record = await job.records.get(BotPullRequest, job.start.branch)
        prepared = await self._push_onto(number, steps, can_be_draft=False)
        if job.writer.shadow:
            return None
        if record and record.head in (job.start.commit, prepared.plan.stack.parent):
            # The record now awaits the checks of the new head.
            record = record.replace(
                head=prepared.head, base_commit=_get_base_commit(record, prepared)
            )
        else:
            record = None
        if not prepared.plan.is_held:
            await self._save_records(number, job.start.branch, record, None)
            return prepared.head

        pull = await job.context.github.fetch_pull(number)
        hold = _create_hold(prepared, stays_draft=await self._is_draft_unless_held(pull))
        assert hold
        if not pull.draft:
            await job.writer.send("draft state", SetDraftState(node_id=pull.node_id, draft=True))
        await job.writer.send("notice", UpdatePullNotice(number=number, notice=hold.notice))
        await job.add_note(_get_next_step(hold, awaits_checks=False))
        await self._save_records(
            number, job.start.branch, record.replace(draft=True) if record else None, hold
        )
        return prepared.head

    def amend_outcome(self, outcome: Outcome) -> Outcome:
        """Add what was tested on a new base, which the bot does not know."""
        commits = self._checkpoints.get(COMMITS_CHECKPOINT, DeliveryCommits)
        plan = commits.plan if commits else None
        if plan is None or not plan.base_note:
            return outcome
        outcome = outcome.replace(checks=(*outcome.checks, plan.base_note))
        if plan.has_failed_retest and outcome.verdict == Verdict.DONE:
            return outcome.replace(verdict=Verdict.ATTENTION)
        return outcome

    async def _push_onto(
        self, number: int, steps: Sequence[Step], *, can_be_draft: bool
    ) -> PreparedPush:
        job = self._job
        planner = DeliveryPlanner(
            job, await job.context.github.fetch_pull(number), updates_pull=True
        )
        pusher = BranchPusher(job, self._checkpoints, planner)
        prepared = await pusher.prepare_push(steps, job.start.branch)
        plan = prepared.plan
        if plan.has_failed_retest and not can_be_draft:
            assert plan.stack.replayed_onto
            cause = f"{plan.base_note} Nothing was pushed."
            raise ReplayError(
                cause, base=plan.stack.replayed_onto, head=plan.stack.steps[-1].content
            )
        pull = await job.context.github.fetch_pull(number)
        # A hold may have been released during the job, and a resumed job finds its own push.
        require_subject_unchanged(
            pull, job.start.commit, await planner.get_head_without_hold(), prepared.head
        )
        if not job.may_push_to(pull):
            raise JanitorError(
                f"Janitor never pushes to {format_code(pull.head.ref)}, the branch of #{number}."
            )
        await require_push_approval(job, self._checkpoints, plan)
        # The hold is stored first, so that a stopped job leaves no hold commit without a record.
        hold = _create_hold(prepared, stays_draft=await self._is_draft_unless_held(pull))
        if hold and not job.writer.shadow:
            await job.records.put(hold.replace(number=number), number)
        await pusher.send_push(prepared)
        return prepared

    async def _apply_template(self, proposal: Proposal) -> Proposal:
        template = await read_pull_template(self._job.git, self._job.start.target_commit)
        return proposal.replace(body=apply_template(proposal.body, template))

    async def _record_opening(self, number: int, title: str) -> None:
        """Link the pull request to this job on the dashboard, and start to track its outcome."""
        context = self._job.context
        await context.records.update(
            PullOutcome, number, lambda outcome: outcome.replace(number=number)
        )
        request = context.request.replace(subject=Subject(kind="pull", number=number))
        event = TimelineEvent(who=context.bot.key, what="delivered", why=title)
        await replace(context.timeline, request=request).log_event(f"opened {number}", event)

    async def _is_draft_unless_held(self, pull: Pull) -> bool:
        hold = await self._job.records.get(CiHold, pull.number)
        return hold.stays_draft if hold and hold.is_active else pull.draft

    def _awaits_checks(self, proposal: Proposal) -> bool:
        return proposal.ready and self._job.settings.verify == "ci"

    def _get_pull_fields(self, proposal: Proposal, hold: CiHold | None) -> dict[str, Any]:
        notice = AWAITING_CHECKS_NOTICE if self._awaits_checks(proposal) else ""
        return {
            "title": remove_skip_markers(proposal.title),  # Merge and squash commits include it.
            "body": proposal.body,
            "closes": proposal.closes,
            "notice": hold.notice if hold else notice,
        }

    async def _save_records(
        self, number: int, branch: str, record: BotPullRequest | None, hold: CiHold | None
    ) -> None:
        """Store the records, and recheck: an approval or check result may have preceded them."""
        job = self._job
        subject = Subject(kind="pull", number=number)
        if record:
            await job.records.put(record, branch)
        if hold:
            await job.records.put(hold.replace(number=number), number)
            await job.context.enqueue_command(
                f"{job.writer.scope}/hold/{hold.head}",
                FOLLOW_CI_HOLD_COMMAND,
                subject,
                user_initiated=False,
            )
        elif record and record.awaits_checks:
            await job.context.enqueue_command(
                f"{job.writer.scope}/checks/{record.head}", FOLLOW_CHECKS_COMMAND, None, branch
            )
        if record and record.draft:  # Its case depends on the records, to say why it is a draft.
            await force_case_update(job.context, f"{job.writer.scope}/{record.head}", subject)


def require_subject_unchanged(subject: Issue, *heads: str | None) -> None:
    """Raise SupersededError if `subject` is closed, or has a head that is not in `heads`."""
    if subject.state == "closed":
        raise SupersededError(f"#{subject.number} is closed, so this job was cancelled.")
    if isinstance(subject, Pull) and subject.head.sha not in heads:
        raise SupersededError(
            f"#{subject.number} has new commits, so this job was cancelled.",
            "Repeat the command for the new commits.",
        )


def _amend_proposal(proposal: Proposal, plan: DeliveryPlan) -> Proposal:
    if not plan.base_note:
        return proposal
    alert = f"> [!{'WARNING' if plan.has_failed_retest else 'NOTE'}]\n> {plan.base_note}"
    return proposal.replace(
        body=join_paragraphs(alert, proposal.body),
        ready=proposal.ready and not plan.has_failed_retest,
    )


def _create_hold(prepared: PreparedPush, *, stays_draft: bool) -> CiHold | None:
    if not prepared.plan.is_held:
        return None
    return CiHold(
        head=prepared.head, parent=prepared.commits[-2], is_active=True, stays_draft=stays_draft
    )


def _get_base_commit(record: BotPullRequest | None, prepared: PreparedPush | None) -> str | None:
    if prepared and prepared.plan.stack.parent == prepared.plan.stack.replayed_onto:
        return prepared.plan.stack.parent
    return record.base_commit if record else None


def _get_next_step(hold: CiHold | None, *, awaits_checks: bool) -> str:
    if hold:
        return "Its CI is held until a writer has read the diff and approved it."
    return READY_WHEN_CHECKS_PASS_TEXT if awaits_checks else ""
