"""A case tracks an issue or pull request through the pipeline of bots."""

from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum
from typing import Literal

from pydantic import Field

from app.core.model import Model
from app.core.requests import CommandStamp, Subject, SubjectKind
from app.domain.states.attempts import AttemptCounter

# Re-evaluates one case or, with no subject, every case that may have changed.
ADVANCE_CASE_COMMAND = "advance"
# An option of that command: fetch the subject again, whichever bots are enabled.
FORCE_UPDATE_OPTION = "after_ruling"
STAGE_LABEL_PREFIX = "case:"
HUMAN_OWNER = "people"
NO_OWNER = ""  # Only a finished case has no owner.

CaseCategory = Literal["bug", "feature", "other"]


class CaseStage(StrEnum):
    INTAKE = "intake"
    TRIAGE = "triage"
    DECISION = "ruling"
    IMPLEMENT = "implement"
    REVIEW = "review"
    REPAIR = "repair"
    MERGE = "merge"
    RELEASE = "release"
    DONE = "done"
    DECLINED = "declined"
    CLOSED = "closed"

    @property
    def is_finished(self) -> bool:
        return self in (CaseStage.DONE, CaseStage.DECLINED, CaseStage.CLOSED)

    @property
    def accepts_work(self) -> bool:
        """False once the case is finished, or merged and waiting for its release."""
        return not (self.is_finished or self == CaseStage.RELEASE)


class AdmissionDecision(Model):
    """A decision to admit or decline a case."""

    admitted: bool
    # A writer's login or a bot's key. Empty if the decision was skipped.
    decided_by: str = Field(alias="by")
    by_person: bool = False
    reason: str = ""
    # The text that was decided on, which is also the text that is implemented.
    subject: Subject = Field(alias="text")
    at: datetime
    command: str = ""  # The writer's command that implied this decision.
    guidance: str = ""  # The free text of `command`.
    shadow: bool = False
    stamp: CommandStamp | None = None  # Orders writers' decisions within one second.

    def is_after(self, other: AdmissionDecision) -> bool:
        if self.stamp and other.stamp:
            return self.stamp.is_after(other.stamp)
        return self.at > other.at


class Case(Model):
    number: int
    kind: SubjectKind
    title: str = ""
    author: str = ""
    stage: CaseStage = CaseStage.INTAKE
    owner: str = HUMAN_OWNER  # A bot's key, HUMAN_OWNER or NO_OWNER.
    reason: str = ""
    # The key of its open alert, while `case_rules.needs_person` is true.
    alert_key: str = Field(default="", alias="need")
    failed_job: int | None = None  # The job whose failure is the only cause of that alert.
    active_bot: str = Field(default="", alias="working")  # The bot that has an active job.
    is_own: bool = Field(default=False, alias="own")  # Janitor opened the subject.
    by_writer: bool = False
    # True for an outsider's code, and for work on an outsider's issue that no writer admitted.
    needs_writer_approval: bool = True
    category: CaseCategory | None = None  # Assigned by triage or the judge.
    decision: AdmissionDecision | None = Field(default=None, alias="ruling")
    linked: int | None = None  # An issue's pull request, or the issue that a pull request closes.
    snoozed_until: datetime | None = None  # Reset to None once the time has passed.
    merged_at: datetime | None = None
    abandoned: bool = False  # Janitor closed it because it could not be repaired.

    attempts: Mapping[str, AttemptCounter] = {}  # By bot key.
    passed_intake: str = ""  # The revision that passed the intake rules.
    label: str = ""  # The current stage label on GitHub.
    comment_digest: str = Field(default="", alias="said")  # A hash of the case's comment.
    # It is open although Janitor abandoned it, so a person owns it.
    is_kept_open: bool = Field(default=False, alias="kept")
    # Janitor has closed it, or GitHub refused the request.
    close_attempted: bool = Field(default=False, alias="settled")
    # A hash of the settings under which its state was determined.
    settings_digest: str = Field(default="", alias="switches")
    # How often its stage, owner or reason has changed.
    transition_count: int = Field(default=0, alias="moves")

    @property
    def needs_person(self) -> bool:
        return bool(self.alert_key)

    @property
    def is_admitted(self) -> bool:
        return self.decision is not None and self.decision.admitted

    @property
    def is_declined(self) -> bool:
        return self.decision is not None and not self.decision.admitted

    @property
    def is_snoozed(self) -> bool:
        return self.snoozed_until is not None

    @property
    def effective_snooze_end(self) -> datetime | None:
        """`snoozed_until`, unless the case has no work left to postpone."""
        return self.snoozed_until if self.stage.accepts_work else None

    @property
    def hold_reason(self) -> str:
        """Why automatic review and merge are blocked, or an empty string."""
        if self.is_declined or self.is_snoozed or not (self.is_admitted or self.is_own):
            return self.reason
        return ""


def select_effective_decision(
    current: AdmissionDecision | None, *candidates: AdmissionDecision | None
) -> AdmissionDecision | None:
    """Return the newest decision by a person or, if there is none, the first by a bot."""
    decisions = [decision for decision in (current, *candidates) if decision]
    human_decisions = [decision for decision in decisions if decision.by_person]
    if not human_decisions:
        return decisions[0] if decisions else None
    newest = human_decisions[0]
    for decision in human_decisions[1:]:
        if not newest.is_after(decision):
            newest = decision
    return newest


def needs_writer_approval(case: Case, issue: Case | None) -> bool:
    """Return whether merging `case` needs a writer's approval.

    `issue` is the issue that the pull request closes. Admitting an outsider's pull request does not
    approve its code.
    """
    if case.kind == "pull" and case.is_own:
        return issue is not None and issue.needs_writer_approval
    is_admitted_by_writer = (
        case.kind == "issue"
        and case.decision is not None
        and case.decision.admitted
        and case.decision.by_person
    )
    return not (case.is_own or case.by_writer or is_admitted_by_writer)
