"""Serves views: reads each on the database reader's thread, redacts it, and renders it."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from pydantic import BaseModel
from sqlmodel import Session
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from app.core.bot import BotRegistry
from app.domain.records.repository_state import RepositoryState
from app.store.commit_signals import CommitWatcher
from app.store.queries.dashboard.records import list_record_json
from app.store.reader import DatabaseReader
from app.web.layout import NavigationLink, PageLayout
from app.web.rendering import TemplateRenderer
from app.web.views.forms import accepts_html
from app.web.views.view import BadRequestError, PageNotFoundError, View, ViewContext

RENDER_CACHE_SECONDS = 1  # Other tabs reuse a rendering this long, unless there was a commit.
NO_STORE_HEADERS = {"Cache-Control": "no-store"}


class RenderedPage(NamedTuple):
    html: str
    status: int


class ViewDispatcher:
    def __init__(
        self,
        registry: BotRegistry,
        reader: DatabaseReader,
        commits: CommitWatcher,
        links: Sequence[NavigationLink],
        redact: Callable[[str], str],
    ) -> None:
        self._registry = registry
        self._reader = reader
        self._commits = commits
        self._links = links
        self._redact = redact
        self._renderer = TemplateRenderer()
        self._states_by_json: dict[str, RepositoryState] = {}  # The JSON rarely changes.
        self._cached_renders: dict[str, asyncio.Task[RenderedPage]] = {}  # By URL.
        self._cache_generation = (0, 0)  # The database version and the time bucket.
        self._unstarted_renders: dict[str, asyncio.Task[RenderedPage]] = {}  # By URL.

    def create_routes(self, view: View) -> list[Route]:
        return [
            Route(view.path, partial(self._serve_html, view)),
            Route(view.api_path or f"/api{view.path}", partial(self._serve_json, view)),
        ]

    async def render_page(
        self, view: View, request: Request, status: int = 200, **variables: object
    ) -> Response:
        """Render `view` uncached with extra template `variables`, such as a form's errors."""
        page = await self._reader.run(partial(self._render_view, view, request, variables))
        return HTMLResponse(page.html, max(status, page.status), NO_STORE_HEADERS)

    async def run_with_context[T](
        self, parameters: Mapping[str, str], read: Callable[[ViewContext], T]
    ) -> T:
        """Call `read` on the reader's thread. Raise BadRequestError for invalid `parameters`."""
        return await self._reader.run(lambda db: read(self._create_context(db, parameters)))

    async def read_model(self, view: View, request: Request) -> BaseModel:
        """Return the redacted model of `view`. Raise BadRequestError for invalid parameters."""
        return await self.run_with_context(
            _get_parameters(request), partial(self._read_redacted_model, view)
        )

    async def render_error(
        self, request: Request, error: BadRequestError, typed_text: str = ""
    ) -> Response:
        """Show `error`. A page also shows the form's `typed_text`, so that it can be copied."""
        if not accepts_html(request):
            return self._create_json_error(error)
        html = await self._reader.run(
            lambda db: self._render_error_page(db, request, error, typed_text)
        )
        return HTMLResponse(html, error.status, NO_STORE_HEADERS)

    async def _serve_html(self, view: View, request: Request) -> Response:
        """Serve a page. Concurrent requests for the same URL share one rendering."""
        generation = (self._commits.version, int(time.monotonic() / RENDER_CACHE_SECONDS))
        if generation != self._cache_generation:
            self._cached_renders = {}
            self._cache_generation = generation
        url = f"{request.url.path}?{request.url.query}"

        def render_page(db: Session) -> RenderedPage:
            del self._unstarted_renders[url]  # This must precede the first database read.
            return self._render_view(view, request, {}, db)

        if url not in self._cached_renders:
            # A rendering that has not started yet will see every commit made so far.
            render_task = self._unstarted_renders.get(url)
            if render_task is None:
                render_task = asyncio.create_task(self._reader.run(render_page))
                self._unstarted_renders[url] = render_task
            self._cached_renders[url] = render_task
        page = await asyncio.shield(self._cached_renders[url])
        return HTMLResponse(page.html, page.status, NO_STORE_HEADERS)

    async def _serve_json(self, view: View, request: Request) -> Response:
        def read_json(context: ViewContext) -> str:
            return self._read_redacted_model(view, context).model_dump_json()

        try:
            body = await self.run_with_context(_get_parameters(request), read_json)
        except BadRequestError as error:
            return self._create_json_error(error)
        return Response(body, media_type="application/json", headers=NO_STORE_HEADERS)

    def _create_json_error(self, error: BadRequestError) -> Response:
        return JSONResponse({"error": self._redact(str(error))}, error.status)

    def _render_view(
        self, view: View, request: Request, variables: Mapping[str, object], db: Session
    ) -> RenderedPage:
        # Take the version before the first read, so that the page is at least that recent.
        version = self._commits.version
        try:
            context = self._create_context(db, _get_parameters(request))
            model = self._read_redacted_model(view, context)
        except BadRequestError as error:
            return RenderedPage(self._render_error_page(db, request, error), error.status)
        layout = PageLayout.from_context(context, self._links, request.url.path, version)
        html = self._renderer.render(view.template, view=model, layout=layout, **variables)
        return RenderedPage(html, 200)

    def _render_error_page(
        self, db: Session, request: Request, error: BadRequestError, typed_text: str = ""
    ) -> str:
        context = self._create_context(db, {})
        layout = PageLayout.from_context(
            context, self._links, request.url.path, self._commits.version
        )
        return self._renderer.render(
            "error.html",
            message=self._redact(str(error)),
            typed_text=self._redact(typed_text),
            layout=layout,
        )

    def _create_context(self, db: Session, parameters: Mapping[str, str]) -> ViewContext:
        self._states_by_json = {
            text: self._states_by_json.get(text) or RepositoryState.model_validate_json(text)
            for text in list_record_json(db, RepositoryState.KIND)
        }
        # A deleted repository's name may be reused. The reachable one is last, so it wins.
        states = sorted(self._states_by_json.values(), key=lambda state: state.reachable)
        states_by_name = {state.repository.full_name.lower(): state for state in states}
        selected_name = _get_repository_parameter(parameters).strip().lower()
        if selected_name and selected_name not in states_by_name:
            raise PageNotFoundError(
                f"Janitor knows no repository `{selected_name}`.", "Choose one from the list."
            )
        sorted_states = [states_by_name[name] for name in sorted(states_by_name)]
        states_by_id = {state.repository.id: state for state in sorted_states}
        return ViewContext(
            db,
            self._registry,
            states_by_id,
            states_by_name.get(selected_name),
            parameters,
            all_repositories={state.repository.id: state for state in states},
        )

    def _read_redacted_model(self, view: View, context: ViewContext) -> BaseModel:
        model = view.read(context)
        # Scanning the JSON once is much faster than scanning each string, and rarely matches.
        model_json = model.model_dump_json()
        if self._redact(model_json) == model_json:
            return model
        redacted_model: BaseModel = _redact_recursively(model, self._redact)
        return redacted_model


def _get_parameters(request: Request) -> dict[str, str]:
    parameters = {**request.query_params, **request.path_params}
    return {name: value for name, value in parameters.items() if value}


def _get_repository_parameter(parameters: Mapping[str, str]) -> str:
    if "owner" in parameters and "name" in parameters:
        return f"{parameters['owner']}/{parameters['name']}"
    return parameters.get("repo", "")


def _redact_recursively(value: Any, redact: Callable[[str], str]) -> Any:
    if isinstance(value, BaseModel):
        return value.model_copy(update=_redact_recursively(dict(value), redact))
    if isinstance(value, Mapping):
        return {key: _redact_recursively(item, redact) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_redact_recursively(item, redact) for item in value)
    return redact(value) if type(value) is str else value
