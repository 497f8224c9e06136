"""Reads what the review, merge and release bots have recorded about a pull request."""

from dataclasses import replace

from app.domain.branch_names import is_release_branch
from app.domain.cases import (
    Case,
)
from app.domain.records.pulls.bot_pull_request import BotPullRequest
from app.domain.records.pulls.ci_hold import CiHold
from app.domain.records.pulls.merge import MergeState
from app.domain.records.pulls.review import PullRevision, ReviewRecord
from app.domain.records.release import PublishedRelease
from app.domain.states.case_rules import CaseFacts
from app.github.models import Pull
from app.jobs.execution.invocation import Invocation
from bots.shared.review_state import (
    get_auto_review_skip_reason,
    get_blocking_severity,
    get_review_settings,
)

# The merge gate's rules for which the case has newer facts than the gate's stored blockers.
CASE_EVALUATED_RULES = ("case", "review", "working")
FAILING_DRAFT_REASON = "It is a draft, and its description says why. Mark it ready, or close it."
FAILED_CHECKS_REASON = "It is a draft, because its checks failed. Push a fix or say `/janitor fix`."


async def add_review_facts(
    invocation: Invocation, case: Case, pull: Pull, reviews: ReviewRecord, facts: CaseFacts
) -> CaseFacts:
    revision = PullRevision.from_subject(pull.to_subject())
    if case.is_own and is_release_branch(pull.head.ref):
        # The release bot verifies its own pull request in code.
        facts = replace(facts, review="passed")
    else:
        blocking_severity = get_blocking_severity(invocation.context.settings)
        facts = replace(facts, review=reviews.get_result(revision, blocking_severity))
    hold = await invocation.context.records.get(CiHold, pull.number)
    if hold and hold.is_active:
        return replace(facts, review_skip_reason=f"Its CI is held. {hold.next_step}")
    observation = reviews.observation
    intake_rejection = ""
    if observation and observation.revision == revision and observation.by_intake:
        intake_rejection = observation.refusal
    filter_reason = get_auto_review_skip_reason(get_review_settings(invocation), pull)
    return replace(facts, review_skip_reason=filter_reason or intake_rejection)


async def load_draft_reason(invocation: Invocation, pull: Pull) -> str:
    """Return why Janitor keeps its own `pull` a draft until a person acts, or an empty string."""
    if not pull.draft:
        return ""
    context = invocation.context
    hold = await context.records.get(CiHold, pull.number)
    if hold and hold.is_active:
        return f"Its CI is held. {hold.next_step}"
    record = await context.records.get(BotPullRequest, pull.head.ref)
    if record is None or not record.draft or record.is_draft_state_manual:
        return ""
    if not record.awaits_checks:
        return FAILING_DRAFT_REASON
    is_repair_automatic = context.settings.get_section("implement").is_automatic
    if record.failed_head == pull.head.sha and not is_repair_automatic:
        return FAILED_CHECKS_REASON
    return ""


async def load_merge_state(
    invocation: Invocation, pull: Pull, *, shadow: bool
) -> MergeState | None:
    """Return the gate's state for the head of `pull`, without CASE_EVALUATED_RULES."""
    key = MergeState.get_key(pull.number, shadow=shadow)
    state = await invocation.context.records.get(MergeState, key)
    if state is None or state.head != pull.head.sha:
        return None
    return state.replace(
        blockers=tuple(
            blocker for blocker in state.blockers if blocker.rule not in CASE_EVALUATED_RULES
        )
    )


async def is_released(invocation: Invocation, case: Case) -> bool:
    release = await invocation.context.records.get(PublishedRelease)
    if release is None or case.merged_at is None:
        return False
    return case.number in release.pulls or case.merged_at <= release.covers
