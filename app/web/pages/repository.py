"""The page of one repository: its projects, baseline, bots, learned rules and gaps."""

import hashlib
from functools import partial
from typing import Literal

from starlette.requests import Request
from starlette.responses import Response

from app.core.model import Model
from app.core.requests import JobRequest
from app.domain.limits.throttling import BotPauses
from app.domain.records.learned_rules import InvalidRuleError, LearnedRule, LearnedRules
from app.domain.records.repository_state import RepositoryState
from app.domain.records.survey import BASELINE_COMMAND, RepositorySurvey, SetupProblem
from app.domain.states.bots import BotActivity, RepositoryBotStates, get_bot_activity
from app.domain.states.pipeline_order import sort_in_pipeline_order
from app.service.service import Service
from app.settings.layers import SettingsResolver
from app.store.queries.dashboard.job_details import find_latest_repository_job
from app.store.queries.dashboard.jobs import list_running_jobs
from app.store.queries.records import RecordStore
from app.web.control_conflicts import is_repeated_control
from app.web.controls import (
    SUBMISSION_LOCK,
    build_dashboard_request,
    get_served_repository,
    submit_dashboard_request,
)
from app.web.dispatcher import ViewDispatcher
from app.web.views.forms import create_json_or_redirect_response, read_nonempty_fields
from app.web.views.github_status import list_github_notices
from app.web.views.job_summary import JobSummary, summarize_job
from app.web.views.view import (
    BadRequestError,
    DatabaseId,
    RequestConflictError,
    View,
    ViewContext,
    parse_fields,
)


class RepositoryBotStatus(Model):
    key: str
    state: BotActivity
    is_enabled: bool
    shadow: bool
    pause_reason: str | None


class EditableRule(LearnedRule):
    seen: str  # The digest that an edit must send back.


class RepositoryProfile(Model):
    name: str
    url: str
    is_served: bool
    first_steps: list[str]
    survey: RepositorySurvey
    baseline_job: JobSummary | None  # The latest one.
    bots: list[RepositoryBotStatus]
    rules: list[EditableRule]
    missing: list[SetupProblem]


class RepositoryPage(Model):
    repository: RepositoryProfile | None  # None unless exactly one repository is visible.
    repositories: list[str]


class RepositoryForm(Model):
    repo: str


class RuleForm(RepositoryForm):
    operation: Literal["edit", "remove"]
    id: DatabaseId
    seen: str
    text: str = ""
    path: str = ""


def read_repository_page(context: ViewContext) -> RepositoryPage:
    states = context.visible_repositories
    return RepositoryPage(
        repository=_read_profile(context, states[0]) if len(states) == 1 else None,
        repositories=[state.repository.full_name for state in states],
    )


def _read_profile(context: ViewContext, state: RepositoryState) -> RepositoryProfile:
    repository_id = state.repository.id
    survey = context.get_record(RepositorySurvey, repository_id) or RepositorySurvey()
    rules = context.get_record(LearnedRules, repository_id) or LearnedRules()
    baseline_job = find_latest_repository_job(context.db, repository_id, BASELINE_COMMAND)
    return RepositoryProfile(
        name=state.repository.full_name,
        url=state.url,
        is_served=state.is_served,
        first_steps=[bot.first_step for bot in context.registry.bots if bot.first_step],
        survey=survey,
        baseline_job=summarize_job(context, baseline_job) if baseline_job else None,
        bots=_read_bot_statuses(context, state),
        rules=[EditableRule(seen=_hash_rule(rule), **dict(rule)) for rule in rules.rules],
        missing=[
            *_list_service_gaps(state),
            *survey.gaps,
            *(survey.baseline.gaps if survey.baseline else ()),
        ],
    )


def _read_bot_statuses(context: ViewContext, state: RepositoryState) -> list[RepositoryBotStatus]:
    repository_id = state.repository.id
    bots = RepositoryBotStates(state, context.get_record(BotPauses, repository_id) or BotPauses())
    running_jobs = list_running_jobs(context.db, {"repository_id": repository_id})
    running_bots = [context.get_bot_key(job.command) for job in running_jobs]
    keys = [bot.key for bot in context.registry.bots if bot.settings and bot.autonomous]
    return [
        RepositoryBotStatus(
            key=key,
            state=get_bot_activity(key, [bots], running_bots.count(key)),
            is_enabled=bots.is_enabled(key),
            shadow=key in state.shadowed,
            pause_reason=bots.get_pause_reason(key),
        )
        for key in sort_in_pipeline_order(keys)
    ]


def _list_service_gaps(state: RepositoryState) -> list[SetupProblem]:
    if state.dropped:
        problem = "The repository has been dropped, so nothing runs here."
        return [SetupProblem(problem=problem, fix="Add it again under Settings.")]
    if not state.reachable:
        fix = "Check on GitHub that the App is installed there, and that it is not archived."
        return [SetupProblem(problem="Janitor can no longer write to the repository.", fix=fix)]
    if state.settings_error:
        problem = f"No job starts, because the settings are invalid. {state.settings_error}"
        return [SetupProblem(problem=problem, fix="Correct the file on the default branch.")]
    return []


def _hash_rule(rule: LearnedRule) -> str:
    return hashlib.sha256(rule.model_dump_json(include={"text", "path"}).encode()).hexdigest()[:16]


VIEW = View("/repository", "repository.html", read_repository_page)


async def handle_baseline(
    dispatcher: ViewDispatcher, service: Service, request: Request
) -> Response:
    try:
        form = parse_fields(RepositoryForm, await read_nonempty_fields(request))
        async with service.database.locks.hold(SUBMISSION_LOCK):
            job_request, message = await dispatcher.run_with_context(
                {"repo": form.repo}, partial(_prepare_baseline, service.settings)
            )
            if job_request:
                await submit_dashboard_request(service.inbox, job_request)
    except BadRequestError as error:
        return await dispatcher.render_error(request, error)
    return create_json_or_redirect_response(request, message)


def _prepare_baseline(
    settings: SettingsResolver, context: ViewContext
) -> tuple[JobRequest | None, str]:
    """Return the request to store, if any, and the message for the operator."""
    state = get_served_repository(settings, context)
    assert state
    job = find_latest_repository_job(context.db, state.repository.id, BASELINE_COMMAND)
    if job and job.outcome is None:
        return None, f"The baseline is already in progress, as job {job.id}."
    request = build_dashboard_request(state, BASELINE_COMMAND)
    message = "The baseline is queued."
    if list_github_notices(context):
        message += " It starts once GitHub accepts requests again."
    return (None if is_repeated_control(context, request) else request), message


async def handle_rule_change(
    dispatcher: ViewDispatcher, service: Service, request: Request
) -> Response:
    fields: dict[str, str] = {}
    try:
        fields = await read_nonempty_fields(request)
        form = parse_fields(RuleForm, fields)
        scope = await dispatcher.run_with_context(
            {"repo": form.repo}, lambda context: context.scope
        )
        records = RecordStore(service.database, scope["repository_id"])
        await records.update(LearnedRules, "", lambda rules: _apply_rule_form(rules, form))
    except BadRequestError as error:
        return await dispatcher.render_error(request, error, typed_text=fields.get("text", ""))
    result = "saved" if form.operation == "edit" else "removed"
    return create_json_or_redirect_response(request, f"Rule {form.id} is {result}.", 200)


def _apply_rule_form(rules: LearnedRules, form: RuleForm) -> LearnedRules:
    """Repeating a form that has been applied changes nothing, and is no error."""
    rule = next((rule for rule in rules.rules if rule.id == form.id), None)
    if rule is None and form.operation == "edit":
        raise RequestConflictError(
            f"Rule {form.id} has been removed.", "Add it again with `/janitor remember`."
        )
    if form.operation == "remove":
        updated = rules.without_rule(form.id)
    else:
        try:
            updated = rules.with_edited_rule(form.id, form.text, form.path)
        except InvalidRuleError as error:
            raise BadRequestError(error.cause, error.next_step) from error
    if rule and updated != rules and form.seen != _hash_rule(rule):
        raise RequestConflictError(
            f"Rule {form.id} has changed since it was shown.", "Reload the page to read it."
        )
    return updated
