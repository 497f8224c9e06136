"""Reads review threads. Only GraphQL reports whether they are resolved."""

from typing import Any

from app.core.model import Model
from app.core.requests import Actor
from app.github.errors import GitHubRefusedError
from app.github.reads.repository import RepositoryApi

REVIEW_THREADS_QUERY = """
query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      reviewThreads(first: 100, after: $after) {
        pageInfo { hasNextPage endCursor }
        nodes {
          id isResolved path line
          resolvedBy { login }
          opening: comments(first: 1) { nodes { ...comment } }
          latest: comments(last: 50) { nodes { ...comment } }
        }
      }
    }
  }
}
fragment comment on PullRequestReviewComment { fullDatabaseId body url author { __typename login } }
"""


class ThreadComment(Model):
    id: int  # The REST API's ID.
    author: Actor  # A bot's login ends in `[bot]`, as in the REST API.
    body: str
    url: str


class ReviewThread(Model):
    node_id: str
    path: str
    line: int | None  # The line in the head commit, or None if that line has changed.
    resolved: bool
    resolved_by: str | None
    comments: tuple[ThreadComment, ...]  # The first comment and the latest 50.

    @property
    def id(self) -> int:
        """The ID of the first comment, to which replies are addressed."""
        return self.comments[0].id

    @property
    def author(self) -> Actor:
        return self.comments[0].author


async def list_review_threads(github: RepositoryApi, number: int) -> list[ReviewThread]:
    threads: list[ReviewThread] = []
    repository = github.repository
    cursor = None
    while True:
        response = await github.read_client.query_partial(
            REVIEW_THREADS_QUERY,
            owner=repository.owner,
            name=repository.name,
            number=number,
            after=cursor,
        )
        page = _require_complete_page(response, number)
        threads += [_parse_thread(node) for node in page["nodes"] if node["opening"]["nodes"]]
        if not page["pageInfo"]["hasNextPage"]:
            return threads
        cursor = page["pageInfo"]["endCursor"]


def _require_complete_page(response: dict[str, Any], number: int) -> dict[str, Any]:
    """Only `resolvedBy` may be missing from a partial result. A missing thread could be open."""
    match response:
        case {"repository": {"pullRequest": {"reviewThreads": {"nodes": [*nodes]} as page}}} if (
            None not in nodes
        ):
            return dict(page)
    raise GitHubRefusedError(200, f"GitHub did not return the review threads of #{number}.")


def _parse_thread(node: dict[str, Any]) -> ReviewThread:
    comments = {
        comment.id: comment
        for comment in map(_parse_comment, node["opening"]["nodes"] + node["latest"]["nodes"])
    }
    return ReviewThread(
        node_id=node["id"],
        path=node["path"],
        line=node["line"],
        resolved=node["isResolved"],
        resolved_by=(node["resolvedBy"] or {}).get("login"),
        comments=tuple(comments.values()),
    )


def _parse_comment(node: dict[str, Any]) -> ThreadComment:
    return ThreadComment(
        id=node["fullDatabaseId"],
        author=parse_actor(node["author"]),
        body=node["body"],
        url=node["url"],
    )


def parse_actor(node: dict[str, Any] | None) -> Actor:
    """Convert a GraphQL actor, which is None for a deleted account."""
    if node is None:
        return Actor(login="ghost")
    is_bot = node["__typename"] == "Bot"
    return Actor(login=node["login"] + ("[bot]" if is_bot else ""), is_bot=is_bot)
