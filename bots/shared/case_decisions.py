"""Reads a case's effective admission decision, which its stored Case may not show yet."""

from collections.abc import Sequence

from app.core.requests import USER_ORIGINS
from app.domain.cases import AdmissionDecision, Case, select_effective_decision
from app.domain.commands import ADMITTING_COMMANDS
from app.domain.records.cases import PullSourceCase, WriterOverrides
from app.github.models import Pull
from app.jobs.execution.invocation import Invocation
from app.jobs.queue.schedules import get_schedule_subject
from app.store.queries.opened_pulls import OpenedPull
from app.store.tables.jobs import JobRow
from app.text.markdown import format_code


def list_command_decisions(jobs: Sequence[JobRow]) -> list[AdmissionDecision]:
    """Return the decisions implied by the commands of `jobs` (newest first), oldest first."""
    return [
        AdmissionDecision(
            admitted=True,
            decided_by=request.sender.login,
            by_person=not request.sender.is_bot,
            reason=f"Asked for {format_code(request.command)}.",
            subject=request.subject,
            at=request.at,
            stamp=request.stamp if request.sequence else None,
            command=request.command,
            guidance=request.text,
        )
        for request in (job.request for job in reversed(jobs))
        if request.origin in USER_ORIGINS
        and request.command in ADMITTING_COMMANDS
        and request.subject
    ]


async def get_effective_decision(
    invocation: Invocation, number: int, inherited: AdmissionDecision | None = None
) -> AdmissionDecision | None:
    """Return the decision in effect on `number`, considering one that it may have `inherited`."""
    case = await invocation.context.cases.get(number)
    overrides = await invocation.context.records.get(WriterOverrides, number) or WriterOverrides()
    command_decisions = list_command_decisions(await invocation.list_recent_jobs(number))
    return select_effective_decision(
        case.decision if case else None, inherited, *command_decisions, overrides.decision
    )


async def find_decline(
    invocation: Invocation, number: int, inherited: AdmissionDecision | None = None
) -> AdmissionDecision | None:
    decision = await get_effective_decision(invocation, number, inherited)
    return decision if decision and not decision.admitted else None


async def find_source_decline(invocation: Invocation, pull: Pull) -> AdmissionDecision | None:
    """Return a writer's effective decline of the case for which Janitor opened `pull`."""
    if pull.user.login != invocation.context.github.app.login:
        return None
    case = await invocation.context.cases.get(pull.number)
    for number in (await _get_source_number(invocation, pull), case.linked if case else None):
        decline = await find_decline(invocation, number) if number else None
        if decline and decline.by_person:
            return decline
    return None


async def get_current_case(invocation: Invocation, pull: Pull) -> Case | None:
    """Return the case of `pull`, including a decline that is not yet stored in the case."""
    case = await invocation.context.cases.get(pull.number)
    decline = await find_decline(
        invocation, pull.number, await find_source_decline(invocation, pull)
    )
    if decline is None:
        return case
    return (case or Case(number=pull.number, kind="pull")).replace(decision=decline)


async def list_own_pulls(invocation: Invocation, number: int) -> list[int]:
    """List the unfinished pull requests that Janitor opened for the case `number`."""
    numbers = {
        case.number
        for case in await invocation.context.cases.list_linked_to(number)
        if case.kind == "pull" and case.is_own
    }
    for opened in await invocation.list_opened_pulls():
        if opened.number and _get_subject_number(opened) == number:
            numbers.add(opened.number)
    cases = {
        pull_number: await invocation.context.cases.get(pull_number)
        for pull_number in sorted(numbers)
    }
    return [
        pull_number
        for pull_number, case in cases.items()
        if case is None or not (case.stage.is_finished or case.merged_at)
    ]


async def _get_source_number(invocation: Invocation, pull: Pull) -> int | None:
    if source := await invocation.context.records.get(PullSourceCase, pull.number):
        return source.number
    for opened in await invocation.list_opened_pulls():
        if opened.number == pull.number or opened.branch == pull.head.ref:
            source = PullSourceCase(number=_get_subject_number(opened))
            await invocation.context.records.put(source, pull.number)
            return source.number
    return None


def _get_subject_number(opened: OpenedPull) -> int | None:
    return opened.request.number or get_schedule_subject(opened.request)
