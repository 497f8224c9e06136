"""Writes a case to GitHub: its stage label, its comment, and closing it."""

import hashlib
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import replace

from app.domain.cases import Case, CaseStage
from app.domain.states.case_rules import CaseAction, CaseState
from app.github.errors import GitHubNotFoundError, GitHubRefusedError
from app.github.writes.labels import AddLabel, CloseSubject, RemoveLabel, ReopenSubject
from app.github.writes.outbox import OutboxWriter
from app.github.writes.posts import CreateComment, UpdateComment
from app.jobs.execution.invocation import Invocation
from app.store.queries.cases import TimelineEvent
from bots.cases import report
from bots.cases.facts_loader import CaseFactsLoader
from bots.shared.labels import create_missing_labels


async def sync_case_to_github(
    invocation: Invocation, loader: CaseFactsLoader, case: Case, state: CaseState
) -> Case:
    """Return `case` with what GitHub now shows. A refused write is logged, and never retried."""
    shadow = invocation.context.writer.shadow or not loader.enabled_bots.is_case_visible(case.kind)
    writer = replace(invocation.context.writer, scope=f"case {case.number}", shadow=shadow)

    async def try_write(action: str, write: Awaitable[None]) -> None:
        try:
            await write
        except GitHubRefusedError as error:
            await invocation.context.cases.save(
                case, [TimelineEvent(who="cases", what=f"could not {action}", why=str(error))]
            )

    synced_case = case
    if loader.enabled_bots.is_pipeline_enabled:
        label = report.get_stage_label(case)
        body = report.format_decision_comment(loader, case)
        label_name = label.name if label else ""
        comment_digest = (
            hashlib.sha256(body.encode()).hexdigest()[:16] if body else case.comment_digest
        )
        if comment_digest != case.comment_digest:
            await try_write("comment", _sync_comment(writer, case, body))
        if label_name != case.label:
            await try_write("label", _sync_label(writer, loader, case))
        if not shadow:
            synced_case = case.replace(label=label_name, comment_digest=comment_digest)

    closing_bot = _get_closing_bot(loader, case, state)
    if closing_bot == "cases" and case.is_own:  # A writer's decline needs no enabled bot.
        writer = replace(writer, shadow=invocation.context.writer.shadow)
    elif not loader.enabled_bots.is_pipeline_enabled:
        closing_bot = ""
    close_attempted = case.close_attempted and (
        case.stage.is_finished or state.action == CaseAction.ABANDON
    )
    if closing_bot and not close_attempted and await _may_close(invocation, loader, closing_bot):
        await try_write("close it", _close_subject(writer, loader, case, closing_bot))
        close_attempted = True
    return synced_case if writer.shadow else synced_case.replace(close_attempted=close_attempted)


async def reopen_if_admitted(invocation: Invocation, loader: CaseFactsLoader) -> bool:
    """Reopen a declined and closed subject that a writer has just admitted. Return if it is open.

    A contributor's pull request stays closed, because only its author can have withdrawn it.
    """
    case = loader.case
    decision = case.decision
    if loader.item.state != "closed" or loader.previous_case.stage != CaseStage.DECLINED:
        return False
    if case.kind == "pull" and (case.merged_at or not case.is_own):
        return False
    if decision is None or decision == loader.previous_case.decision:
        return False
    if not (decision.admitted and decision.by_person) or decision.command:
        return False
    writer = invocation.context.writer.with_scope(f"case {case.number}")
    try:
        result = await writer.send(
            f"reopen {decision.at}", ReopenSubject(number=case.number, kind=case.kind)
        )
    except GitHubRefusedError as error:
        event = TimelineEvent(who="cases", what="could not reopen it", why=str(error))
        await invocation.context.timeline.log_event("reopen", event)
        return False
    return not result.shadowed


async def _sync_comment(writer: OutboxWriter, case: Case, body: str) -> None:
    comment = await writer.send("comment", CreateComment(number=case.number, body=body))
    if case.comment_digest:
        await writer.send("comment edit", UpdateComment(id=comment.id, body=body), revise=True)


async def _sync_label(writer: OutboxWriter, loader: CaseFactsLoader, case: Case) -> None:
    if label := report.get_stage_label(case):
        await create_missing_labels(writer, [label])
        await writer.send(
            f"label {case.transition_count}", AddLabel(number=case.number, name=label.name)
        )
    if case.label and case.label in loader.item.labels:
        with suppress(GitHubNotFoundError):
            await writer.send(
                f"unlabel {case.transition_count}",
                RemoveLabel(number=case.number, name=case.label),
            )


def _get_closing_bot(loader: CaseFactsLoader, case: Case, state: CaseState) -> str:
    """Return the bot on whose behalf the case must be closed, or an empty string."""
    if loader.item.state == "closed":
        return ""
    if state.action == CaseAction.ABANDON:
        return "implement"
    if (
        case.stage != CaseStage.DECLINED
        or not loader.is_closed_if_declined
        or case.decision is None
    ):
        return ""
    return "cases" if case.decision.by_person else case.decision.decided_by


async def _may_close(invocation: Invocation, loader: CaseFactsLoader, bot: str) -> bool:
    if loader.enabled_bots.is_in_shadow(bot) and not loader.enabled_bots.is_all_in_shadow:
        return False
    return bot == "cases" or await invocation.defer_if_throttled(bot) is None


async def _close_subject(
    writer: OutboxWriter, loader: CaseFactsLoader, case: Case, bot: str
) -> None:
    """Close the subject once per decision, so that it stays open if a person reopens it."""
    if bot == "implement":
        await writer.send(
            "abandoned",
            CreateComment(number=case.number, body=report.format_abandoned_comment(case)),
        )
    version = case.decision.at if case.decision and case.is_declined else loader.revision
    await writer.send(f"close {version}", CloseSubject(number=case.number, kind=case.kind))
