"""Endpoints for polling: issue events, and a repository's review comments."""

from app.demo.github.errors import require_found
from app.demo.github.payloads import Json, posts
from app.demo.github.routing import REPOSITORY_PATH, ApiCall, RouteTable
from app.demo.github.state.records import SimulatedIssueEvent

routes = RouteTable(REPOSITORY_PATH)


@routes.register(
    "GET /issues/events", "issues/list-events-for-repo", "issues=read", "pull_requests=read"
)
async def list_events(call: ApiCall) -> list[Json]:
    events = [event for issue in call.repo.issues_by_number.values() for event in issue.events]
    return [
        posts.render_issue_event(event)
        for event in call.paginate(sorted(events, key=lambda event: -event.id))
    ]


@routes.register(
    "GET /issues/{number:int}/events", "issues/list-events", "issues=read", "pull_requests=read"
)
async def list_issue_events(call: ApiCall, number: int) -> list[Json]:
    issue = require_found(call.repo.issues_by_number.get(number))
    return [_render_own_event(event) for event in call.paginate(issue.events)]


@routes.register("GET /pulls/comments", "pulls/list-review-comments-for-repo", "pull_requests=read")
async def list_review_comments(call: ApiCall) -> list[Json]:
    comments = [comment for pull in call.repo.pulls for comment in pull.review_comments]
    return [
        posts.render_review_comment(comment)
        for comment in call.paginate(call.filter_and_sort(comments, "asc"))
    ]


def _render_own_event(event: SimulatedIssueEvent) -> Json:
    """Render `event` for the per-issue endpoint, which omits the `issue` field."""
    payload = posts.render_issue_event(event) | {"performed_via_github_app": None}
    del payload["issue"]
    return payload
