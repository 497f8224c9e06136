"""The web pages for creating an App from a manifest and installing it."""

import re
import secrets
from collections.abc import Awaitable, Callable
from html import escape
from urllib.parse import parse_qs, urlencode, urlsplit

import msgspec
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from app.demo.github.activity.events import EVENT_PERMISSIONS
from app.demo.github.state.accounts import get_current_time, has_permission
from app.demo.github.state.repository import SimulatedRepository
from app.demo.github.state.server_state import MANIFEST_CODE_LIFETIME, ServerState

SIGNED_IN_LOGIN = "operator"  # The simulator has no login page.
_MAX_NAME_CHARACTERS = 34


class ManifestHook(msgspec.Struct, forbid_unknown_fields=True):
    url: str
    active: bool = True


class SubmittedManifest(msgspec.Struct, forbid_unknown_fields=True):
    url: str
    redirect_url: str
    name: str = ""
    description: str = ""
    hook_attributes: ManifestHook | None = None
    setup_url: str = ""
    public: bool = False
    default_events: tuple[str, ...] = ()
    default_permissions: dict[str, str] = msgspec.field(default_factory=dict)

    def find_error(self) -> str | None:
        """Return GitHub's validation message, if any. 127.0.0.1 counts as a public address."""
        if self.default_events and not self.hook_attributes:
            return "Hook url cannot be blank"
        if self.hook_attributes and urlsplit(self.hook_attributes.url).hostname == "localhost":
            return (
                "Hook url is not supported because it isn't reachable over the public Internet "
                "(localhost)"
            )
        if len(self.name) > _MAX_NAME_CHARACTERS:
            return f"Name cannot be longer than {_MAX_NAME_CHARACTERS} characters"
        unsupported_events = [
            event
            for event in self.default_events
            if not has_permission(self.default_permissions, f"{EVENT_PERMISSIONS[event]}=read")
        ]
        return (
            f"Default events are not supported by permissions: {', '.join(unsupported_events)}"
            if unsupported_events
            else None
        )


class ManifestPages:
    def __init__(
        self, site: ServerState, install: Callable[[SimulatedRepository], Awaitable[None]]
    ) -> None:
        self._site = site
        self._install = install
        # By draft ID: the manifest, the organisation and the `state` parameter.
        self._drafts: dict[str, tuple[SubmittedManifest, str | None, str]] = {}
        self._setup_url = ""

    def build_routes(self) -> list[Route]:
        install_path = f"/{self._site.apps_path}/{{slug}}/installations/new"
        return [
            Route("/settings/apps/new", self._show_manifest, methods=["POST"]),
            Route(
                "/organizations/{organisation}/settings/apps/new",
                self._show_manifest,
                methods=["POST"],
            ),
            Route("/settings/apps/drafts/{draft}", self._create_app, methods=["POST"]),
            Route(install_path, self._show_repositories),
            Route(install_path, self._install_app, methods=["POST"]),
        ]

    async def _show_manifest(self, request: Request) -> Response:
        if request.headers.get("Origin") == "null" and not self._site.behaviors.accepts_null_origin:
            return _render_page("Your browser did something unexpected", "", 422)
        try:
            manifest = msgspec.json.decode(
                (await _parse_form(request)).get("manifest", [""])[0], type=SubmittedManifest
            )
            error_message = manifest.find_error()
        except msgspec.DecodeError as error:
            error_message = str(error)
        if error_message:
            return _render_page(
                "Invalid GitHub App configuration", f"<p>{escape(error_message)}</p>", 422
            )
        draft = secrets.token_hex(8)
        organisation = request.path_params.get("organisation")
        self._drafts[draft] = (manifest, organisation, request.query_params.get("state", ""))
        button = f"<button>Create GitHub App for {escape(organisation or SIGNED_IN_LOGIN)}</button>"
        return _render_page(
            manifest.name,
            f'<form method="post" action="/settings/apps/drafts/{draft}">{button}</form>',
        )

    async def _create_app(self, request: Request) -> Response:
        site = self._site
        (manifest, organisation, state) = self._drafts.pop(request.path_params["draft"])
        owner = (
            site.get_or_create_account(organisation, "Organization")
            if organisation
            else site.get_or_create_account(SIGNED_IN_LOGIN)
        )
        slug = re.sub(r"[^a-z0-9]+", "-", manifest.name.lower())
        site.app = site.get_or_create_app(
            slug, owner.login, manifest.default_permissions, manifest.default_events
        )
        site.app.public = manifest.public
        hook = manifest.hook_attributes
        site.webhooks.app_id = site.app.id
        site.webhooks.url = hook.url if hook and hook.active else None
        self._setup_url = manifest.setup_url
        code = secrets.token_hex(20)
        site.manifest_codes[code] = get_current_time() + MANIFEST_CODE_LIFETIME
        return RedirectResponse(
            f"{manifest.redirect_url}?{urlencode({'code': code, 'state': state})}", 302
        )

    async def _show_repositories(self, request: Request) -> Response:
        if request.path_params["slug"] != self._site.app.slug:
            return _render_page("Not Found", "", 404)
        checkboxes = "".join(
            f'<p><label><input type="checkbox" name="id" value="{repo.id}" checked> '
            f"{escape(repo.full_name)}</label>"
            for repo in self._list_installable_repositories()
        )
        return _render_page(
            f"Install {self._site.app.slug}",
            f'<form method="post">{checkboxes}<p><button>Install</button></form>',
        )

    async def _install_app(self, request: Request) -> Response:
        selected_ids = (await _parse_form(request)).get("id", [])
        for repo in self._list_installable_repositories():
            if str(repo.id) in selected_ids:
                await self._install(repo)
        installation = self._site.installations.get(self._site.app.owner)
        if not installation or not self._setup_url:
            return _render_page("Installed" if installation else "Choose a repository", "")
        return RedirectResponse(
            f"{self._setup_url}?installation_id={installation.id}&setup_action=install", 302
        )

    def _list_installable_repositories(self) -> list[SimulatedRepository]:
        app = self._site.app
        return [
            repo
            for repo in self._site.repositories.values()
            if app.public or repo.owner is app.owner
        ]


async def _parse_form(request: Request) -> dict[str, list[str]]:
    return parse_qs((await request.body()).decode())


def _render_page(title: str, body: str, status: int = 200) -> Response:
    head = (
        '<!doctype html><html lang="en"><title>Simulated GitHub</title><link rel="icon" '
        'href="data:,">'
    )
    return HTMLResponse(f"{head}<h1>{escape(title)}</h1>{body}", status)
