"""Issues, comments, labels and reactions."""

from typing import Annotated, Literal

import msgspec

from app.demo.github.activity import issues
from app.demo.github.errors import ApiResponseError, create_validation_error, require_found
from app.demo.github.payloads import Json, posts
from app.demo.github.routing import REPOSITORY_PATH, ApiCall, RouteTable, StrictRequestBody
from app.demo.github.state.records import (
    SimulatedComment,
    SimulatedIssue,
    SimulatedPost,
    SimulatedPull,
)

routes = RouteTable(REPOSITORY_PATH)

_READ_PERMISSIONS = ("issues=read", "pull_requests=read")
_WRITE_PERMISSIONS = ("issues=write", "pull_requests=write")


class CreateIssueBody(StrictRequestBody):
    title: str
    body: str | None = None
    labels: list[str] = msgspec.field(default_factory=list)


class UpdateIssueBody(StrictRequestBody):
    title: str | None = None
    body: str | None = None
    state: Literal["open", "closed"] | None = None
    state_reason: Literal["completed", "not_planned", "duplicate", "reopened"] | None = None
    labels: list[str] | None = None


class CommentBody(StrictRequestBody):
    body: str


class CreateLabelBody(StrictRequestBody):
    name: Annotated[str, msgspec.Meta(min_length=1)]
    color: Annotated[str, msgspec.Meta(pattern="^[0-9a-fA-F]{6}$")] = "ededed"
    description: str | None = None


class LabelsBody(StrictRequestBody):
    labels: Annotated[list[str], msgspec.Meta(min_length=1)]


class CreateReactionBody(StrictRequestBody):
    content: str


@routes.register("GET /issues", "issues/list-for-repo", "issues=read")
async def list_issues(call: ApiCall) -> list[Json]:
    state = call.consume_query_parameter("state", "open", "closed", "all")
    creator = call.consume_query_parameter("creator").lower()
    labels = set(filter(None, call.consume_query_parameter("labels").lower().split(",")))
    matching = [
        issue
        for issue in call.repo.issues_by_number.values()
        if state in ("all", issue.state)
        and creator in ("", issue.author.login.lower())
        and labels <= set(map(str.lower, issue.labels))
    ]
    return [
        posts.render_issue(issue) for issue in call.paginate(call.filter_and_sort(matching, "desc"))
    ]


@routes.register("POST /issues", "issues/create", "issues=write", status=201)
async def create_issue(call: ApiCall) -> Json:
    body = call.parse_body(CreateIssueBody)
    return posts.render_issue(
        issues.open_issue(call.repo, call.actor, body.title, body.body or "", body.labels)
    )


@routes.register("GET /issues/{number:int}", "issues/get", *_READ_PERMISSIONS)
async def get_issue(call: ApiCall, number: int) -> Json:
    if transferred := call.repo.transferred_issues.get(number):
        target = transferred.repository
        if not target.private or target.is_accessible_with(call.token):
            location = f"{target.url}/issues/{transferred.number}"
            raise ApiResponseError(301, "Moved Permanently", headers={"Location": location})
    return posts.render_issue(_require_issue(call, number))


@routes.register("PATCH /issues/{number:int}", "issues/update", *_WRITE_PERMISSIONS)
async def update_issue(call: ApiCall, number: int) -> Json:
    issue = _require_issue(call, number)
    update = call.parse_body(UpdateIssueBody)
    issues.edit_issue(issue, call.actor, title=update.title, body=update.body)
    if update.labels is not None:
        issues.set_labels(issue, call.actor, update.labels)
    issues.set_state(issue, call.actor, update.state or issue.state, update.state_reason)
    return posts.render_issue(issue)


@routes.register("GET /issues/comments", "issues/list-comments-for-repo", *_READ_PERMISSIONS)
async def list_all_comments(call: ApiCall) -> list[Json]:
    comments = [
        comment for issue in call.repo.issues_by_number.values() for comment in issue.comments
    ]
    return [
        posts.render_comment(comment)
        for comment in call.paginate(call.filter_and_sort(comments, "asc"))
    ]


@routes.register("GET /issues/{number:int}/comments", "issues/list-comments", *_READ_PERMISSIONS)
async def list_comments(call: ApiCall, number: int) -> list[Json]:
    return [
        posts.render_comment(comment)
        for comment in call.paginate(call.filter_since(_require_issue(call, number).comments))
    ]


@routes.register(
    "POST /issues/{number:int}/comments", "issues/create-comment", *_WRITE_PERMISSIONS, status=201
)
async def create_comment(call: ApiCall, number: int) -> Json:
    return posts.render_comment(
        issues.create_comment(
            _require_issue(call, number), call.actor, call.parse_body(CommentBody).body
        )
    )


@routes.register("GET /issues/comments/{number:int}", "issues/get-comment", *_READ_PERMISSIONS)
async def get_comment(call: ApiCall, number: int) -> Json:
    return posts.render_comment(call.get_post(SimulatedComment, number))


@routes.register(
    "PATCH /issues/comments/{number:int}", "issues/update-comment", *_WRITE_PERMISSIONS
)
async def update_comment(call: ApiCall, number: int) -> Json:
    comment = call.get_post(SimulatedComment, number)
    issues.edit_comment(comment, call.actor, call.parse_body(CommentBody).body)
    return posts.render_comment(comment)


@routes.register(
    "DELETE /issues/comments/{number:int}", "issues/delete-comment", *_WRITE_PERMISSIONS, status=204
)
async def delete_comment(call: ApiCall, number: int) -> None:
    issues.delete_comment(call.get_post(SimulatedComment, number), call.actor)


@routes.register("GET /labels", "issues/list-labels-for-repo", *_READ_PERMISSIONS)
async def list_labels(call: ApiCall) -> list[Json]:
    return [
        posts.render_label(call.repo, label)
        for label in call.paginate(list(call.repo.labels.values()))
    ]


@routes.register("POST /labels", "issues/create-label", *_WRITE_PERMISSIONS, status=201)
async def create_label(call: ApiCall) -> Json:
    body = call.parse_body(CreateLabelBody)
    return posts.render_label(
        call.repo, issues.create_label(call.repo, body.name, body.color, body.description)
    )


@routes.register(
    "GET /issues/{number:int}/labels", "issues/list-labels-on-issue", *_READ_PERMISSIONS
)
async def list_issue_labels(call: ApiCall, number: int) -> list[Json]:
    return list(call.paginate(posts.render_labels(_require_issue(call, number))))


@routes.register("POST /issues/{number:int}/labels", "issues/add-labels", *_WRITE_PERMISSIONS)
async def add_labels(call: ApiCall, number: int) -> list[Json]:
    issue = _require_issue(call, number)
    issues.add_labels(issue, call.actor, call.parse_body(LabelsBody).labels)
    return posts.render_labels(issue)


@routes.register("PUT /issues/{number:int}/labels", "issues/set-labels", *_WRITE_PERMISSIONS)
async def set_labels(call: ApiCall, number: int) -> list[Json]:
    issue = _require_issue(call, number)
    request_json = call.exchange.request
    names = (
        call.parse_body(list[str])
        if request_json and isinstance(request_json, list)
        else call.parse_body(LabelsBody).labels
    )
    issues.set_labels(issue, call.actor, names)
    return posts.render_labels(issue)


@routes.register(
    "DELETE /issues/{number:int}/labels/{name:path}", "issues/remove-label", *_WRITE_PERMISSIONS
)
async def remove_label(call: ApiCall, number: int, name: str) -> list[Json]:
    issue = _require_issue(call, number)
    issues.remove_label(issue, call.actor, name)
    return posts.render_labels(issue)


@routes.register(
    "POST /issues/{number:int}/reactions",
    "reactions/create-for-issue",
    *_WRITE_PERMISSIONS,
    status=201,
)
async def react_to_issue(call: ApiCall, number: int) -> Json:
    return create_reaction(call, _require_issue(call, number))


@routes.register(
    "POST /issues/comments/{number:int}/reactions",
    "reactions/create-for-issue-comment",
    *_WRITE_PERMISSIONS,
    status=201,
)
async def react_to_comment(call: ApiCall, number: int) -> Json:
    return create_reaction(call, call.get_post(SimulatedComment, number))


def create_reaction(call: ApiCall, post: SimulatedPost) -> Json:
    content = call.parse_body(CreateReactionBody).content
    previous_count = len(post.reactions)
    if content not in posts.REACTION_NAMES:
        raise create_validation_error("Reaction", "content")
    reaction = issues.add_reaction(post, call.actor, content)
    if len(post.reactions) == previous_count:
        call.exchange.status = 200
    return posts.render_reaction(call.repo, reaction)


def _require_issue(call: ApiCall, number: int) -> SimulatedIssue:
    issue = require_found(call.repo.issues_by_number.get(number))
    if not (call.repo.has_issues or isinstance(issue, SimulatedPull)):
        raise ApiResponseError(410, "Issues are disabled for this repo")
    return issue
