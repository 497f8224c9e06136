"""Applies the effects of a case's state: starts and stops jobs, alerts, and updates other cases."""

from datetime import UTC, datetime, time, timedelta

from app.core.clock import now
from app.core.outcome import Verdict
from app.core.requests import Subject
from app.domain.cases import ADVANCE_CASE_COMMAND, Case, CaseStage
from app.domain.commands import MERGE_GATE_COMMAND, RECONSIDER_REVIEW_COMMAND
from app.domain.records.cases import ImplementationQueue
from app.domain.records.triage import get_subject_revision
from app.domain.states.case_rules import CaseAction, CaseState
from app.jobs.execution.invocation import Invocation
from app.store.tables.jobs import JobRow
from bots.cases.attempts import WITHDRAWN_OUTCOME
from bots.cases.facts_loader import CaseFactsLoader


async def notify_review_and_merge(
    invocation: Invocation, loader: CaseFactsLoader, case: Case
) -> None:
    """Call before saving `case`, so a crash loses nothing. The commands run after this handler."""
    if case.kind == "issue" or loader.item.state == "closed":
        return
    context = invocation.context
    previous = loader.previous_case
    key = f"{context.writer.scope}/case"
    has_new_decision = (
        case.decision != previous.decision
        and case.decision is not None
        and not case.decision.command
    )
    has_hold_changed = case.hold_reason != previous.hold_reason
    may_affect_review = (
        previous.transition_count or loader.enabled_bots.has_pull_decision_bot or case.hold_reason
    )
    if (has_hold_changed or has_new_decision) and may_affect_review:
        await context.enqueue_command(
            f"{key}/review", RECONSIDER_REVIEW_COMMAND, loader.subject, user_initiated=False
        )
    if has_hold_changed or case.needs_writer_approval != previous.needs_writer_approval:
        await context.enqueue_command(
            f"{key}/gate", MERGE_GATE_COMMAND, loader.subject, user_initiated=False
        )


async def apply_case_actions(
    invocation: Invocation, loader: CaseFactsLoader, case: Case, state: CaseState
) -> None:
    context = invocation.context
    if obsolete_jobs := [job for job in loader.active_jobs if _is_obsolete(job, loader, case)]:
        await invocation.stop_jobs(obsolete_jobs, WITHDRAWN_OUTCOME)
        await _request_update(invocation, f"withdrawn {obsolete_jobs[0].id}", loader.subject)
    if case.snoozed_until:
        key = f"case {case.number}/snoozed {case.snoozed_until}"
        delay = case.snoozed_until - now()
        await context.enqueue_command(
            key, ADVANCE_CASE_COMMAND, _to_subject(case), delay=delay, user_initiated=False
        )
    await _update_linked_cases(invocation, loader, case)
    await _update_queued_issues(invocation, loader, case)
    await _sync_alert(invocation, loader, case)
    if not loader.enabled_bots.is_pipeline_enabled:
        return
    if state.action == CaseAction.START:
        await _start_owner_bot(invocation, loader, case)
    if case.merged_at and loader.enabled_bots.is_enabled("judge"):
        day = case.merged_at.astimezone(UTC).date()
        until_midnight = datetime.combine(day + timedelta(days=1), time(), UTC) - now()
        await context.enqueue_command(
            f"digest {day}", "digest", None, str(day), delay=until_midnight, user_initiated=False
        )


def _is_obsolete(job: JobRow, loader: CaseFactsLoader, case: Case) -> bool:
    request = job.request
    if request.command in ("triage", "judge"):
        is_edited = (
            request.subject is None or get_subject_revision(request.subject) != loader.revision
        )
        is_overridden = case.decision is not None and case.decision.by_person
        return is_edited or is_overridden or case.is_snoozed or case.stage == CaseStage.CLOSED
    if request.refusal:
        return False
    # A writer's newer command would have overridden the decline, so every job here is older.
    return case.is_declined or (case.is_snoozed and not request.is_user_initiated)


async def _start_owner_bot(invocation: Invocation, loader: CaseFactsLoader, case: Case) -> None:
    bot = case.owner
    key = f"case {case.number}/{bot} {case.attempts[bot].serial}"
    if bot == "implement" and case.decision:
        await invocation.context.enqueue_command(
            key, bot, case.decision.subject, case.decision.guidance, user_initiated=False
        )
    else:
        command = RECONSIDER_REVIEW_COMMAND if bot == "review" else bot
        await invocation.context.enqueue_command(key, command, loader.subject, user_initiated=False)


async def _sync_alert(invocation: Invocation, loader: CaseFactsLoader, case: Case) -> None:
    previous_key = loader.previous_case.alert_key
    if previous_key not in ("", case.alert_key):
        await invocation.context.alert_sender.resolve(previous_key)
    if loader.previous_case.stage.accepts_work and not case.stage.accepts_work:
        await invocation.context.alert_sender.resolve_job_alerts()
    # A job that is on hold sends its own alert.
    is_job_held = loader.latest_outcome and loader.latest_outcome.verdict == Verdict.HELD
    if case.alert_key and not is_job_held:
        await invocation.context.alert_sender(case.alert_key, case.reason)


async def _update_linked_cases(invocation: Invocation, loader: CaseFactsLoader, case: Case) -> None:
    key = f"case {case.number}/move {case.transition_count}"
    if case.kind == "pull":
        for number in {case.linked, loader.previous_case.linked}:
            issue = await invocation.context.cases.get(number) if number else None
            if issue and issue.kind == "issue":
                await _request_update(invocation, key, _to_subject(issue))
        return
    pull = loader.linked_case
    if pull and pull.is_own and not pull.merged_at:
        has_approval_changed = pull.needs_writer_approval != case.needs_writer_approval
        if has_approval_changed or case.is_declined or not pull.transition_count:
            await _request_update(
                invocation, f"{key} {case.needs_writer_approval}", _to_subject(pull)
            )


async def _update_queued_issues(
    invocation: Invocation, loader: CaseFactsLoader, case: Case
) -> None:
    queue = await invocation.context.records.get(ImplementationQueue) or ImplementationQueue()
    if case.number not in queue.waiting:
        limit = loader.enabled_bots.get_setting("implement", "limit", 1)
        for number in queue.list_startable(limit):
            await _request_update(
                invocation, invocation.context.writer.scope, Subject(kind="issue", number=number)
            )


async def _request_update(invocation: Invocation, key_prefix: str, subject: Subject) -> None:
    key = f"{key_prefix}/wakes {subject.number}"
    await invocation.context.enqueue_command(
        key, ADVANCE_CASE_COMMAND, subject, user_initiated=False
    )


def _to_subject(case: Case) -> Subject:
    return Subject(kind=case.kind, number=case.number)
