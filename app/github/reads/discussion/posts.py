"""Converts GraphQL posts into the text that they had at a request's trigger."""

import re
from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Any

from app.core.requests import JobRequest
from app.domain.context.discussion import AuthorRole, DiscussionPost, PostKind
from app.github.reads.threads import parse_actor
from app.text.markdown_parser import ParsedMarkdown
from app.text.own_posts import is_acknowledgement_comment, remove_footers, remove_test_output

type Node = dict[str, Any]

WRITE_PERMISSIONS = ("ADMIN", "MAINTAIN", "WRITE")
POST_KINDS: dict[str, PostKind] = {
    "Issue": "body",
    "PullRequest": "body",
    "IssueComment": "comment",
    "PullRequestReview": "review",
    "PullRequestReviewComment": "review_comment",
}
# A command with no text but flags or a commit, or a vote such as "+1".
CONTENT_FREE_PATTERN = re.compile(
    r"[/@]janitor[\w-]*+[:,]?(?:[ \t]+[\w-]+)?(?:[ \t]+(?:--\S+|[0-9a-f]{7,40}))*+"
    r"|(?:\W|(?<=\+)1)*+",
    re.IGNORECASE,
)


class PostConverter:
    def __init__(self, request: JobRequest, app_login: str, allowed_bots: Collection[str]) -> None:
        self.writers: set[str] = set()
        self.unrestorable_ids: set[str] = set()  # Edited posts whose earlier text is unavailable.
        self._request = request
        self._app_login = app_login
        self._allowed_bots = {login.lower().removesuffix("[bot]") for login in allowed_bots}
        self._cutoff = request.at.replace(microsecond=0)  # GitHub's resolution.
        self._revisions: dict[str, list[Node]] = {}

    def add_collaborators(self, connections: Iterable[Node | None]) -> None:
        for connection in filter(None, connections):
            for edge in filter(None, connection["edges"] or ()):
                if edge["permission"] in WRITE_PERMISSIONS:
                    self.writers.add(edge["node"]["login"])

    def add_revisions(self, nodes: Iterable[Node | None]) -> None:
        for node in filter(None, nodes):
            edits = (node["userContentEdits"] or {}).get("nodes") or ()
            self._revisions[node["id"]] = list(filter(None, edits))

    def get_role(self, node: Node) -> AuthorRole:
        author = parse_actor(node["author"])
        if author.login == self._app_login:
            return "janitor"
        if author.is_bot:
            return "bot"
        return "writer" if author.login in self.writers else "outsider"

    def is_unlisted_bot(self, node: Node) -> bool:
        """Return whether the author of `node` is another bot that `intake.bots` does not list."""
        if self.get_role(node) != "bot":
            return False
        return node["author"]["login"].lower() not in self._allowed_bots

    def is_visible_at_trigger(self, node: Node) -> bool:
        if node.get("isMinimized") or node.get("state") == "PENDING":
            return False
        kind = POST_KINDS[node["__typename"]]
        if kind == "review_comment" and self.get_role(node) == "janitor":
            return True  # A job may work on findings that are newer than its trigger.
        trigger = self._request.post
        if trigger and trigger.kind == kind == "comment":
            return _get_id(node) <= trigger.id  # Unlike timestamps, IDs never tie.
        review = node.get("pullRequestReview")
        if trigger and trigger.kind == "review" and review and _get_id(review) == trigger.id:
            return True
        return self._is_trigger(node) or _get_publication_time(node) <= self._cutoff

    def needs_earlier_revision(self, node: Node) -> bool:
        """An edit in the trigger's own second may be later, so it counts as later."""
        if not node["lastEditedAt"] or self.get_role(node) == "janitor":
            return False
        return datetime.fromisoformat(node["lastEditedAt"]) >= self._cutoff

    def convert_posts(self, nodes: Iterable[Node]) -> tuple[DiscussionPost, ...]:
        posts = map(self.convert_post, filter(self.is_visible_at_trigger, nodes))
        return tuple(filter(None, posts))

    def mark_superseded_reviews(self, nodes: Iterable[Node]) -> list[Node]:
        """A reviewer's latest verdict replaces their earlier requests for changes."""
        reviews = list(filter(self.is_visible_at_trigger, nodes))
        latest_by_author = {
            parse_actor(review["author"]): review
            for review in reviews
            if review["state"] != "COMMENTED"
        }
        return [
            review | {"state": "SUPERSEDED"}
            if review["state"] == "CHANGES_REQUESTED" and review not in latest_by_author.values()
            else review
            for review in reviews
        ]

    def convert_post(self, node: Node) -> DiscussionPost | None:
        """Return None if the post's text at the trigger is unavailable, or says nothing."""
        body = self._get_body_at_trigger(node)
        if body is None:
            self.unrestorable_ids.add(node["id"])
            return None
        kind = POST_KINDS[node["__typename"]]
        text = ParsedMarkdown(body).get_visible_text().strip()
        if kind == "body":
            text = f"{node['title']}\n\n{text}".strip()
        elif kind != "review_comment" and not self._has_content(node, text):
            return None
        if self.get_role(node) == "janitor":
            text = remove_footers(remove_test_output(text))
        return DiscussionPost(
            kind=kind,
            id=_get_id(node),
            author=parse_actor(node["author"]).login,
            role=self.get_role(node),
            created_at=_get_publication_time(node),
            text=text,
            review_state=node.get("state", "").lower(),
            is_trigger=self._is_trigger(node),
        )

    def _has_content(self, node: Node, text: str) -> bool:
        is_comment = node["__typename"] == "IssueComment"
        if self.get_role(node) == "janitor":  # Its reviews only count the findings in threads.
            return is_comment and not is_acknowledgement_comment(text)
        if is_comment and self._is_trigger(node):  # The task already quotes the command's text.
            text = text.replace(self._request.text, "").strip()
        return not CONTENT_FREE_PATTERN.fullmatch(text)

    def _get_body_at_trigger(self, node: Node) -> str | None:
        if not self.needs_earlier_revision(node):
            return str(node["body"])
        revisions = self._revisions.get(node["id"], [])
        for revision in revisions:
            is_earlier = datetime.fromisoformat(revision["editedAt"]) < self._cutoff
            is_original = revision is revisions[-1] and revision["editedAt"] == node["createdAt"]
            if is_earlier or is_original:
                return None if revision["deletedAt"] else revision["diff"]
        return None

    def _is_trigger(self, node: Node) -> bool:
        trigger = self._request.post
        if trigger is None or trigger.kind == "body":
            return False
        return (trigger.kind, trigger.id) == (POST_KINDS[node["__typename"]], _get_id(node))


def _get_id(node: Node) -> int:
    return int(node["fullDatabaseId"])


def _get_publication_time(node: Node) -> datetime:
    """A review and its comments are created as drafts, and published on submission."""
    return datetime.fromisoformat(node["publishedAt"] or node["createdAt"])
