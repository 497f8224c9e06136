"""The "File a report" page, which opens an issue.

A report's ID is a hash of its content, so submitting it again leads to the same issue.
"""

import hashlib
from datetime import datetime
from functools import partial
from typing import get_args

from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response

from app.core.clock import now
from app.core.model import Model
from app.domain.records.issue_report import (
    FILE_REPORT_COMMAND,
    IssueReport,
    ReportCategory,
    ReportState,
)
from app.domain.records.repository_state import RepositoryState
from app.jobs.execution.request_processor import MAX_RETRY_PERIOD
from app.service.service import Service
from app.store.queries.dashboard.records import find_record_row, list_recent_records
from app.store.queries.records import RecordStore
from app.store.tables.records import RecordRow
from app.text.markdown import join_paragraphs
from app.web.controls import (
    build_dashboard_request,
    get_served_repository,
    submit_dashboard_request,
)
from app.web.dispatcher import ViewDispatcher
from app.web.views.forms import accepts_html, read_nonempty_fields
from app.web.views.view import BadRequestError, PageNotFoundError, View, ViewContext

MAX_REPORTS = 10
MAX_CHARACTERS_BY_FIELD = {"title": 250, "body": 60_000}
RETRIES_EXPIRED_MESSAGE = (
    "GitHub did not accept it within a day. The service's log says why. File it again."
)


class ReportStatus(Model):
    id: str
    repository: str
    at: datetime
    category: ReportCategory
    title: str
    state: ReportState
    number: int | None
    url: str
    problem: str
    body: str  # Empty once it is filed.


class ReportsPage(Model):
    reports: list[ReportStatus]
    draft: ReportStatus | None  # The report that `?edit=` names, which fills the form.


def read_reports_page(context: ViewContext) -> ReportsPage:
    rows = list_recent_records(context.db, context.scope, IssueReport.KIND, MAX_REPORTS)
    reports = [_build_report_status(context, row) for row in rows]
    draft_id = context.parameters.get("edit")
    return ReportsPage(reports=reports, draft=_load_report(context, draft_id) if draft_id else None)


def read_report_status(context: ViewContext) -> ReportStatus:
    return _load_report(context, context.parameters["id"])


def _load_report(context: ViewContext, report_id: str) -> ReportStatus:
    row = find_record_row(context.db, IssueReport.KIND, report_id)
    if row is None:
        raise PageNotFoundError("There is no such report.")
    return _build_report_status(context, row)


def _build_report_status(context: ViewContext, row: RecordRow) -> ReportStatus:
    report = IssueReport.model_validate(row.value)
    if report.state == "sending" and row.updated_at < now() - MAX_RETRY_PERIOD:
        report = report.with_problem(RETRIES_EXPIRED_MESSAGE)
    row_fields = {
        "id": row.key,
        "repository": context.get_repository_name(row.repository_id),
        "at": row.updated_at,
    }
    return ReportStatus(state=report.state, **dict(report) | row_fields)


VIEW = View("/report", "issue_report.html", read_reports_page)
STATUS_VIEW = View("/report/{id}", "issue_report_status.html", read_report_status)


async def handle_submission(
    dispatcher: ViewDispatcher, service: Service, request: Request
) -> Response:
    form: dict[str, str] = {}
    try:
        form = await read_nonempty_fields(request)
        repository_state = await dispatcher.run_with_context(
            {"repo": form.get("repo", "")}, partial(get_served_repository, service.settings)
        )
    except BadRequestError as error:
        typed_text = join_paragraphs(form.get("title"), form.get("body"))
        return await dispatcher.render_error(request, error, typed_text)
    errors = _validate_form(form)
    if errors or repository_state is None:
        if accepts_html(request):
            return await dispatcher.render_page(VIEW, request, 422, submitted=form, errors=errors)
        return JSONResponse({"error": " ".join(errors.values()), "fields": errors}, 422)
    report = IssueReport.model_validate(_normalize_heading(form) | {"body": form.get("body", "")})
    report_id = await _submit_report(service, repository_state, report)
    if accepts_html(request):
        return RedirectResponse(f"/report/{report_id}", 303)
    return JSONResponse({"message": "The report is being sent.", "id": report_id}, 202)


def _normalize_heading(form: dict[str, str]) -> dict[str, str]:
    return {"category": form["category"].lower(), "title": " ".join(form["title"].split())}


def _validate_form(form: dict[str, str]) -> dict[str, str]:
    errors = {
        name: f"The {name} has {len(form[name]):,} characters, and can have {limit:,}."
        for name, limit in MAX_CHARACTERS_BY_FIELD.items()
        if len(form.get(name, "")) > limit
    }
    if "repo" not in form:
        errors["repo"] = "Choose a repository."
    if form.get("category", "").lower() not in get_args(ReportCategory):
        errors["category"] = "The category is `bug` or `feature`."
    if "title" not in form:
        errors["title"] = "Give the report a title."
    return errors


async def _submit_report(
    service: Service, repository_state: RepositoryState, report: IssueReport
) -> str:
    """Store `report`, queue a request unless its issue exists, and return the report's ID.

    Each submission is a separate request. The outbox deduplicates them into one issue, and
    searches for that issue before it retries.
    """
    repository_id = repository_state.repository.id
    content = repr((repository_id, report.category, report.title, report.body.split()))
    report_id = hashlib.sha256(content.encode()).hexdigest()[:16]
    records = RecordStore(service.database, repository_id)
    stored_report = await records.update(
        IssueReport, report_id, lambda existing: existing if existing.number else report
    )
    if not stored_report.number:
        request = build_dashboard_request(repository_state, FILE_REPORT_COMMAND, text=report.title)
        request = request.replace(options={"report": report_id, "body": report.body})
        await submit_dashboard_request(service.inbox, request)
    return report_id
