"""Applies a pull request's case to automatic reviews."""

from dataclasses import dataclass

from app.domain.cases import HUMAN_OWNER
from app.domain.records.pulls.review import hash_description
from app.github.models import Pull
from app.jobs.execution.invocation import Invocation
from bots.enabled_bots import EnabledBots


@dataclass(frozen=True)
class ReviewHold:
    reason: str
    is_temporary: bool = False  # A bot is about to decide the case.


async def find_review_hold(
    invocation: Invocation, pull: Pull, *, is_labelled: bool
) -> ReviewHold | None:
    """Return why the case of `pull` prevents an automatic review, or None.

    The review label replaces admission, but does not override a decline or a snooze.
    """
    context = invocation.context
    case = await context.cases.get(pull.number)
    if case and case.decision and case.decision.shadow and not context.writer.shadow:
        return None
    if case and (case.is_declined or case.is_snoozed):
        is_declined_by_bot = (
            case.decision is not None and case.is_declined and not case.decision.by_person
        )
        return ReviewHold(f"It was declined. {case.reason}" if is_declined_by_bot else case.reason)
    if is_labelled or pull.user.login == context.github.app.login:
        return None
    if not EnabledBots(context.settings).has_pull_decision_bot or (case and case.is_admitted):
        return None
    if case and case.owner == HUMAN_OWNER:
        return ReviewHold(case.reason)
    return ReviewHold("It is waiting to be admitted or declined.", is_temporary=True)


async def is_admitted_by_writer(invocation: Invocation, pull: Pull) -> bool:
    """Return whether a writer admitted `pull` with its current head and description."""
    case = await invocation.context.cases.get(pull.number)
    decision = case.decision if case and case.is_admitted else None
    if decision is None or not decision.by_person:
        return False
    is_same_description = hash_description(decision.subject) == hash_description(pull.to_subject())
    return decision.subject.head_sha == pull.head.sha and is_same_description


async def notify_case(invocation: Invocation) -> None:
    """Update the case after a change to the review record that no GitHub event announces."""
    context = invocation.context
    if await context.cases.get(invocation.subject.number):
        await context.request_case_update(f"{context.writer.scope}/review's record")
