"""`POST /settings`: saves a form, or runs an action on a bot, repository or agent profile."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from app.domain.limits.throttling import ALL_BOTS, BotPauses
from app.domain.records.repository_state import RepositoryState
from app.service.service import Service
from app.settings.errors import KeyPath, ValidationIssue, format_suggestion, quote_input
from app.settings.form_fields import FormField
from app.settings.operator_store import InvalidSettingsError
from app.store.queries.records import RecordStore
from app.store.queries.repositories import get_repository_names
from app.web.controls import build_dashboard_request, submit_dashboard_request
from app.web.dispatcher import ViewDispatcher
from app.web.pages.settings.bot_actions import build_action_edits
from app.web.pages.settings.form import SettingsForm
from app.web.pages.settings.hook import handle_hook_test, require_scheme_or_program
from app.web.pages.settings.profile_references import list_profile_references
from app.web.pages.settings.view import create_settings_view
from app.web.views.forms import accepts_html, read_form
from app.web.views.view import BadRequestError, PageNotFoundError, ViewContext

MAX_LISTED_PROFILE_USERS = 10
ACTIONS = ("start", "pause", "stop", "add", "drop", "add_profile", "remove_profile")
PAST_TENSE_BY_ACTION = {
    "start": "Started",
    "pause": "Paused",
    "stop": "Stopped",
    "add": "Added",
    "drop": "Dropped",
}


class SettingsUpdateHandler:
    def __init__(self, dispatcher: ViewDispatcher, service: Service) -> None:
        self._dispatcher = dispatcher
        self._service = service
        self._store = service.operator
        self._view = create_settings_view(service)

    def create_routes(self) -> list[Route]:
        routes = self._dispatcher.create_routes(self._view)
        for path in ("/settings", "/api/settings"):
            routes.append(Route(path, self._handle_post, methods=["POST"]))
        hook_endpoint = partial(handle_hook_test, self._service)
        routes.append(Route("/api/settings/test-hook", hook_endpoint, methods=["POST"]))
        return routes

    async def _handle_post(self, request: Request) -> Response:
        parameters = {
            name: value for name, value in request.query_params.items() if value and name != "saved"
        }
        is_browser = accepts_html(request)
        try:
            submitted = await read_form(request)
            form = await self._dispatcher.run_with_context(
                parameters, lambda context: SettingsForm(self._store, context)
            )
            changed = _select_changed_fields(submitted)
            try:
                parameters |= await self._apply_submission(form, submitted)
            except InvalidSettingsError as error:
                errors = _assign_errors_to_fields(form, submitted, error.issues)
                if not is_browser:
                    return JSONResponse({"error": " ".join(errors.values()), "fields": errors}, 422)
                return await self._dispatcher.render_page(
                    self._view, request, 422, submitted=changed, errors=errors
                )
        except BadRequestError as error:
            return await self._dispatcher.render_error(request, error)
        if not is_browser:
            return JSONResponse({"message": "Saved."})
        if reset_name := changed.pop("reset", None):
            changed.pop(reset_name, None)
            if changed:  # A redirect would lose what was typed into the other fields.
                return await self._dispatcher.render_page(
                    self._view, request, submitted=changed, reset_name=reset_name
                )
        if submitted.keys().isdisjoint(ACTIONS):
            parameters["saved"] = "yes"
        return RedirectResponse(f"/settings?{urlencode(parameters, safe='/')}", 303)

    async def _apply_submission(
        self, form: SettingsForm, submitted: Mapping[str, str]
    ) -> dict[str, str]:
        """Apply the action or edits in `submitted`. Return query parameters for the redirect."""
        action = next((action for action in ACTIONS if action in submitted), None)
        if action is None:
            await self._store.apply_changes("Edited", _parse_edits(form, submitted))
            return {}
        target = submitted[action]
        if action in ("add", "drop"):
            await self._add_or_drop_repository(action, target.strip())
        elif action == "add_profile":
            await self._add_profile(form, target.strip())
            return {"profile": target.strip()}
        elif action == "remove_profile":
            await self._remove_profile(target)
            return {"profile": "default"}
        else:
            await self._set_bot_state(form, action, None if target == "all" else target)
        return {}

    async def _set_bot_state(self, form: SettingsForm, action: str, bot_key: str | None) -> None:
        """Start, pause or stop one bot, or all bots if `bot_key` is None."""
        if bot_key not in (None, *(bot.key for bot in form.bots)):
            raise PageNotFoundError(f"There is no bot `{bot_key}`.", "Name one, or `all`.")
        selected = form.selected_repository
        changes = build_action_edits(form.stored, action, form.key_prefix, bot_key)
        bot_label = f"`{bot_key}`" if bot_key else "every bot"
        scope_label = f"`{selected.repository.full_name}`" if selected else "all repositories"
        description = f"{PAST_TENSE_BY_ACTION[action]} {bot_label} in {scope_label}"
        await self._store.apply_changes(description, changes)

        if action == "stop":
            repository_id = selected.repository.id if selected else None
            await self._service.settings_reloader.stop_jobs(repository_id, bot_key)
        if action == "start" and selected:
            await self._resume_if_paused(selected, bot_key)

    async def _resume_if_paused(self, state: RepositoryState, bot_key: str | None) -> None:
        """End a pause set by a writer or by flood protection, through the `resume` command."""
        pauses = await RecordStore(self._service.database, state.repository.id).get(BotPauses)
        if pauses and pauses.get_reason(bot_key or ALL_BOTS):
            request = build_dashboard_request(state, "resume", text=bot_key or "")
            await submit_dashboard_request(self._service.inbox, request)

    async def _add_or_drop_repository(self, action: str, repository: str) -> None:
        def read_names(context: ViewContext) -> list[str]:
            assert context.selected_repository
            return get_repository_names(context.db)[context.selected_repository.repository.id]

        names = await self._dispatcher.run_with_context({"repo": repository or "?"}, read_names)
        dropped = [
            name for name in self._store.settings.service.dropped if name.lower() not in names
        ]
        if action == "drop":
            dropped.append(names[0])
        matches_seed = dropped == self._store.stored.seed.get("dropped", [])
        await self._store.apply_changes(
            f"{PAST_TENSE_BY_ACTION[action]} `{repository}`",
            {("dropped",): None if matches_seed else dropped},
        )

    async def _add_profile(self, form: SettingsForm, name: str) -> None:
        if not re.fullmatch(r"[\w-]{1,40}", name) or name in form.service.profile_names:
            message = "A profile needs a new name, of letters, digits and hyphens."
            raise InvalidSettingsError([ValidationIssue(("add_profile",), message)])
        await self._store.apply_changes(f"Added the profile `{name}`", {("agents", name): {}})

    async def _remove_profile(self, name: str) -> None:
        users = await self._dispatcher.run_with_context(
            {}, partial(list_profile_references, self._store.stored, name)
        )
        if users:
            listed_users = ", ".join(users[:MAX_LISTED_PROFILE_USERS])
            if len(users) > MAX_LISTED_PROFILE_USERS:
                listed_users += f" and {len(users) - MAX_LISTED_PROFILE_USERS} more"
            message = f"The profile `{name}` is used by {listed_users}. Change that first."
            raise InvalidSettingsError([ValidationIssue(("remove_profile",), message)])
        await self._store.apply_changes(f"Removed the profile `{name}`", {("agents", name): None})


def _parse_edits(form: SettingsForm, submitted: Mapping[str, str]) -> dict[KeyPath, Any]:
    """Parse only the field that is reset, or else those that differ from their `was:` value.

    An unchanged field thus never overwrites a secret or a change made in another browser tab.
    """
    if "reset" in submitted:
        return {_get_field(form, submitted["reset"]).key: None}
    edits: dict[KeyPath, Any] = {}
    issues = []
    for name, text in _select_changed_fields(submitted).items():
        field = _get_field(form, name)
        try:
            _require_current_form(form, name, submitted)
            edits[field.key] = field.parse_input(text)
            if field.key == ("attention_hook",):
                require_scheme_or_program(text.strip())
        except ValueError as error:
            issues.append(ValidationIssue(field.key, str(error)))
    if issues:
        raise InvalidSettingsError(issues)
    return edits


def _get_field(form: SettingsForm, name: str) -> FormField:
    if name not in form.fields:
        suggestion = format_suggestion(name, form.fields)
        raise BadRequestError(f"{quote_input(name)} is not a setting of this page.{suggestion}")
    return form.fields[name]


def _select_changed_fields(submitted: Mapping[str, str]) -> dict[str, str]:
    return {
        name: text
        for name, text in submitted.items()
        if not name.startswith("was:") and text != submitted.get(f"was:{name}")
    }


def _require_current_form(form: SettingsForm, name: str, submitted: Mapping[str, str]) -> None:
    """Raise ValueError if the field `name` was saved elsewhere after the form was loaded."""
    row = form.build_row(name)
    if row.secret or row.edit in (submitted.get(f"was:{name}", row.edit), submitted[name]):
        return
    raise ValueError(
        f"was changed to {quote_input(row.edit or 'inherit')} after you opened the page. "
        "Save again to replace that."
    )


def _assign_errors_to_fields(
    form: SettingsForm, submitted: Mapping[str, str], issues: Sequence[ValidationIssue]
) -> dict[str, str]:
    """Return error messages by field name, or under "" if no field matches.

    An issue with a whole section is assigned to the section's first changed field.
    """
    names_changed_first = sorted(
        form.fields, key=lambda name: submitted.get(name) == submitted.get(f"was:{name}")
    )
    errors: dict[str, str] = {}
    for issue in issues:
        if issue.key in (("add_profile",), ("remove_profile",)):
            errors[str(issue.key[0])] = issue.message
            continue
        matching_names = (
            name
            for name in names_changed_first
            if _is_prefix_of_either(form.fields[name].key, issue.key)
        )
        name = next(matching_names, "")
        if name and len(issue.key) >= len(form.fields[name].key):
            errors.setdefault(name, f"This {issue.message}")
        else:
            errors.setdefault(name, issue.to_problem(None).message)
    return errors


def _is_prefix_of_either(first: KeyPath, second: KeyPath) -> bool:
    return first[: len(second)] == second[: len(first)]
