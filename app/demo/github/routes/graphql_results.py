"""The parts that GraphQL results share: errors, actors and connections."""

from collections.abc import Callable, Sequence

from app.demo.github.payloads import Json
from app.demo.github.state.accounts import SimulatedAccount

_MAX_PAGE_SIZE = 100


class QueryError(Exception):
    """An error that GitHub returns in `errors`, with HTTP status 200."""

    def __init__(self, error_type: str, message: str) -> None:
        super().__init__(message)
        self.error_type = error_type


def create_missing_node_error(node_id: str) -> QueryError:
    return QueryError(
        "NOT_FOUND", f"Could not resolve to a node with the global id of '{node_id}'."
    )


def render_actor(account: SimulatedAccount) -> Json | None:
    """Render `account`. Unlike REST, GraphQL omits the `[bot]` suffix of a login."""
    return (
        None
        if account.deleted
        else {"__typename": account.type, "login": account.login.removesuffix("[bot]")}
    )


def render_connection[T](
    items: Sequence[T],
    render: Callable[[T], Json],
    _: object,
    first: int | None = None,
    after: str | None = None,
    last: int | None = None,
) -> Json:
    size = last if first is None else first
    if size is None:
        raise QueryError(
            "MISSING_PAGINATION_BOUNDARIES",
            "You must provide a `first` or `last` value to paginate.",
        )
    if size > _MAX_PAGE_SIZE:
        raise QueryError(
            "EXCESSIVE_PAGINATION",
            f"Requesting {size} records exceeds the limit of {_MAX_PAGE_SIZE}.",
        )
    remaining_indexes = range(int(after.removeprefix("cursor:")) + 1 if after else 0, len(items))
    page_indexes = (
        remaining_indexes[max(len(remaining_indexes) - size, 0) :]
        if first is None
        else remaining_indexes[:size]
    )
    page = [render(items[index]) for index in page_indexes]
    return {
        "nodes": page,
        "edges": page,  # For a connection whose `render` returns edges.
        "totalCount": len(items),
        "pageInfo": {
            "hasNextPage": page_indexes.stop < len(items),
            "hasPreviousPage": page_indexes.start > 0,
            "startCursor": f"cursor:{page_indexes[0]}" if page_indexes else None,
            "endCursor": f"cursor:{page_indexes[-1]}" if page_indexes else None,
        },
    }
