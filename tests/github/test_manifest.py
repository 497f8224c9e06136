"""`app.yml` requests exactly the events and permissions that the code uses.

The events come from the handlers. The permissions come from the API paths in the source, and from
what the simulator's routes require for those paths.
"""

import ast
import re
from pathlib import Path

import app
from app.demo.github.activity.events import EVENT_PERMISSIONS
from app.demo.github.routes import REST_ROUTES
from app.demo.github.routing import REPOSITORY_PATH
from app.demo.github.state.accounts import has_permission
from app.github.manifest import load_manifest
from handlers import WebhookRouter

UNCONDITIONAL_EVENTS = {"installation", "installation_repositories"}
WRITE_METHODS = {"post", "patch", "put", "delete"}
PATH_PLACEHOLDER = "{}"


def iter_api_calls(node, method="GET"):
    """Yield the HTTP method and text of each string under `node` that looks like an API path."""
    if isinstance(node, ast.Call) and getattr(node.func, "attr", "") in WRITE_METHODS:
        method = node.func.attr.upper()
    if isinstance(node, ast.JoinedStr | ast.Constant):
        parts = getattr(node, "values", [node])
        text = "".join(
            str(part.value) if isinstance(part, ast.Constant) else PATH_PLACEHOLDER
            for part in parts
        )
        if re.match(r"/[a-z][\w/{}.:-]*($|\{?\?)", text):
            yield method, re.split(r"\{?\?", text)[0]
    else:
        for child in ast.iter_child_nodes(node):
            yield from iter_api_calls(child, method)


def matches_route(path, route):
    pattern = re.sub(
        r"\{\w+(:\w+)?\}", lambda name: ".+" if name[1] == ":path" else "[^/]+", route.path
    )
    return re.fullmatch(pattern.replace("/repos/[^/]+/[^/]+", ""), path)


def collect_requirements():
    """Map each API call and event to a list of permissions, any one of which suffices."""
    requirements = {
        f"the event {event}": [f"{EVENT_PERMISSIONS[event]}=read"]
        for event in WebhookRouter.events - UNCONDITIONAL_EVENTS
    }
    for file in (
        file
        for layer in ("github", "jobs")
        for file in Path(app.__file__).with_name(layer).rglob("*.py")
    ):
        for method, path in iter_api_calls(ast.parse(file.read_bytes())):
            for route in REST_ROUTES:
                if (
                    route.method == method
                    and route.accepted_permissions
                    and route.path.startswith(REPOSITORY_PATH)
                    and matches_route(path, route)
                ):
                    # The first matching route serves the call.
                    requirements.setdefault(f"{method} {path}", route.accepted_permissions)
    return requirements


def list_unmet_requirements(requirements, permissions):
    return [
        use
        for use, needs in requirements.items()
        if not any(has_permission(permissions, need) for need in needs)
    ]


def test_manifest_events_equal_handled_events():
    assert set(load_manifest()["default_events"]) == WebhookRouter.events - UNCONDITIONAL_EVENTS


def test_manifest_permissions_cover_every_api_call():
    assert (
        list_unmet_requirements(collect_requirements(), load_manifest()["default_permissions"])
        == []
    )


def test_manifest_permissions_are_minimal():
    requirements = collect_requirements()
    granted = load_manifest()["default_permissions"]
    lower_levels = {"write": "read", "read": None}

    assert [
        name
        for name, level in granted.items()
        if not list_unmet_requirements(requirements, granted | {name: lower_levels[level]})
    ] == []
