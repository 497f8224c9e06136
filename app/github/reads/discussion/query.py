"""Builds one GraphQL query out of everything that a round of the discussion read needs."""

from collections.abc import Iterable
from typing import Any

from app.github.reads.repository import RepositoryApi
from app.text.issue_references import IssueReference

PAGE_SIZE = 100  # GitHub's maximum. A long list is read this far from each end.
LINKED_PAGE_SIZE = 25
MAX_THREAD_REPLIES = 50
MAX_REVISIONS = 20

_POST_FRAGMENT = """
fragment post on Comment {
  __typename id body createdAt publishedAt lastEditedAt author { __typename login }
  ... on Minimizable { isMinimized }
  ... on Issue { fullDatabaseId }
  ... on PullRequest { fullDatabaseId }
  ... on IssueComment { fullDatabaseId }
  ... on PullRequestReview { fullDatabaseId state }
  ... on PullRequestReviewComment { fullDatabaseId pullRequestReview { fullDatabaseId } }
}
"""
_THREAD_FIELDS = f"""
  id path line isResolved
  oldestComments: comments(first: 1) {{ totalCount nodes {{ ...post }} }}
  newestComments: comments(last: {MAX_THREAD_REPLIES}) {{ nodes {{ ...post }} }}
"""
_CHECK_FIELDS = f"""
  statusCheckRollup {{ contexts(last: {PAGE_SIZE}) {{ totalCount nodes {{
    ... on StatusContext {{ name: context state description }}
    ... on CheckRun {{
      name conclusion summary url checkSuite {{ id app {{ slug }} }}
      steps(first: {PAGE_SIZE}) {{ nodes {{ name conclusion }} }}
    }}
  }} }} }}
"""
_COLLABORATOR_FIELDS = "totalCount edges { permission node { login } }"


class DiscussionQuery:
    """Each `add_` method adds root fields. All text is passed in variables."""

    def __init__(self, github: RepositoryApi) -> None:
        self._github = github
        self._fields: list[str] = []
        self._declarations: list[str] = []
        self._variables: dict[str, object] = {}

    def __bool__(self) -> bool:
        return bool(self._fields)

    def add_subject(self, number: int) -> None:
        comments = _select_both_ends("comments", "Comments", "...post", PAGE_SIZE)
        reviews = _select_both_ends("reviews", "Reviews", "...post", PAGE_SIZE)
        threads = _select_both_ends("reviewThreads", "Threads", _THREAD_FIELDS, PAGE_SIZE)
        self._add_repository_field(
            "subject",
            f"""item: issueOrPullRequest(number: {number}) {{
              ... on Comment {{ author {{ __typename login }} }}
              ... on Issue {{ {comments} }}
              ... on PullRequest {{ {comments} {reviews} {threads} }}
            }}""",
        )

    def add_checks(self, sha: str) -> None:
        oid = self._add_variable("GitObjectID!", sha)
        self._add_repository_field(
            "checks", f"object(oid: {oid}) {{ ... on Commit {{ {_CHECK_FIELDS} }} }}"
        )

    def add_link(self, alias: str, reference: IssueReference) -> None:
        comments = _select_both_ends("comments", "Comments", "...post", LINKED_PAGE_SIZE)
        fields = f"...post title closed repository {{ nameWithOwner isPrivate }} {comments}"
        self._add_repository_field(
            alias,
            f"""item: issueOrPullRequest(number: {reference.number}) {{
              ... on Issue {{ {fields} }}
              ... on PullRequest {{ {fields} merged }}
            }}""",
            reference.repository,
        )

    def add_collaborator_page(self) -> None:
        self._add_repository_field(
            "collaborators", f"page: collaborators(first: {PAGE_SIZE}) {{ {_COLLABORATOR_FIELDS} }}"
        )

    def add_collaborators(self, logins: Iterable[str]) -> None:
        fields = [
            f"user{index}: collaborators(login: {self._add_variable('String!', login)}, first: 1)"
            f" {{ {_COLLABORATOR_FIELDS} }}"
            for index, login in enumerate(logins)
        ]
        if fields:
            self._add_repository_field("collaborators", "\n".join(fields))

    def add_revisions(self, node_ids: list[str]) -> None:
        """GitHub lists a post's revisions newest first, and `diff` is the whole text of each."""
        if node_ids:
            self._fields.append(
                f"""revisions: nodes(ids: {self._add_variable("[ID!]!", node_ids)}) {{
                  id
                  ... on Comment {{
                    userContentEdits(first: {MAX_REVISIONS}) {{
                      nodes {{ editedAt deletedAt diff }}
                    }}
                  }}
                }}"""
            )

    async def send(self) -> dict[str, Any]:
        """Return the response. A field is None if it does not exist or may not be read."""
        fields = "\n".join(self._fields)
        document = f"query Discussion({', '.join(self._declarations)}) {{\n{fields}\n}}"
        if "...post" in fields:  # GitHub rejects an unused fragment.
            document += _POST_FRAGMENT
        response: dict[str, Any] = await self._github.read_client.query_partial(
            document, **self._variables
        )
        return response

    def _add_repository_field(self, alias: str, fields: str, full_name: str = "") -> None:
        owner, _, name = (full_name or self._github.repository.full_name).partition("/")
        owner_variable = self._add_variable("String!", owner)
        name_variable = self._add_variable("String!", name)
        self._fields.append(
            f"{alias}: repository(owner: {owner_variable}, name: {name_variable}) {{ {fields} }}"
        )

    def _add_variable(self, type_name: str, value: object) -> str:
        name = f"value{len(self._variables)}"
        self._declarations.append(f"${name}: {type_name}")
        self._variables[name] = value
        return f"${name}"


def _select_both_ends(connection: str, alias: str, fields: str, page_size: int) -> str:
    return (
        f"oldest{alias}: {connection}(first: {page_size}) {{ totalCount nodes {{ {fields} }} }}\n"
        f"newest{alias}: {connection}(last: {page_size}) {{ nodes {{ {fields} }} }}"
    )


def merge_first_and_last_pages(
    parent: dict[str, Any], alias: str
) -> tuple[list[dict[str, Any]], int]:
    """Return the nodes of both pages of `alias`, and the number of nodes between the pages."""
    oldest = parent.get(f"oldest{alias}") or {"nodes": [], "totalCount": 0}
    newest = parent.get(f"newest{alias}") or {"nodes": []}
    nodes = {node["id"]: node for node in (*oldest["nodes"], *newest["nodes"]) if node}
    return list(nodes.values()), max(oldest["totalCount"] - len(nodes), 0)
