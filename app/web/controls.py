"""`POST /control`: runs a command as the operator, through the inbox like a comment's command."""

from functools import partial
from typing import Annotated, Literal
from uuid import uuid4

from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response

from app.core.clock import now
from app.core.model import Model
from app.core.requests import Actor, JobRequest, Subject
from app.domain.records.repository_state import RepositoryState, SubjectSnapshot
from app.jobs.queue.inbox import Inbox
from app.service.service import Service
from app.settings.layers import SettingsResolver
from app.store.queries.dashboard.cases import find_case_row
from app.store.queries.dashboard.jobs import find_job
from app.store.queries.repositories import get_repository_names
from app.web.control_conflicts import is_repeated_control, require_applicable_control
from app.web.dispatcher import ViewDispatcher
from app.web.views.forms import create_json_or_redirect_response, read_nonempty_fields
from app.web.views.github_status import list_github_notices
from app.web.views.view import (
    BadRequestError,
    DatabaseId,
    PageNotFoundError,
    RequestConflictError,
    ViewContext,
    parse_fields,
)

OPERATOR = Actor(login="operator")
DECISION_COMMANDS = ("admit", "decline")
SUBMISSION_LOCK = "dashboard submissions"


class ControlForm(Model):
    repo: str
    command: Literal["admit", "decline", "snooze", "stop", "retry", "pause", "resume", "attended"]
    number: DatabaseId | None = None
    job: DatabaseId | None = None
    text: Annotated[str, Field(max_length=500)] = ""
    seen: str = ""  # The digest of the title and description that the page displayed.


def build_dashboard_request(
    repository_state: RepositoryState, command: str, subject: Subject | None = None, text: str = ""
) -> JobRequest:
    return JobRequest(
        command=command,
        text=text,
        origin="dashboard",
        installation_id=repository_state.installation_id,
        repository=repository_state.repository,
        sender=OPERATOR,
        # GitHub's timestamps, with which this one is compared, have no fractional seconds.
        at=now().replace(microsecond=0),
        subject=subject,
    )


def get_served_repository(
    settings: SettingsResolver, context: ViewContext
) -> RepositoryState | None:
    """Return the selected repository. Raise RequestConflictError if it cannot process commands."""
    selected = context.selected_repository
    if selected is None:
        return None
    repository = selected.repository
    if settings.service.is_repository_dropped(get_repository_names(context.db)[repository.id]):
        raise RequestConflictError(
            f"`{repository.full_name}` has been dropped.", "Add it again under Settings."
        )
    if not selected.reachable:
        raise RequestConflictError(
            f"Janitor can no longer write to `{repository.full_name}`.",
            "Check on GitHub that the App is installed there, and that it is not archived.",
        )
    return selected


async def handle_control(
    dispatcher: ViewDispatcher, service: Service, request: Request
) -> Response:
    fields: dict[str, str] = {}
    try:
        fields = await read_nonempty_fields(request)
        control = parse_fields(ControlForm, fields)
        # The lock makes the second request of a double click see the first.
        async with service.database.locks.hold(SUBMISSION_LOCK):
            job_request, message = await dispatcher.run_with_context(
                {"repo": control.repo}, partial(_prepare_control, service.settings, control)
            )
            if job_request:
                await submit_dashboard_request(service.inbox, job_request)
    except BadRequestError as error:
        return await dispatcher.render_error(request, error, typed_text=fields.get("text", ""))
    return create_json_or_redirect_response(request, message)


async def submit_dashboard_request(inbox: Inbox, request: JobRequest) -> None:
    await inbox.add_requests(f"dashboard {uuid4()}", [request])


def _prepare_control(
    settings: SettingsResolver, control: ControlForm, context: ViewContext
) -> tuple[JobRequest | None, str]:
    """Return the request to store, if any, and the message for the operator."""
    request = _build_control_request(settings, context, control)
    name = "dismiss" if control.command == "attended" else control.command
    outlook = "The answer will be in the timeline."
    if list_github_notices(context):
        outlook = "It is stored, and runs once GitHub accepts requests again."
    if is_repeated_control(context, request):
        return None, f"Already sent: {name}. {outlook}"
    require_applicable_control(context, request)
    return request, f"Sent: {name}. {outlook}"


def _build_control_request(
    settings: SettingsResolver, context: ViewContext, control: ControlForm
) -> JobRequest:
    repository_state = get_served_repository(settings, context)
    assert repository_state
    repository_id = repository_state.repository.id
    subject = None
    job_id = None
    if control.job is not None and control.command in ("stop", "retry"):
        job = find_job(context.db, control.job)
        if job is None or job.repository_id != repository_id:
            raise PageNotFoundError(f"There is no job {control.job} in `{control.repo}`.")
        subject = job.request.subject
        job_id = job.id
    elif control.command == "attended" and control.number:  # It dismisses a case's failed job.
        row = find_case_row(context.db, repository_id, control.number)
        if row is None or row.value.failed_job != control.job:
            raise RequestConflictError(f"#{control.number} no longer has that failure.")
        subject = Subject(kind=row.value.kind, number=row.number)
        job_id = control.job
    elif control.command not in ("pause", "resume", "attended"):
        snapshot = context.get_record(SubjectSnapshot, repository_id, control.number or 0)
        if snapshot is None:
            raise PageNotFoundError(
                f"`{control.command}` needs the `number` of a case in `{control.repo}`."
            )
        if control.command in DECISION_COMMANDS and control.seen != snapshot.digest:
            raise RequestConflictError(
                "Its text has changed since it was shown.", "Read it again, then decide."
            )
        subject = snapshot.subject
    # Admission fetches a pull request's current head, as it does for a comment.
    subject = subject and subject.replace(head_sha=None)
    return build_dashboard_request(
        repository_state, control.command, subject, control.text
    ).replace(job=job_id)
