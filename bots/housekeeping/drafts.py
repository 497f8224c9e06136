"""Under `verify: ci`, marks a draft pull request ready once its checks pass."""

import asyncio

from app.core.requests import Subject
from app.domain.ci.status import compute_ci_status
from app.domain.records.pulls.bot_pull_request import BotPullRequest, apply_ci_status
from app.domain.records.pulls.ci_hold import CiHold
from app.github.reads.ci import fetch_test_checks
from app.github.writes.posts import SetDraftState, UpdatePullNotice
from app.jobs.context.case_updates import force_case_update
from app.jobs.execution.invocation import Invocation


async def sync_draft_with_checks(invocation: Invocation) -> None:
    github = invocation.context.github
    branch = invocation.request.text
    record = await invocation.context.records.get(BotPullRequest, branch)
    if record is None or not record.awaits_checks:
        return
    hold = await invocation.context.records.get(CiHold, record.number)
    # A check that ignores skip markers is no evidence that the tests ran.
    if hold and hold.is_active:
        return
    # The branch's head is fetched too, because a pull request's head lags behind a push.
    checks, pull, head = await asyncio.gather(
        fetch_test_checks(github, record.head),
        github.fetch_pull(record.number),
        github.fetch_branch_head(branch),
    )
    if pull.state == "closed" or head is None:
        return
    # Janitor's own review check fails until the draft is ready, so it is excluded.
    checks = [check for check in checks if not check.is_own]
    ci_status = compute_ci_status(checks)
    if ci_status.colour == "green":  # Only then can a missing check change the result.
        required_checks = await github.fetch_required_checks(pull.base.ref)
        ci_status = compute_ci_status(
            checks, [name for name in required_checks if not _is_own_check(invocation, name)]
        )

    updated_record = apply_ci_status(record, head=head, draft=pull.draft, checks=ci_status)
    if updated_record.notice != record.notice:
        await invocation.context.writer.send(
            "notice", UpdatePullNotice(number=record.number, notice=updated_record.notice)
        )
    if updated_record.awaits_checks and updated_record.draft != pull.draft:
        await invocation.context.writer.send(
            "draft state", SetDraftState(node_id=pull.node_id, draft=updated_record.draft)
        )
    # A job may have added a commit meanwhile, and its record must be kept.
    if (
        updated_record != record
        and not invocation.context.writer.shadow
        and await invocation.context.records.get(BotPullRequest, branch) == record
    ):
        await invocation.context.records.put(updated_record, branch)
        if updated_record.failed_head != record.failed_head:
            subject = Subject(kind="pull", number=record.number)
            await force_case_update(invocation.context, invocation.context.writer.scope, subject)


async def record_manual_draft(invocation: Invocation) -> None:
    branch = invocation.request.text
    record = await invocation.context.records.get(BotPullRequest, branch)
    if record and invocation.request.sender.login != invocation.context.github.app.login:
        await invocation.context.records.put(record.replace(is_draft_state_manual=True), branch)


def _is_own_check(invocation: Invocation, check: str) -> bool:
    """Janitor's required review may not start until the draft is ready, so it is not awaited."""
    return any(
        command.check_name == check for command in invocation.context.registry.commands.values()
    )
