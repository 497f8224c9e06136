"""Formats a case's label and comments."""

from collections.abc import Sequence

from app.core.bot import LabelDefinition
from app.domain.cases import STAGE_LABEL_PREFIX, AdmissionDecision, Case, CaseStage
from app.domain.records.triage import CaseAssessment
from app.domain.states.case_rules import DECISION_HINT
from app.text.markdown import format_code, format_details, join_paragraphs
from bots.cases.facts_loader import CaseFactsLoader

OVERRULE_HINT = "A writer can override this with `/janitor admit`."
UNLABELLED_STAGES = (CaseStage.INTAKE, CaseStage.DONE, CaseStage.CLOSED)


def get_stage_label(case: Case) -> LabelDefinition | None:
    """Return the label for `case`. An issue has one fixed label while it has a pull request."""
    if case.stage in UNLABELLED_STAGES:
        return None
    if case.kind == "issue" and case.linked:
        return LabelDefinition(
            name=f"{STAGE_LABEL_PREFIX}has-pr",
            description="A pull request is open for this case",
            color="c5def5",
        )
    color = "cccccc" if case.stage == CaseStage.DECLINED else "c5def5"
    return LabelDefinition(
        name=f"{STAGE_LABEL_PREFIX}{case.stage}",
        description="The stage of this case in Janitor",
        color=color,
    )


def format_decision_comment(loader: CaseFactsLoader, case: Case) -> str:
    """Return the decision and assessments once they are final, or else an empty string."""
    decision = case.decision
    assessments = [
        assessment for assessment in (loader.triage_result, loader.judge_result) if assessment
    ]
    if decision is None:
        is_stuck = any(case.attempts[bot].is_exhausted for bot in ("triage", "judge"))
        if not case.needs_person or not (assessments or is_stuck):
            return ""
        hint = case.reason if is_stuck else DECISION_HINT
    elif decision.by_person:
        return _format_writer_decision(case, decision, assessments)
    elif not assessments:
        return ""
    elif decision.admitted:
        hint = ""
    else:
        hint = OVERRULE_HINT
    decision_headings = ("**Admitted.**", "**Declined.**")
    triage_headings = ("**Triage advises admitting it.**", "**Triage advises declining it.**")
    if decision and decision.decided_by == "triage":
        triage_headings = decision_headings
    return join_paragraphs(
        _format_assessment(loader.judge_result, *decision_headings),
        _format_assessment(loader.triage_result, *triage_headings),
        hint,
    )


def _format_writer_decision(
    case: Case, decision: AdmissionDecision, assessments: Sequence[CaseAssessment]
) -> str:
    """Replace an earlier comment's advice. Only a dashboard's decline gets a new comment."""
    is_from_dashboard = decision.stamp is not None and decision.stamp.origin == "dashboard"
    has_no_reply = is_from_dashboard and decision.subject.number == case.number
    if not (case.comment_digest or (has_no_reply and not decision.admitted)):
        return ""
    if decision.admitted:
        heading = f"**Admitted** by {format_code(decision.decided_by)}."
    else:
        heading = decision.reason.replace("Declined", "**Declined**", 1)
    findings = join_paragraphs(
        *(_format_assessment(assessment, "", "") for assessment in assessments)
    )
    return join_paragraphs(
        heading,
        findings and format_details("The bots' earlier assessment", findings),
        "" if decision.admitted else OVERRULE_HINT,
    )


def _format_assessment(
    assessment: CaseAssessment | None, admit_heading: str, decline_heading: str
) -> str:
    if assessment is None:
        return ""
    reasons = "\n".join(f"- {reason}" for reason in assessment.reasons)
    heading = admit_heading if assessment.admit else decline_heading
    return f"{heading} {assessment.summary}\n\n{reasons}".strip()


def format_abandoned_comment(case: Case) -> str:
    issue = f" The work goes back to #{case.linked}." if case.linked else ""
    return (
        f"Closing this, since it could not be repaired. {case.reason}{issue} Reopen it to keep it."
    )
