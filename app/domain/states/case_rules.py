"""The rules that give a case its stage, owner and next action. The first matching rule wins."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from typing import Literal

from app.core.requests import SubjectKind
from app.domain.cases import HUMAN_OWNER, NO_OWNER, AdmissionDecision, Case, CaseStage
from app.domain.states.attempts import AttemptCounter

MAX_RESTARTS = 1  # For an issue whose pull request could not be repaired.

DECISION_HINT = "A writer can say `/janitor admit` or `/janitor decline`."
IN_PROGRESS_REASON = "It is being worked on."
IN_REVIEW_REASON = "It is being reviewed."


@dataclass(frozen=True, kw_only=True)
class JobFailure:
    """A case's latest job, which failed or is on hold."""

    job_id: int
    reason: str
    is_automatic: bool


@dataclass(frozen=True, kw_only=True)
class CaseFacts:
    """The inputs of `determine_case_state`.

    They exclude results for other revisions. An empty string means that a condition does not apply.
    """

    kind: SubjectKind
    state: Literal["open", "closed", "merged"] = "open"
    is_deleted: bool = False  # GitHub no longer shows the subject.
    is_own: bool = False  # Janitor opened the subject.
    # The reason for each bot that does not handle the case automatically.
    disabled_bots: Mapping[str, str] = field(default_factory=dict)
    active_bot: str = ""  # The bot that has an active job for the case.
    deferral_reason: str = ""  # Why that job is waiting.
    attempts: Mapping[str, AttemptCounter] = field(default_factory=dict)
    snoozed_until: datetime | None = None
    failure: JobFailure | None = None
    starts_jobs: bool = True  # False if no pipeline bot is enabled, so START has no effect.
    previous_ending: CaseState | None = None  # Its stored state, if that is a finished one.
    intake_rejection: str = ""
    awaits_admission: bool = False  # Intake rejected it because its author is an outsider.
    triaged: bool = False
    decision: AdmissionDecision | None = None

    # Only for an issue:
    pull: Case | None = None  # Its open or merged pull request.
    restart_count: int = 0
    no_pull_reason: str = ""  # Why the last job left no open pull request.
    queued_reason: str = ""  # What `implement` must finish first.

    # Only for a pull request:
    review: Literal["none", "blocked", "passed"] = "none"
    review_skip_reason: str = ""  # Why `review.auto` skips it.
    draft_reason: str = ""  # Why Janitor's own pull request stays a draft until a person acts.
    handover_reason: str = ""  # Why automatic repair stopped.
    has_human_activity: bool = False  # A person has reviewed it or pushed to it.
    blockers: str = ""
    blocked_on_person: bool = False
    is_released: bool = False

    def is_enabled(self, bot: str) -> bool:
        return bot not in self.disabled_bots

    @property
    def has_active_work(self) -> bool:
        """Whether a job is active. A triage or judge job that outlives the decision is ignored."""
        return self.active_bot not in ("", "triage", "judge")

    @property
    def is_undecided(self) -> bool:
        return self.decision is None and not (self.is_own and self.kind == "pull")


class CaseAction(StrEnum):
    START = "start"  # Start the owner's job.
    ABANDON = "abandon"  # Close the pull request.
    ALERT = "call"  # Alert a person.


@dataclass(frozen=True)
class CaseState:
    stage: CaseStage
    owner: str
    reason: str
    action: CaseAction | None = None
    is_about_own_work: bool = False  # Its alert is about Janitor's own job or pull request.
    failed_job: int | None = None


def needs_person(state: CaseState, *, is_pipeline_visible: bool) -> bool:
    """Return whether a case in `state` needs a person. This is the only rule for that.

    The pipeline asks for nothing while its bots are disabled or in shadow mode.
    """
    return state.action == CaseAction.ALERT and (is_pipeline_visible or state.is_about_own_work)


def format_failure_reason(command: str, details: str) -> str:
    return f"`{command}` did not finish. {details} `/janitor retry` tries again."


def determine_case_state(facts: CaseFacts) -> CaseState:
    """Apply the rules to `facts`, and then any snooze, deferral, attempt limit or failure."""
    state = _inherit_pull_state(facts) or _apply_rules(facts)
    if not state.stage.accepts_work:
        return state
    if facts.snoozed_until:
        reason = f"Snoozed until {facts.snoozed_until:%Y-%m-%d %H:%M} UTC."
        return CaseState(state.stage, HUMAN_OWNER, reason)
    if facts.deferral_reason and state.owner == facts.active_bot:
        return CaseState(state.stage, state.owner, facts.deferral_reason)
    if state.action == CaseAction.START:
        state = _apply_attempt_limit(state, facts)
    if facts.active_bot:
        return state
    return _apply_failure(_apply_draft(state, facts), facts)


def _inherit_pull_state(facts: CaseFacts) -> CaseState | None:
    """Give an issue its pull request's state. Only the pull request's case has an action."""
    pull = facts.pull
    is_declined = facts.decision is not None and not facts.decision.admitted
    if pull is None:
        return None
    if facts.state == "closed" and not pull.merged_at:
        return None
    if facts.state == "open" and is_declined:
        return None
    stage = pull.stage if pull.is_admitted or pull.is_own or pull.merged_at else CaseStage.IMPLEMENT
    return CaseState(stage, pull.owner, f"#{pull.number}: {pull.reason}")


def _apply_rules(facts: CaseFacts) -> CaseState:
    if state := _find_final_state(facts) or _find_admission_state(facts):
        return state
    if facts.kind == "issue":
        return _get_implement_state(facts)
    return (
        _find_active_work_state(facts)
        or _find_repair_state(facts)
        or _find_review_state(facts)
        or _get_merge_state(facts)
    )


def _find_final_state(facts: CaseFacts) -> CaseState | None:
    """Return the state of a merged, deleted, declined or closed case."""
    if facts.state == "merged":
        if facts.is_released:
            return CaseState(CaseStage.DONE, NO_OWNER, "Released.")
        if facts.is_enabled("release"):
            reason = "Merged. It will be in the next release."
            return CaseState(CaseStage.RELEASE, "release", reason)
        return CaseState(CaseStage.DONE, NO_OWNER, "Merged.")
    if facts.is_deleted:
        reason = "It was deleted or transferred, or issues are disabled."
        return CaseState(CaseStage.CLOSED, NO_OWNER, reason)
    ending = facts.previous_ending if facts.state == "closed" else None
    if ending and ending.stage == CaseStage.DONE:
        return ending
    if facts.decision and not facts.decision.admitted:
        return CaseState(CaseStage.DECLINED, NO_OWNER, facts.decision.reason)
    if facts.state == "closed":
        return ending or CaseState(CaseStage.CLOSED, NO_OWNER, facts.handover_reason or "Closed.")
    return None


def _find_admission_state(facts: CaseFacts) -> CaseState | None:
    """Return the state of a case that is waiting for an admission decision."""
    if not facts.is_undecided:
        return None
    if facts.intake_rejection:
        reason = f"{facts.intake_rejection} {DECISION_HINT}"
        action = CaseAction.ALERT if facts.awaits_admission else None
        return CaseState(CaseStage.INTAKE, HUMAN_OWNER, reason, action)
    if facts.is_enabled("triage") and not facts.triaged:
        return CaseState(CaseStage.TRIAGE, "triage", "It is being triaged.", CaseAction.START)
    if facts.is_enabled("judge"):
        return CaseState(
            CaseStage.DECISION, "judge", "It is waiting for the judge's decision.", CaseAction.START
        )
    if facts.kind == "issue":
        reason = f"{facts.disabled_bots['judge']} {DECISION_HINT}"
        return CaseState(CaseStage.DECISION, HUMAN_OWNER, reason, CaseAction.ALERT)
    return None


def _get_implement_state(facts: CaseFacts) -> CaseState:
    stage = CaseStage.IMPLEMENT
    if facts.has_active_work:
        return CaseState(stage, facts.active_bot, IN_PROGRESS_REASON)
    if facts.restart_count > MAX_RESTARTS:
        reason = (
            f"{facts.restart_count} pull requests for it could not be repaired. "
            "`/janitor implement` tries again."
        )
        return CaseState(stage, HUMAN_OWNER, reason, CaseAction.ALERT)
    if facts.decision and facts.decision.command not in ("", "implement"):
        return CaseState(stage, HUMAN_OWNER, facts.no_pull_reason)
    if facts.no_pull_reason:
        return CaseState(stage, HUMAN_OWNER, facts.no_pull_reason, CaseAction.ALERT)
    if not facts.is_enabled("implement"):
        reason = f"{facts.disabled_bots['implement']} `/janitor implement` starts it."
        return CaseState(stage, HUMAN_OWNER, reason)
    if facts.queued_reason:
        return CaseState(stage, "implement", facts.queued_reason)
    return CaseState(stage, "implement", IN_PROGRESS_REASON, CaseAction.START)


def _find_active_work_state(facts: CaseFacts) -> CaseState | None:
    if facts.active_bot == "review":
        return CaseState(CaseStage.REVIEW, "review", IN_REVIEW_REASON)
    if facts.has_active_work:
        return CaseState(CaseStage.REPAIR, facts.active_bot, IN_PROGRESS_REASON)
    return None


def _find_repair_state(facts: CaseFacts) -> CaseState | None:
    stage = CaseStage.REPAIR
    is_repair_automatic = facts.is_own and facts.is_enabled("implement")
    if facts.handover_reason:
        if is_repair_automatic and not facts.has_human_activity:
            return CaseState(stage, "implement", facts.handover_reason, CaseAction.ABANDON)
        return CaseState(stage, HUMAN_OWNER, facts.handover_reason, CaseAction.ALERT)
    if facts.review == "blocked":
        if is_repair_automatic:
            return CaseState(stage, "implement", IN_PROGRESS_REASON)
        reason = "The review blocks it. Push a fix, or say `/janitor fix`."
        if facts.is_own:  # It has no other author who would push a fix.
            return CaseState(stage, HUMAN_OWNER, reason, CaseAction.ALERT, is_about_own_work=True)
        return CaseState(stage, HUMAN_OWNER, reason)
    return None


def _find_review_state(facts: CaseFacts) -> CaseState | None:
    if facts.review != "none":
        return None
    hint = "`/janitor review` starts it."
    if not facts.is_enabled("review"):
        return CaseState(CaseStage.REVIEW, HUMAN_OWNER, f"{facts.disabled_bots['review']} {hint}")
    if facts.review_skip_reason:
        return CaseState(CaseStage.REVIEW, HUMAN_OWNER, f"{facts.review_skip_reason} {hint}")
    return CaseState(CaseStage.REVIEW, "review", IN_REVIEW_REASON, CaseAction.START)


def _get_merge_state(facts: CaseFacts) -> CaseState:
    stage = CaseStage.MERGE
    if facts.blocked_on_person:
        return CaseState(stage, HUMAN_OWNER, facts.blockers, CaseAction.ALERT)
    if facts.blockers:
        return CaseState(stage, "merge", facts.blockers)
    if facts.is_enabled("merge"):
        return CaseState(stage, "merge", "It is waiting to be merged.")
    reason = f"{facts.disabled_bots['merge']} Merge it, or say `/janitor merge`."
    return CaseState(stage, HUMAN_OWNER, reason)


def _apply_attempt_limit(state: CaseState, facts: CaseFacts) -> CaseState:
    """Remove the START action if the owner's job is active or has no attempts left."""
    if facts.active_bot == state.owner:
        return replace(state, action=None)
    attempts = facts.attempts.get(state.owner, AttemptCounter())
    if attempts.is_exhausted:
        reason = format_failure_reason(state.owner, attempts.last_outcome_text)
        return CaseState(state.stage, HUMAN_OWNER, reason, CaseAction.ALERT)
    return state


def _apply_draft(state: CaseState, facts: CaseFacts) -> CaseState:
    """Hand over a draft of Janitor's own, unless a bot is about to review or repair it."""
    if not facts.draft_reason or state.owner not in (HUMAN_OWNER, "merge"):
        return state
    reason = state.reason if state.stage == CaseStage.REPAIR else facts.draft_reason
    return CaseState(state.stage, HUMAN_OWNER, reason, CaseAction.ALERT, is_about_own_work=True)


def _apply_failure(state: CaseState, facts: CaseFacts) -> CaseState:
    """Hand over a case whose latest job failed, unless a bot is about to continue with it."""
    failure = facts.failure
    if failure is None:
        return state
    if state.action == CaseAction.ALERT:
        return replace(state, is_about_own_work=True)
    is_retried = failure.is_automatic and state.owner != HUMAN_OWNER
    if facts.starts_jobs and (state.action or is_retried):
        return state
    return CaseState(
        state.stage,
        HUMAN_OWNER,
        failure.reason,
        CaseAction.ALERT,
        is_about_own_work=True,
        failed_job=failure.job_id,
    )
