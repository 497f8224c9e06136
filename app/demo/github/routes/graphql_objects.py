"""Renders the objects that GraphQL queries select, and checks the token's access to them."""

from functools import partial
from typing import Any

from app.demo.github import protections
from app.demo.github.activity import reviews
from app.demo.github.payloads import Json, format_timestamp, posts
from app.demo.github.routes.graphql_checks import render_commit_checks
from app.demo.github.routes.graphql_results import (
    QueryError,
    create_missing_node_error,
    render_actor,
    render_connection,
)
from app.demo.github.routing import ApiCall
from app.demo.github.state.accounts import SimulatedAccount, format_node_id, has_permission
from app.demo.github.state.records import (
    SimulatedIssue,
    SimulatedPost,
    SimulatedPull,
    SimulatedReview,
    SimulatedReviewComment,
    SimulatedThread,
)
from app.demo.github.state.repository import SimulatedRepository

REST_REACTION_NAMES = {"THUMBS_UP": "+1", "THUMBS_DOWN": "-1"}
PULL_MUTATION_PERMISSIONS = ("pull_requests=write", "contents=write")


class ObjectResolver:
    """Objects are dictionaries, and a field with arguments is a function."""

    def __init__(self, call: ApiCall) -> None:
        self._call = call

    def render_node(self, node_id: str) -> Json:
        if node_id.startswith("PRRT_"):
            return self.render_thread(self.find_thread(node_id))
        return self._render_post(self.require_post(SimulatedPost, node_id))

    def _render_post(self, post: SimulatedPost) -> Json:
        match post:
            case SimulatedPull():
                return self.render_pull(post)
            case SimulatedIssue():
                return self._render_issue(post)
            case SimulatedReviewComment():
                return self._render_comment(post)
            case SimulatedReview():
                fields = {"__typename": "PullRequestReview", "state": post.state}
                return self._render_post_fields(post) | fields
        return self._render_post_fields(post) | {"__typename": "IssueComment"}

    def _render_post_fields(self, post: SimulatedPost) -> Json:
        return {
            "id": post.node_id,
            "fullDatabaseId": str(post.id),  # A BigInt is serialized as a string.
            "author": render_actor(post.author),
            "body": post.body,
            "createdAt": format_timestamp(post.created_at),
            "publishedAt": format_timestamp(post.created_at),
            "lastEditedAt": format_timestamp(post.edited_at),
            "isMinimized": post.is_minimized,
            "reactionGroups": lambda _: self._list_reaction_groups(post),
            "userContentEdits": partial(render_connection, _list_revisions(post), dict),
        }

    def _list_reaction_groups(self, post: SimulatedPost) -> list[Json]:
        own_reactions = {
            reaction.content for reaction in post.reactions if reaction.author is self._call.actor
        }
        names = (
            "THUMBS_UP",
            "THUMBS_DOWN",
            "LAUGH",
            "HOORAY",
            "CONFUSED",
            "HEART",
            "ROCKET",
            "EYES",
        )
        return [
            {
                "content": name,
                "viewerHasReacted": REST_REACTION_NAMES.get(name, name.lower()) in own_reactions,
            }
            for name in names
        ]

    def render_repository(self, name: str) -> Json:
        repo = self._call.site.repositories_by_name.get(name.lower())
        if repo is None or not self.is_visible(repo):
            raise QueryError(
                "NOT_FOUND", f"Could not resolve to a Repository with the name '{name}'."
            )

        def resolve_pull_request(_: object, number: int) -> Json:
            pull = repo.issues_by_number.get(number)
            if not isinstance(pull, SimulatedPull):
                raise QueryError(
                    "NOT_FOUND", f"Could not resolve to a PullRequest with the number of {number}."
                )
            return self.render_pull(pull)

        def resolve_issue_or_pull_request(_: object, number: int) -> Json:
            issue = repo.issues_by_number.get(number)
            if issue is None:
                raise QueryError(
                    "NOT_FOUND",
                    f"Could not resolve to an issue or pull request with the number of {number}.",
                )
            if repo.private and not isinstance(issue, SimulatedPull):
                self.require_permissions(repo, "issues=read")
            return self._render_post(issue)

        return {
            "id": format_node_id("R", repo.id),
            "nameWithOwner": repo.full_name,
            "isPrivate": repo.private,
            "pullRequest": resolve_pull_request,
            "issueOrPullRequest": resolve_issue_or_pull_request,
            "collaborators": partial(self._render_collaborators, repo),
            "object": lambda _, oid: render_commit_checks(repo, oid),
        }

    def _render_collaborators(
        self, repo: SimulatedRepository, info: object, login: str | None = None, **paging: Any
    ) -> Json:
        self.require_permissions(repo, "metadata=read")
        edges = [
            # A custom role is written as NAME:BASE_ROLE.
            {"permission": role.rpartition(":")[2].upper(), "node": {"login": account.login}}
            for account, role in repo.roles.items()
            if role and not account.deleted
            if login is None or login.lower() == account.login.lower()
        ]
        return render_connection(edges, dict, info, **paging)

    def _render_issue(self, issue: SimulatedIssue) -> Json:
        return self._render_post_fields(issue) | {
            "__typename": "Issue",
            "title": issue.title,
            "closed": issue.state == "closed",
            "repository": lambda _: self.render_repository(issue.repository.full_name),
            "comments": partial(render_connection, issue.comments, self._render_post),
        }

    def render_pull(self, pull: SimulatedPull) -> Json:
        self._require_read(pull.repository)
        return self._render_issue(pull) | {
            "__typename": "PullRequest",
            "merged": pull.merged,
            "reviews": partial(render_connection, pull.reviews, self._render_post),
            "number": pull.number,
            "isDraft": pull.draft,
            "isMergeQueueEnabled": protections.has_merge_queue(pull),
            "isInMergeQueue": pull.merge_group_ref is not None,
            "reviewDecision": protections.get_review_decision(pull),
            "reviewThreads": partial(render_connection, pull.threads, self.render_thread),
        }

    def render_thread(self, thread: SimulatedThread) -> Json:
        first = thread.comments[0]
        current = thread.current
        self._require_read(first.repository)
        return {
            "__typename": "PullRequestReviewThread",
            "id": reviews.get_thread_id(thread),
            "isResolved": thread.resolved,
            "isOutdated": current is None,
            "resolvedBy": lambda _: self._render_resolver(thread.resolved_by),
            "viewerCanResolve": not thread.resolved
            and self._has_permissions(first.repository, *PULL_MUTATION_PERMISSIONS),
            "path": first.path,
            "line": first.line,
            "startLine": current.start_line if current else None,
            "originalLine": thread.original.line,
            "originalStartLine": thread.original.start_line,
            "diffSide": thread.original.side,
            "comments": partial(render_connection, thread.comments, self._render_comment),
        }

    def _render_resolver(self, resolver: SimulatedAccount | None) -> Json | None:
        if resolver is None or resolver.deleted:
            return None
        if resolver.app and self._call.site.behaviors.fails_on_app_resolver:
            raise QueryError("NOT_FOUND", f"Could not resolve to a User: '{resolver.login}'.")
        return {"login": resolver.login}

    def _render_comment(self, comment: SimulatedReviewComment) -> Json:
        self._require_read(comment.repository)
        return self._render_post_fields(comment) | {
            "__typename": "PullRequestReviewComment",
            "pullRequestReview": lambda _: self._render_post(comment.review),
            "viewerDidAuthor": comment.by_app,
            "url": f"{posts.get_html_url(comment.review.pull)}#discussion_r{comment.id}",
            "updatedAt": format_timestamp(comment.updated_at),
        }

    def require_post[P: SimulatedPost](self, post_class: type[P], node_id: str) -> P:
        post = self._call.site.posts.get(node_id)
        if not isinstance(post, post_class) or not self.is_visible(post.repository):
            raise create_missing_node_error(node_id)
        return post

    def find_thread(self, node_id: str) -> SimulatedThread:
        thread = self.require_post(
            SimulatedReviewComment, node_id.replace("PRRT_", f"{SimulatedReviewComment.PREFIX}_")
        ).thread
        if reviews.get_thread_id(thread) != node_id:
            raise create_missing_node_error(node_id)
        return thread

    def is_visible(self, repo: SimulatedRepository) -> bool:
        return not repo.deleted and (not repo.private or repo.is_accessible_with(self._call.token))

    def _has_permissions(self, repo: SimulatedRepository, *permissions: str) -> bool:
        token = self._call.token
        if repo.archived and any(permission.endswith("=write") for permission in permissions):
            return False
        return repo.is_accessible_with(token) and all(
            has_permission(token.permissions, permission) for permission in permissions
        )

    def require_permissions(self, repo: SimulatedRepository, *permissions: str) -> None:
        if not self._has_permissions(repo, *permissions):
            raise QueryError("FORBIDDEN", "Resource not accessible by integration")

    def _require_read(self, repo: SimulatedRepository) -> None:
        if repo.private:
            self.require_permissions(repo, "pull_requests=read")


def _list_revisions(post: SimulatedPost) -> list[Json]:
    """Return the revisions, newest first. Only an edited post has any, its original included."""
    if not post.edit_times:
        return []
    times = [post.created_at, *post.edit_times]
    bodies = [*post.earlier_bodies, post.body]
    revisions = [
        {"editedAt": format_timestamp(time), "diff": body}
        for time, body in zip(times, bodies, strict=True)
    ]
    return revisions[::-1]
