"""Rejects a control that no longer applies, because its page was out of date."""

from app.core.requests import JobRequest
from app.domain.cases import Case, CaseStage, select_effective_decision
from app.domain.records.cases import WriterOverrides
from app.domain.records.triage import get_subject_revision
from app.store.queries.dashboard.cases import find_case_row
from app.store.queries.dashboard.controls import list_pending_controls
from app.store.queries.dashboard.jobs import find_job
from app.web.views.view import RequestConflictError, ViewContext

UNCHANGED_NOTE = "Nothing was changed."


def is_repeated_control(context: ViewContext, request: JobRequest) -> bool:
    """Return whether the latest pending control on the subject already does what `request` asks.

    A form is cleared once it is sent, so a repeated `decline` has lost its reason.
    """
    pending = [other for other in list_pending_controls(context.db) if other.topic == request.topic]
    if not pending or (pending[-1].command, pending[-1].job) != (request.command, request.job):
        return False
    return request.text == pending[-1].text or (request.command == "decline" and not request.text)


def require_applicable_control(context: ViewContext, request: JobRequest) -> None:
    """Raise RequestConflictError if the job or case of `request` has moved past it."""
    if request.job is not None:
        job = find_job(context.db, request.job)
        if request.command == "stop" and job and job.outcome:
            raise RequestConflictError(
                f"Job {job.id} has already ended. {job.outcome.headline}", UNCHANGED_NOTE
            )
        return
    row = find_case_row(context.db, request.repository.id, request.number or 0)
    if row is None or (request.command == "stop" and request.topic in context.active_topics):
        return
    case = row.value
    is_decision = request.command in ("admit", "decline")
    if not (case.stage.accepts_work or (is_decision and case.stage == CaseStage.DECLINED)):
        raise RequestConflictError(
            f"#{case.number} has already ended. {case.reason}", UNCHANGED_NOTE
        )
    if is_decision:
        _require_new_decision(context, request, case)


def _require_new_decision(context: ViewContext, request: JobRequest, case: Case) -> None:
    overrides = context.get_record(WriterOverrides, request.repository.id, case.number)
    decision = select_effective_decision(case.decision, overrides.decision if overrides else None)
    if decision is None or not decision.by_person:
        return
    if request.command == "decline" and not decision.admitted:
        raise RequestConflictError(
            f"#{case.number} has already ended. {decision.reason}", UNCHANGED_NOTE
        )
    assert request.subject
    is_same_text = get_subject_revision(decision.subject) == get_subject_revision(request.subject)
    is_admitted = decision.admitted and not decision.command and case.stage != CaseStage.DECLINED
    if request.command == "admit" and is_admitted and is_same_text:
        raise RequestConflictError(
            f"#{case.number} was already admitted by `{decision.decided_by}`.", UNCHANGED_NOTE
        )
