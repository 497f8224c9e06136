"""The simulator's ASGI application.

It validates, handles and records each request, and applies injected faults.
"""

import hashlib
import time
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Any

import msgspec
from starlette import routing
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response

from app.demo.github import lfs, smart_http
from app.demo.github.credentials import require_replicated_token, verify_jwt, verify_token
from app.demo.github.errors import (
    ApiResponseError,
    NotSimulatedError,
    create_forbidden_error,
    create_not_found_error,
)
from app.demo.github.exchange import RecordedExchange
from app.demo.github.faults import FaultInjector
from app.demo.github.routes import REST_ROUTES, graphql
from app.demo.github.routing import REPOSITORY_PATH, ApiCall, ApiRoute
from app.demo.github.state.accounts import has_permission
from app.demo.github.state.server_state import ServerState

# Returns a message for each problem that it finds in an exchange.
ExchangeValidator = Callable[[RecordedExchange], Iterable[str]]
_Responder = Callable[[Request, RecordedExchange], Awaitable[Response]]

_API_VERSION = "2022-11-28"
_JSON_MEDIA_TYPE = "application/json; charset=utf-8"
_METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"]


class SimulatorApi:
    def __init__(
        self, site: ServerState, faults: FaultInjector, observer: ExchangeValidator | None
    ) -> None:
        self.exchanges: list[RecordedExchange] = []
        self._site = site
        self._faults = faults
        self._observer = observer

    def create_application(self, pages: Iterable[routing.Route]) -> Starlette:
        prefix = self._site.api_prefix
        paths = [(prefix + route.path, route) for route in REST_ROUTES]
        paths += [
            (path.replace(REPOSITORY_PATH, "/repositories/{repo_id:int}"), route)
            for path, route in paths
            if REPOSITORY_PATH in path
        ]
        paths += [(prefix.removesuffix("/v3") + route.path, route) for route in graphql.routes]
        routes = [
            self._create_route(
                path, [route.method], route.operation, partial(self._call_handler, route)
            )
            for path, route in paths
        ]
        routes += [
            self._create_route(
                path, [method], operation, partial(smart_http.handle_request, self._site)
            )
            for method, path, operation in smart_http.ROUTES
        ]
        download_object = partial(lfs.download_object, self._site)
        routes.append(
            self._create_route(lfs.DOWNLOAD_PATH, ["GET"], "git:lfs-object", download_object)
        )
        return Starlette(
            routes=[
                *routes,
                *pages,
                self._create_route("/{anything:path}", _METHODS, "unknown", _reject_unknown_route),
            ]
        )

    def _create_route(
        self, path: str, methods: list[str], operation: str, responder: _Responder
    ) -> routing.Route:
        async def endpoint(request: Request) -> Response:
            relative_path = request.scope["path"].removeprefix(self._site.api_prefix)
            exchange = RecordedExchange(
                operation, request.method, relative_path, dict(request.query_params)
            )
            response = await self._respond_with_faults(responder, request, exchange)
            exchange.status = response.status_code
            exchange.finished = time.perf_counter()
            self.exchanges.append(exchange)
            if self._observer:
                self._site.background.problems += self._observer(exchange)
            self._site.background.notify()
            return response

        return routing.Route(path, endpoint, methods=methods)

    async def _respond_with_faults(
        self, responder: _Responder, request: Request, exchange: RecordedExchange
    ) -> Response:
        try:
            await request.body()
            await self._faults.run_before_hooks(exchange)
            response = await responder(request, exchange)
            self._site.background.notify()
            await self._faults.run_after_hooks(exchange)
        except ApiResponseError as error:
            exchange.response = error.body
            if exchange.is_git:
                return PlainTextResponse(error.body["message"], error.status, error.headers)
            return Response(
                msgspec.json.encode(error.body), error.status, error.headers, _JSON_MEDIA_TYPE
            )
        except ClientDisconnect:
            return Response(status_code=400)
        except NotSimulatedError as error:
            problem = f"{request.method} {request.scope['path']} is not simulated: {error}"
            self._site.background.problems.append(problem)
            # No client retries status 418.
            return Response(
                msgspec.json.encode({"message": problem}), 418, media_type=_JSON_MEDIA_TYPE
            )
        except Exception as error:
            self._site.background.record_exception(error)
            raise
        return response

    async def _call_handler(
        self, route: ApiRoute, request: Request, exchange: RecordedExchange
    ) -> Response:
        call = ApiCall(self._site, request, exchange)
        exchange.request = _decode_json(await request.body())
        _validate_headers(request)
        self._authenticate(route, call)
        parameters = dict(request.path_params)
        try:
            if route.path.startswith(REPOSITORY_PATH):
                self._authorize_repository(route, call, parameters)
            exchange.status = route.status
            result = await route.handler(call, **parameters)
        except ApiResponseError as error:
            error.headers = call.headers | error.headers
            raise
        exchange.wrote |= route.path.startswith(REPOSITORY_PATH) and route.method != "GET"
        if call.unread_query:
            raise NotSimulatedError(f"the query parameters {sorted(call.unread_query)}")
        exchange.response = result
        response = _build_response(call, result)
        if response.status_code == 304 and exchange.token:
            response.headers.update(self._faults.refund_quota(exchange.token.installation))
        return response

    def _authenticate(self, route: ApiRoute, call: ApiCall) -> None:
        authorization = call.request.headers.get("Authorization", "")
        scheme, _, secret = authorization.partition(" ")
        if route.credential == "jwt":
            verify_jwt(self._site.app, authorization)
        elif scheme.lower() in ("token", "bearer"):
            call.exchange.token = verify_token(self._site, secret)
            require_replicated_token(self._site, call.token, is_git=False)
            call.headers |= self._faults.consume_quota(call.exchange, call.token.installation)
            if route.accepted_permissions:  # GitHub sends it on successes and on other errors too.
                accepted_permissions = "; ".join(route.accepted_permissions)
                call.headers["X-Accepted-GitHub-Permissions"] = accepted_permissions
            if route.creates_content:
                self._faults.consume_write_allowance(
                    call.token.installation, self._site.behaviors.write_limits
                )
        elif (
            authorization
            or route.credential == "token"
            or (self._site.enterprise and route.credential != "none")
        ):
            raise ApiResponseError(401, "Requires authentication")

    def _authorize_repository(
        self, route: ApiRoute, call: ApiCall, parameters: dict[str, Any]
    ) -> None:
        """Set `call.repo` from the path `parameters`, which it consumes, and check access to it."""
        if "repo_id" in parameters:
            name = None
            repo = self._site.repositories.get(parameters.pop("repo_id"))
        else:
            name = f"{parameters.pop('owner')}/{parameters.pop('repo')}"
            repo = self._site.repositories_by_name.get(name.lower())
        if repo is None or repo.deleted:
            raise create_not_found_error()
        token = call.exchange.token
        if token and repo.private and not repo.is_accessible_with(token):
            raise create_not_found_error()
        call.repo = repo

        is_read = route.method == "GET"
        if name:
            subpath = call.exchange.path.removeprefix(f"/repos/{name}")
            call.canonical_path = f"/repositories/{repo.id}{subpath}"
            if name.lower() != repo.full_name.lower():
                headers = {"Location": call.build_url()}
                if is_read:
                    raise ApiResponseError(301, "Moved Permanently", headers=headers)
                raise ApiResponseError(307, "Temporary Redirect", headers=headers)
        if token:
            if repo.is_accessible_with(token):
                is_granted = any(
                    has_permission(token.permissions, permission)
                    for permission in route.accepted_permissions
                )
            else:
                is_granted = is_read  # Any token can read a public repository.
            if not is_granted:
                raise create_forbidden_error(*route.accepted_permissions)
        if repo.archived and not is_read:
            raise ApiResponseError(403, "Repository was archived so is read-only.")


async def _reject_unknown_route(request: Request, exchange: RecordedExchange) -> Response:
    raise NotSimulatedError("there is no such route")


def _decode_json(body: bytes) -> Any:
    try:
        return msgspec.json.decode(body) if body else None
    except msgspec.DecodeError, UnicodeDecodeError:
        raise ApiResponseError(400, "Problems parsing JSON") from None


def _validate_headers(request: Request) -> None:
    if not request.headers.get("User-Agent"):
        raise ApiResponseError(
            403,
            (
                "Request forbidden by administrative rules. "
                "Please make sure your request has a User-Agent header."
            ),
        )
    if (version := request.headers.get("X-GitHub-Api-Version", _API_VERSION)) != _API_VERSION:
        raise ApiResponseError(
            400, f'The version you specified, "{version}", is not a supported version.'
        )
    if request.headers.get("Accept", "").endswith(("diff", "patch", "object", "object+json")):
        raise NotSimulatedError(f"the media type {request.headers['Accept']}")


def _build_response(call: ApiCall, result: Any) -> Response:
    status = call.exchange.status
    headers = call.headers | {"X-GitHub-Api-Version-Selected": _API_VERSION}
    if result is None:
        return Response(None, status, headers)
    is_raw = isinstance(result, bytes)
    body = result if is_raw else msgspec.json.encode(result)
    if call.request.method == "GET":
        salt = call.exchange.token.etag_salt if call.exchange.token else b""
        headers["ETag"] = f'W/"{hashlib.sha256(salt + body).hexdigest()}"'
        if call.request.headers.get("If-None-Match") == headers["ETag"]:
            return Response(None, 304, headers)
    return Response(
        body, status, headers, "application/vnd.github.raw" if is_raw else _JSON_MEDIA_TYPE
    )
