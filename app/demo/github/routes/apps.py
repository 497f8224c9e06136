"""The App itself: its installations, their tokens, and the delivery log."""

from http import HTTPStatus
from secrets import token_hex
from typing import Annotated, Literal

import msgspec

from app.demo.github.credentials import get_app_key, issue_token, to_pem
from app.demo.github.errors import ApiResponseError, require_found
from app.demo.github.payloads import Json, accounts, format_timestamp
from app.demo.github.routing import REPOSITORY_PATH, ApiCall, RouteTable, StrictRequestBody
from app.demo.github.state.accounts import (
    SimulatedInstallation,
    SimulatedToken,
    get_current_time,
    has_permission,
)
from app.demo.github.webhooks import WebhookAttempt

routes = RouteTable()


class TokenRequestBody(StrictRequestBody):
    repositories: Annotated[list[str], msgspec.Meta(max_length=500)] = msgspec.field(
        default_factory=list
    )
    repository_ids: Annotated[list[int], msgspec.Meta(max_length=500)] = msgspec.field(
        default_factory=list
    )
    permissions: dict[str, Literal["read", "write", "admin"]] = msgspec.field(default_factory=dict)


@routes.register("GET /app", "apps/get-authenticated", credential="jwt")
async def get_app(call: ApiCall) -> Json:
    return accounts.render_app(call.site, call.site.app) | {
        "installations_count": len(call.site.installations)
    }


@routes.register(
    "POST /app-manifests/{code}/conversions",
    "apps/create-from-manifest",
    status=201,
    credential="none",
)
async def convert_manifest(call: ApiCall, code: str) -> Json:
    expires_at = call.site.manifest_codes.pop(code, None)
    app = require_found(call.site.app if expires_at and expires_at > get_current_time() else None)
    keys = {
        "pem": to_pem(get_app_key()),
        "webhook_secret": call.site.webhooks.secret,
        "client_secret": token_hex(20),
    }
    return accounts.render_app(call.site, app) | keys


@routes.register("GET /users/{login}", "users/get-by-username", credential="optional")
async def get_user(call: ApiCall, login: str) -> Json:
    account = call.site.accounts.get(login.lower())
    return accounts.render_profile(
        call.site, require_found(None if account and account.deleted else account)
    )


@routes.register("GET /app/installations", "apps/list-installations", credential="jwt")
async def list_installations(call: ApiCall) -> list[Json]:
    return [
        accounts.render_installation(call.site, installation)
        for installation in call.paginate(list(call.site.installations.values()))
    ]


@routes.register("GET /app/installations/{number:int}", "apps/get-installation", credential="jwt")
async def get_installation(call: ApiCall, number: int) -> Json:
    return accounts.render_installation(call.site, _require_installation(call, number))


@routes.register(
    f"GET {REPOSITORY_PATH}/installation", "apps/get-repo-installation", credential="jwt"
)
async def get_repository_installation(call: ApiCall) -> Json:
    return accounts.render_installation(call.site, require_found(call.repo.installation))


@routes.register(
    "POST /app/installations/{number:int}/access_tokens",
    "apps/create-installation-access-token",
    status=201,
    credential="jwt",
)
async def create_token(call: ApiCall, number: int) -> Json:
    installation = _require_installation(call, number)
    body = call.parse_body(TokenRequestBody)
    if installation.suspended_at:
        raise ApiResponseError(403, "This installation has been suspended")
    if not all(
        has_permission(installation.permissions, f"{name}={level}")
        for name, level in body.permissions.items()
    ):
        raise ApiResponseError(
            422, "The permissions requested are not granted to this installation."
        )
    installed_repositories = [
        repo for repo in call.site.repositories.values() if repo.installation is installation
    ]
    by_key = {key: repo for repo in installed_repositories for key in (repo.id, repo.name.lower())}
    keys: list[int | str] = [*body.repository_ids, *map(str.lower, body.repositories)]
    if any(key not in by_key for key in keys):
        raise ApiResponseError(
            422,
            (
                "There is at least one repository that does not exist or is not accessible to the "
                "parent installation."
            ),
        )
    permissions = {**(body.permissions or installation.permissions), "metadata": "read"}
    repository_ids = frozenset(by_key[key].id for key in keys)
    token = SimulatedToken(
        installation,
        permissions,
        repository_ids or None,
        get_current_time() + call.site.token_lifetime,
        call.site.behaviors.token_lag_requests,
    )
    return {
        "token": issue_token(call.site, token),
        "expires_at": format_timestamp(token.expires_at),
        "permissions": permissions,
        "repository_selection": "selected",
        **(
            {"repositories": [accounts.render_repository(by_key[key]) for key in repository_ids]}
            if repository_ids
            else {}
        ),
    }


@routes.register("GET /installation/repositories", "apps/list-repos-accessible-to-installation")
async def list_repositories(call: ApiCall) -> Json:
    repositories = [
        repo for repo in call.site.repositories.values() if repo.is_accessible_with(call.token)
    ]
    payloads = [accounts.render_repository(repo) for repo in call.paginate(repositories)]
    return {
        "total_count": len(repositories),
        "repository_selection": "selected",
        "repositories": payloads,
    }


@routes.register("GET /app/hook/deliveries", "apps/list-webhook-deliveries", credential="jwt")
async def list_deliveries(call: ApiCall) -> list[Json]:
    # As on GitHub, an attempt without a response matches neither `success` nor `failure`.
    codes = {"": range(600), "success": range(200, 400), "failure": range(400, 600)}
    status_codes = codes[call.consume_query_parameter("status", "", "success", "failure")]
    newest_first = [
        delivery
        for delivery in reversed(call.site.webhooks.log)
        if delivery.status_code in status_codes
    ]
    return [
        _render_delivery_summary(delivery)
        for delivery in call.paginate_by_cursor(newest_first, lambda delivery: delivery.id)
    ]


@routes.register(
    "GET /app/hook/deliveries/{number:int}", "apps/get-webhook-delivery", credential="jwt"
)
async def get_delivery(call: ApiCall, number: int) -> Json:
    delivery = _require_delivery(call, number)
    return {
        **_render_delivery_summary(delivery),
        "url": call.site.webhooks.url,
        "request": {"headers": delivery.headers, "payload": delivery.payload},
        "response": {"headers": {}, "payload": None},
    }


@routes.register(
    "POST /app/hook/deliveries/{number:int}/attempts",
    "apps/redeliver-webhook-delivery",
    status=202,
    credential="jwt",
)
async def redeliver_webhook(call: ApiCall, number: int) -> Json:
    call.site.background.start(call.site.webhooks.redeliver(_require_delivery(call, number)))
    return {}


def _require_installation(call: ApiCall, number: int) -> SimulatedInstallation:
    return require_found(
        next(
            (
                installation
                for installation in call.site.installations.values()
                if installation.id == number
            ),
            None,
        )
    )


def _require_delivery(call: ApiCall, number: int) -> WebhookAttempt:
    return require_found(
        next((delivery for delivery in call.site.webhooks.log if delivery.id == number), None)
    )


def _render_delivery_summary(delivery: WebhookAttempt) -> Json:
    code = delivery.status_code
    failure = f"Invalid HTTP Response: {code}" if code else "failed to connect to host"
    return {
        "id": delivery.id,
        "guid": delivery.guid,
        "delivered_at": format_timestamp(delivery.delivered_at),
        "redelivery": delivery.redelivery,
        "duration": round(delivery.finished - delivery.started, 2),
        "status": "OK" if HTTPStatus.OK <= code < HTTPStatus.MULTIPLE_CHOICES else failure,
        "status_code": code,
        "event": delivery.event,
        "action": delivery.action,
        "installation_id": delivery.payload["installation"]["id"],
        "repository_id": delivery.payload.get("repository", {}).get("id"),
        "throttled_at": None,
    }
