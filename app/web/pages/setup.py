"""The `/setup` pages. Unlike the dashboard's views they call GitHub: nothing is stored yet."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping

from pydantic import BaseModel, ValidationError
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import Match, Route
from starlette.types import Scope

from app.core.errors import JanitorError
from app.diagnostics.live.options import REPOSITORY_WRITES_NOTICE, LiveOptions
from app.github.client import get_web_url
from app.github.manifest import load_manifest
from app.service.setup_forms import AppForm, LiveCheckForm, ModelForm
from app.service.setup_wizard import SetupWizard
from app.settings.credentials import MODEL_VARIABLES
from app.settings.environment import Environment
from app.web.auth import build_content_security_policy, get_request_origin
from app.web.rendering import TemplateRenderer
from app.web.views.forms import read_form

Endpoint = Callable[[Request], Awaitable[Response]]

CHECKS_URL = "/setup/checks#checks"
MODEL_URL = "/setup#model"


class InvalidFormError(Exception):
    """A form with invalid fields. `errors` maps each field name to its message."""

    def __init__(self, submitted: Mapping[str, str], errors: Mapping[str, str]) -> None:
        super().__init__()
        self.submitted = submitted
        self.errors = errors


class SetupRedirectRoute(Route):
    """Redirects `/` to `/setup` until a GitHub App is configured."""

    def __init__(self, environment: Environment) -> None:
        super().__init__("/", RedirectResponse("/setup", 303))
        self._environment = environment

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        return (Match.NONE, {}) if self._environment.app_id else super().matches(scope)


class SetupPage:
    def __init__(self, setup: SetupWizard, redact: Callable[[str], str]) -> None:
        self._setup = setup
        self._redact = redact
        self._renderer = TemplateRenderer()

    def create_routes(self) -> list[Route]:
        route_table: list[tuple[str, str, Endpoint]] = [
            ("GET", "", self._render_page),
            ("POST", "/app", self._begin_registration),
            ("GET", "/created", self._finish_registration),
            ("GET", "/install", self._redirect_to_installation),
            ("GET", "/installed", self._handle_installation),
            ("POST", "/key", self._store_model_key),
            ("POST", "/login", self._log_in),
            ("GET", "/login", self._get_login_state),
            ("GET", "/checks", self._run_checks),
            ("POST", "/live", self._start_live_check),
            ("GET", "/live", self._get_live_check_state),
        ]
        steps = (
            Route(f"/setup{path}", self._with_error_page(step), methods=[method])
            for method, path, step in route_table
        )
        return [SetupRedirectRoute(self._setup.environment), *steps]

    def _with_error_page(self, step: Endpoint) -> Endpoint:
        async def endpoint(request: Request) -> Response:
            try:
                return await step(request)
            except InvalidFormError as error:
                return await self._render_page(
                    request, 422, submitted=error.submitted, errors=error.errors
                )
            except JanitorError as error:
                return await self._render_page(request, 400, problem=str(error))

        return endpoint

    async def _begin_registration(self, request: Request) -> Response:
        form = _parse_form(AppForm, await read_form(request))
        registration, state = await self._setup.begin_registration(
            form, get_request_origin(request, self._setup.environment)
        )
        html = self._renderer.render(
            "setup_redirect.html",
            action=f"{registration.form_url}?state={state}",
            manifest=json.dumps(registration.build_manifest()),
        )
        # `form-action` also applies to redirects, and GitHub may redirect to single sign-on.
        policy = build_content_security_policy(
            forms_to=f"{get_web_url(registration.api_url)} https:"
        )
        # With the default `same-origin`, the browser would send GitHub `Origin: null`.
        headers = {"content-security-policy": policy, "referrer-policy": "strict-origin"}
        return HTMLResponse(html, headers=headers)

    async def _finish_registration(self, request: Request) -> Response:
        await self._setup.finish_registration(
            request.query_params.get("code", ""), request.query_params.get("state", "")
        )
        return RedirectResponse("/setup", 303)

    async def _redirect_to_installation(self, _: Request) -> Response:
        app = (await self._setup.get_progress()).app
        return RedirectResponse(f"{app.html_url}/installations/new" if app else "/setup", 303)

    async def _handle_installation(self, _: Request) -> Response:
        await self._setup.enqueue_installation_sync()
        return await self._redirect_to_next_step()

    async def _store_model_key(self, request: Request) -> Response:
        submitted = await read_form(request)
        form = _parse_form(ModelForm, submitted)
        changes_stored_model = bool(
            form.model and self._setup.credentials.read_stored(MODEL_VARIABLES)
        )
        if not (form.key or form.url or changes_stored_model):
            raise InvalidFormError(
                submitted,
                {"key": "Paste a key. Only a self-hosted model with a URL needs none."},
            )
        await self._setup.store_model_key(form)
        return await self._redirect_to_next_step()

    async def _redirect_to_next_step(self) -> Response:
        model_check = await self._setup.check_model()
        has_model = model_check and model_check.status != "failed"
        return RedirectResponse(CHECKS_URL if has_model else MODEL_URL, 303)

    async def _log_in(self, _: Request) -> Response:
        await self._setup.start_login()
        return RedirectResponse(MODEL_URL, 303)

    async def _get_login_state(self, _: Request) -> Response:
        return JSONResponse({"waiting": self._setup.is_logging_in})

    async def _run_checks(self, request: Request) -> Response:
        return await self._render_page(request, checks=await self._setup.run_checks())

    async def _start_live_check(self, request: Request) -> Response:
        submitted = await read_form(request)
        form = _parse_form(LiveCheckForm, submitted)
        if form.repository and not form.confirmed:
            message = f"Confirm that Janitor may write to {form.repository}."
            raise InvalidFormError(submitted, {"confirmed": message})
        self._setup.live_check.start(LiveOptions(repository=form.repository))
        return RedirectResponse("/setup#live", 303)

    async def _get_live_check_state(self, _: Request) -> Response:
        return JSONResponse({"waiting": self._setup.live_check.is_running})

    async def _render_page(
        self, request: Request, status: int = 200, **context: object
    ) -> Response:
        environment = self._setup.environment
        origin = get_request_origin(request, environment)
        progress, model_check = await asyncio.gather(
            self._setup.get_progress(), self._setup.check_model()
        )
        default_context = {
            "progress": progress,
            "model_check": model_check,
            "live_check": self._setup.live_check,
            "writes_notice": REPOSITORY_WRITES_NOTICE,
            "given_key": self._setup.overriding_key_variable,
            "given_github": self._setup.credentials.is_set_in_environment("JANITOR_GITHUB_API_URL"),
            "github": get_web_url(environment.github_api_url)
            .partition("://")[2]
            .rpartition("@")[2],
            "public_url": environment.public_url,
            "model_url": environment.model_url,
            "model_name": environment.model,
            "has_app": bool(environment.app_id),
            "polling": not environment.webhook_secret,
            "permissions": load_manifest()["default_permissions"],
            "submitted": {"public_url": origin if origin.startswith("https:") else ""},
            "errors": {},
            "problem": "",
            "checks": None,
        }
        return HTMLResponse(
            self._redact(self._renderer.render("setup.html", **default_context | context)), status
        )


def _parse_form[M: BaseModel](form_class: type[M], submitted: Mapping[str, str]) -> M:
    try:
        return form_class.model_validate(
            {name: value.strip() for name, value in submitted.items() if value.strip()}
        )
    except ValidationError as error:
        errors = {
            str(detail["loc"][0]): detail["msg"].replace("Value error,", "This")
            for detail in error.errors()
        }
        raise InvalidFormError(submitted, errors) from None
