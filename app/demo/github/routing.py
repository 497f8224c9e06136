"""Route declarations, and the request context that handlers receive."""

import math
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal
from urllib.parse import quote, urlencode

import msgspec
from starlette.requests import Request

from app.demo.github.errors import ApiResponseError, NotSimulatedError, require_found
from app.demo.github.exchange import RecordedExchange
from app.demo.github.state.accounts import SimulatedToken, format_node_id
from app.demo.github.state.records import SimulatedPost
from app.demo.github.state.repository import SimulatedRepository
from app.demo.github.state.server_state import ServerState

CredentialType = Literal["jwt", "token", "optional", "none"]
RouteHandler = Callable[..., Awaitable[Any]]

REPOSITORY_PATH = "/repos/{owner}/{repo}"
_DEFAULT_PAGE_SIZE = 30
_MAX_PAGE_SIZE = 100


class StrictRequestBody(msgspec.Struct, forbid_unknown_fields=True):
    """A JSON request body. An undeclared key raises `NotSimulatedError`."""


@dataclass(frozen=True)
class ApiRoute:
    method: str
    path: str
    operation: str
    handler: RouteHandler
    status: int
    credential: CredentialType
    accepted_permissions: tuple[str, ...]  # Any one of them is sufficient.

    @property
    def creates_content(self) -> bool:
        """Whether the limits on content creation apply. GitHub publishes no list of endpoints."""
        is_repository_post = self.method == "POST" and self.path.startswith(REPOSITORY_PATH)
        return is_repository_post and not self.operation.startswith("reactions/")


class RouteTable(list[ApiRoute]):
    """The routes of one module.

    A handler takes an `ApiCall` and the path parameters, and returns JSON, bytes or None.
    """

    def __init__(self, prefix: str = "") -> None:
        super().__init__()
        self._prefix = prefix

    def register(
        self,
        request: str,
        operation: str,
        *accepted_permissions: str,
        status: int = 200,
        credential: CredentialType = "token",
    ) -> Callable[[RouteHandler], RouteHandler]:
        method, _, path = request.partition(" ")

        def add_route(handler: RouteHandler) -> RouteHandler:
            self.append(
                ApiRoute(
                    method,
                    self._prefix + path,
                    operation,
                    handler,
                    status,
                    credential,
                    accepted_permissions,
                )
            )
            return handler

        return add_route


class ApiCall:
    """The context of an authenticated and authorized API request."""

    repo: SimulatedRepository  # Set only for routes under `REPOSITORY_PATH`.

    def __init__(self, site: ServerState, request: Request, exchange: RecordedExchange) -> None:
        self.site = site
        self.request = request
        self.exchange = exchange
        self.actor = site.app.bot
        self.headers: dict[str, str] = {}
        self.unread_query = dict(exchange.query)
        self.canonical_path = exchange.path  # Links identify a repository by its ID.

    @property
    def token(self) -> SimulatedToken:
        if self.exchange.token is None:
            raise ApiResponseError(401, "Requires authentication")
        return self.exchange.token

    def parse_body[T](self, body_type: type[T]) -> T:
        try:
            return msgspec.convert(self.exchange.request or {}, body_type)
        except msgspec.ValidationError as error:
            if "unknown field" in str(error):
                raise NotSimulatedError(str(error)) from None
            raise ApiResponseError(422, f"Invalid request.\n\n{error}") from None

    def consume_query_parameter(self, name: str, default: str = "", *alternatives: str) -> str:
        """Consume the query parameter `name`.

        If `alternatives` are given, any value other than those and `default` is not simulated.
        """
        value = self.unread_query.pop(name, default)
        if alternatives and value not in (default, *alternatives):
            raise NotSimulatedError(f"{name}={value}")
        return value

    def get_post[P: SimulatedPost](self, post_class: type[P], number: int) -> P:
        post = self.site.posts.get(format_node_id(post_class.PREFIX, number))
        return require_found(
            post if isinstance(post, post_class) and post.repository is self.repo else None
        )

    def filter_since[P: SimulatedPost](self, posts: Sequence[P]) -> list[P]:
        since = _parse_time(self.consume_query_parameter("since", "1970-01-01T00:00:00Z"))
        return [post for post in posts if post.updated_at >= since]

    def filter_and_sort[P: SimulatedPost](self, posts: Sequence[P], direction: str) -> list[P]:
        """Apply the query parameters `since`, `sort` and `direction` to `posts`."""
        field = self.consume_query_parameter("sort", "created", "updated") + "_at"
        newest_first = self.consume_query_parameter("direction", direction, "asc", "desc") == "desc"
        return sorted(
            self.filter_since(posts),
            key=lambda post: (getattr(post, field), post.id),
            reverse=newest_first,
        )

    def paginate[T](
        self, items: Sequence[T], default_size: int = _DEFAULT_PAGE_SIZE
    ) -> Sequence[T]:
        """Return the requested page of `items`, and set the `Link` header."""
        page_size = self._read_page_size(default_size)
        page_number = max(int(self.consume_query_parameter("page", "1")), 1)
        last_page = math.ceil(len(items) / page_size)
        links: dict[str, int] = {}
        if page_number > 1:
            links |= {"prev": page_number - 1, "first": 1}
        if page_number < last_page:
            links |= {"next": page_number + 1, "last": last_page}
        self._set_link_header({relation: {"page": str(page)} for relation, page in links.items()})
        return items[(page_number - 1) * page_size : page_number * page_size]

    def paginate_by_cursor[T](self, items: Sequence[T], key: Callable[[T], int]) -> Sequence[T]:
        """Return the requested page of `items`, which must be in descending order of `key`."""
        size = self._read_page_size()
        if cursor := self.consume_query_parameter("cursor"):
            items = [item for item in items if key(item) < int(urlsafe_b64decode(cursor))]
        if len(items) > size:
            self._set_link_header(
                {"next": {"cursor": urlsafe_b64encode(b"%d" % key(items[size - 1])).decode()}}
            )
        return items[:size]

    def build_url(self, **query: str) -> str:
        parameters = urlencode(self.exchange.query | query)
        return (
            self.site.api_url
            + quote(self.canonical_path)
            + (f"?{parameters}" if parameters else "")
        )

    def _read_page_size(self, default_size: int = _DEFAULT_PAGE_SIZE) -> int:
        return (
            min(int(self.consume_query_parameter("per_page", "0")), _MAX_PAGE_SIZE) or default_size
        )

    def _set_link_header(self, links: dict[str, dict[str, str]]) -> None:
        if links:
            self.headers["Link"] = ", ".join(
                f'<{self.build_url(**query)}>; rel="{name}"' for name, query in links.items()
            )


def _parse_time(text: str) -> datetime:
    try:
        timestamp: datetime = msgspec.convert(text, Annotated[datetime, msgspec.Meta(tz=True)])
    except msgspec.ValidationError:
        raise ApiResponseError(
            422, "The since parameter needs to be in ISO 8601 format: YYYY-MM-DDTHH:MM:SSZ"
        ) from None
    return timestamp
