"""The "Desk Sergeant" page: questions about a repository. Each question runs as a job."""

from datetime import datetime
from functools import partial
from typing import Annotated, Literal
from uuid import uuid4

from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response

from app.core.model import Model
from app.core.outcome import CheckButton, Verdict
from app.core.requests import JobRequest
from app.service.service import Service
from app.settings.layers import SettingsResolver
from app.store.queries.dashboard.jobs import list_requests_with_jobs
from app.store.tables.inbox import InboxRow
from app.store.tables.jobs import JobRow
from app.web.controls import SUBMISSION_LOCK, build_dashboard_request, get_served_repository
from app.web.dispatcher import ViewDispatcher
from app.web.views.forms import create_json_or_redirect_response, read_nonempty_fields
from app.web.views.view import (
    BadRequestError,
    RequestConflictError,
    View,
    ViewContext,
    parse_fields,
)

MAX_EXCHANGES = 20
MAX_QUESTION_CHARACTERS = 2000
INBOX_KEY_PREFIX = "question "  # The inbox keeps a question for 30 days.
NO_JOB_NOTE = "No job was started for it. The event log or the service's log says why."


class QuestionForm(Model):
    repo: str
    question: Annotated[str, Field(max_length=MAX_QUESTION_CHARACTERS)]


class PauseProposal(Model):
    bot: str  # A bot's key, or "all".
    label: str
    reason: str
    in_force: bool


class AssistantExchange(Model):
    id: int  # Also the job's ID, in every state after "sent".
    repository: str
    at: datetime
    question: str
    state: Literal["sent", "waiting", "working", "answered", "unanswered"]
    answer: str = ""
    note: str = ""  # The reason for the state "waiting" or "unanswered".
    spent: str = ""
    pause: PauseProposal | None = None


class AssistantPage(Model):
    exchanges: list[AssistantExchange]


def read_assistant_page(context: ViewContext) -> AssistantPage:
    selected = context.selected_repository
    topic = f"{selected.repository.id}#" if selected else None
    rows = list_requests_with_jobs(context.db, INBOX_KEY_PREFIX, topic, MAX_EXCHANGES)
    exchanges = [_build_exchange(context, inbox_row, job) for inbox_row, job in rows]
    return AssistantPage(exchanges=exchanges)


def _build_exchange(
    context: ViewContext, inbox_row: InboxRow, job: JobRow | None
) -> AssistantExchange:
    request = inbox_row.request
    assert isinstance(request, JobRequest)
    create_exchange = partial(
        AssistantExchange,
        id=inbox_row.id,
        repository=context.get_repository_name(request.repository.id),
        at=inbox_row.received_at,
        question=request.text,
    )
    if job is None and inbox_row.handled:
        return create_exchange(state="unanswered", note=NO_JOB_NOTE)
    if job is None:
        return create_exchange(state="sent")
    outcome = job.outcome
    if outcome is None:
        if job.state == "waiting":
            return create_exchange(state="waiting", note=job.progress.current)
        return create_exchange(state="working")
    if outcome.verdict != Verdict.DONE:
        note = f"{outcome.headline} {outcome.next_step}".strip()
        return create_exchange(state="unanswered", note=note, spent=str(job.cost))

    proposal = None
    if outcome.buttons:
        proposal = _build_pause_proposal(context, outcome.buttons[0], request.repository.id)
    return create_exchange(
        state="answered", answer=outcome.details, spent=str(job.cost), pause=proposal
    )


def _build_pause_proposal(
    context: ViewContext, button: CheckButton, repository_id: int
) -> PauseProposal:
    bot = button.command.removeprefix("pause ")
    all_keys = [declared.key for declared in context.registry.bots if declared.settings]
    bots = context.get_repository_bots(repository_id)
    in_force = all(map(bots.is_paused, all_keys if bot == "all" else [bot]))
    return PauseProposal(bot=bot, label=button.label, reason=button.description, in_force=in_force)


VIEW = View("/sergeant", "assistant.html", read_assistant_page)


async def handle_question(
    dispatcher: ViewDispatcher, service: Service, request: Request
) -> Response:
    fields: dict[str, str] = {}
    try:
        fields = await read_nonempty_fields(request)
        form = parse_fields(QuestionForm, fields)
        async with service.database.locks.hold(SUBMISSION_LOCK):
            job_request = await dispatcher.run_with_context(
                {"repo": form.repo}, partial(_build_request, service.settings, form)
            )
            await service.inbox.add_requests(f"{INBOX_KEY_PREFIX}{uuid4()}", [job_request])
    except BadRequestError as error:
        return await dispatcher.render_error(request, error, fields.get("question", ""))
    return create_json_or_redirect_response(request, "Your question was submitted.")


def _build_request(
    settings: SettingsResolver, form: QuestionForm, context: ViewContext
) -> JobRequest:
    repository_state = get_served_repository(settings, context)
    assert repository_state
    for exchange in read_assistant_page(context).exchanges:
        is_same_question = exchange.question.casefold().split() == form.question.casefold().split()
        if is_same_question and exchange.state in ("sent", "waiting", "working"):
            raise RequestConflictError(
                "That question was already submitted.", "Its answer will appear here."
            )
    return build_dashboard_request(repository_state, "sergeant", text=form.question)
