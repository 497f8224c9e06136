"""Reads the edit time and the reactions of a post, through GraphQL."""

from datetime import UTC, datetime

from app.github.errors import GitHubRefusedError
from app.github.reads.repository import RepositoryApi

LAST_EDIT_QUERY = "query($id: ID!) { node(id: $id) { ... on Comment { lastEditedAt } } }"


async def fetch_last_edit_time(github: RepositoryApi, node_id: str) -> datetime | None:
    """Return when a post's text was last edited, or None if never. Deletion counts as an edit.

    The REST API does not distinguish text edits from other updates.
    """
    try:
        response = await github.read_client.query(LAST_EDIT_QUERY, id=node_id)
    except GitHubRefusedError as error:
        if "Could not resolve" not in error.cause:
            raise
        return datetime.now(UTC)
    edited_at = response["node"]["lastEditedAt"]
    return datetime.fromisoformat(edited_at) if edited_at else None


REACTIONS_QUERY = (
    "query($id: ID!) { node(id: $id) { ... on Reactable { "
    "reactionGroups { content viewerHasReacted } } } }"
)


async def has_eyes_reaction(github: RepositoryApi, node_id: str) -> bool:
    """Return whether the App has reacted to the post with 👀. A deleted post has no reactions."""
    try:
        node = (await github.read_client.query(REACTIONS_QUERY, id=node_id))["node"]
    except GitHubRefusedError as error:
        if "Could not resolve" not in error.cause:
            raise
        return False
    return any(
        group["content"] == "EYES" and group["viewerHasReacted"]
        for group in node["reactionGroups"] or ()
    )
