"""Pull requests, reviews and review comments."""

from typing import Literal

import msgspec

from app.demo.github.activity import issues, pulls, reviews
from app.demo.github.errors import (
    ApiResponseError,
    NotSimulatedError,
    create_not_found_error,
    require_found,
)
from app.demo.github.payloads import Json, commits, posts
from app.demo.github.routes.issues import CommentBody, create_reaction
from app.demo.github.routing import REPOSITORY_PATH, ApiCall, RouteTable, StrictRequestBody
from app.demo.github.state.records import SimulatedPull, SimulatedReview, SimulatedReviewComment

routes = RouteTable(f"{REPOSITORY_PATH}/pulls")

_READ_PERMISSION = "pull_requests=read"
_WRITE_PERMISSION = "pull_requests=write"
_MAX_FILES = 3000
_MAX_COMMITS = 250


class CreatePullBody(StrictRequestBody):
    title: str
    head: str
    base: str
    body: str | None = None
    draft: bool = False
    maintainer_can_modify: bool = True


class UpdatePullBody(StrictRequestBody):
    title: str | None = None
    body: str | None = None
    state: Literal["open", "closed"] | None = None
    base: str | None = None


class CreateReviewBody(StrictRequestBody):
    event: Literal["APPROVE", "REQUEST_CHANGES", "COMMENT"] | None = None
    commit_id: str | None = None
    body: str = ""
    comments: list[reviews.LineCommentBody] = msgspec.field(default_factory=list)


@routes.register("GET", "pulls/list", _READ_PERMISSION)
async def list_pulls(call: ApiCall) -> list[Json]:
    state = call.consume_query_parameter("state", "open", "closed", "all")
    base = call.consume_query_parameter("base")
    # As on GitHub, `head` is ignored unless it has the form `owner:branch`.
    owner, _, head = call.consume_query_parameter("head").partition(":")
    matching = [
        pull
        for pull in call.repo.pulls
        if state in ("all", pull.state)
        and base in ("", pull.base)
        and (not head or (owner.lower(), head) == (pull.source.owner.login.lower(), pull.head))
    ]
    return [
        posts.render_pull_summary(pull)
        for pull in call.paginate(call.filter_and_sort(matching, "desc"))
    ]


@routes.register("POST", "pulls/create", _WRITE_PERMISSION, status=201)
async def create_pull(call: ApiCall) -> Json:
    repo = call.repo
    body = call.parse_body(CreatePullBody)
    owner, _, head = body.head.rpartition(":")
    if owner.lower() not in ("", repo.owner.login.lower()):
        raise NotSimulatedError("a pull request by the App from a fork")
    text = {"title": body.title, "body": body.body or ""}
    return posts.render_pull(
        await pulls.open_pull(
            repo, call.actor, source=repo, head=head, base=body.base, draft=body.draft, **text
        )
    )


@routes.register("GET /{number:int}", "pulls/get", _READ_PERMISSION)
async def get_pull(call: ApiCall, number: int) -> Json:
    pull = require_pull(call, number)
    pulls.start_test_merge(pull)
    return posts.render_pull(pull)


@routes.register("PATCH /{number:int}", "pulls/update", _WRITE_PERMISSION)
async def update_pull(call: ApiCall, number: int) -> Json:
    pull = require_pull(call, number)
    update = call.parse_body(UpdatePullBody)
    issues.edit_issue(pull, call.actor, title=update.title, body=update.body)
    await pulls.retarget_pull(pull, call.actor, update.base or pull.base)
    issues.set_state(pull, call.actor, update.state or pull.state)
    return posts.render_pull(pull)


@routes.register("GET /{number:int}/files", "pulls/list-files", _READ_PERMISSION)
async def list_files(call: ApiCall, number: int) -> list[Json]:
    pull = require_pull(call, number)
    patches = list((await call.repo.git.diff(f"{pull.base_sha}...{pull.head_sha}")).values())[
        :_MAX_FILES
    ]
    return [
        commits.render_changed_file(call.repo, pull.head_sha, patch)
        for patch in call.paginate(patches)
    ]


@routes.register("GET /{number:int}/commits", "pulls/list-commits", _READ_PERMISSION)
async def list_commits(call: ApiCall, number: int) -> list[Json]:
    pull = require_pull(call, number)
    oldest_first = (await call.repo.git.log(f"{pull.base_sha}..{pull.head_sha}"))[::-1][
        :_MAX_COMMITS
    ]
    return [
        commits.render_listed_commit(call.repo, commit) for commit in call.paginate(oldest_first)
    ]


@routes.register("GET /{number:int}/reviews", "pulls/list-reviews", _READ_PERMISSION)
async def list_reviews(call: ApiCall, number: int) -> list[Json]:
    return [
        posts.render_review(review) for review in call.paginate(require_pull(call, number).reviews)
    ]


@routes.register("POST /{number:int}/reviews", "pulls/create-review", _WRITE_PERMISSION)
async def create_review(call: ApiCall, number: int) -> Json:
    pull = require_pull(call, number)
    body = call.parse_body(CreateReviewBody)
    if body.event is None:
        raise NotSimulatedError(
            "a review with no event, which GitHub would leave pending and unseen"
        )
    return posts.render_review(
        await reviews.submit_review(
            pull, call.actor, body.event, body.body, body.comments, body.commit_id
        )
    )


@routes.register("GET /{number:int}/reviews/{review_id:int}", "pulls/get-review", _READ_PERMISSION)
async def get_review(call: ApiCall, number: int, review_id: int) -> Json:
    review = call.get_post(SimulatedReview, review_id)
    return posts.render_review(require_found(review if review.pull.number == number else None))


@routes.register("GET /{number:int}/comments", "pulls/list-review-comments", _READ_PERMISSION)
async def list_review_comments(call: ApiCall, number: int) -> list[Json]:
    comments = call.filter_and_sort(require_pull(call, number).review_comments, "asc")
    return [posts.render_review_comment(comment) for comment in call.paginate(comments)]


@routes.register("GET /comments/{number:int}", "pulls/get-review-comment", _READ_PERMISSION)
async def get_review_comment(call: ApiCall, number: int) -> Json:
    return posts.render_review_comment(call.get_post(SimulatedReviewComment, number))


@routes.register(
    "POST /{number:int}/comments/{comment_id:int}/replies",
    "pulls/create-reply-for-review-comment",
    _WRITE_PERMISSION,
    status=201,
)
async def create_reply(call: ApiCall, number: int, comment_id: int) -> Json:
    parent = call.get_post(SimulatedReviewComment, comment_id)
    if parent.review.pull.number != number:
        raise create_not_found_error()
    if parent is not parent.thread.comments[0]:
        raise ApiResponseError(422, "Replies to replies are not supported.")
    return posts.render_review_comment(
        reviews.create_reply(parent, call.actor, call.parse_body(CommentBody).body)
    )


@routes.register(
    "POST /comments/{number:int}/reactions",
    "reactions/create-for-pull-request-review-comment",
    _WRITE_PERMISSION,
    status=201,
)
async def react_to_review_comment(call: ApiCall, number: int) -> Json:
    return create_reaction(call, call.get_post(SimulatedReviewComment, number))


def require_pull(call: ApiCall, number: int) -> SimulatedPull:
    pull = call.repo.issues_by_number.get(number)
    if not isinstance(pull, SimulatedPull):
        raise create_not_found_error()
    if pull.lag_requests > 0:
        pull.lag_requests -= 1
        raise create_not_found_error()
    return pull
