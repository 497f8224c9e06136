"""Handles new comments, reviews and review comments. An edit gives no command."""

from dataclasses import replace
from datetime import datetime

from msgspec import Struct

from app.core.requests import CommandLocation, RoutingResult
from app.domain.commands import (
    DISCUSS_COMMAND,
    FIX_COMMAND,
    RESPOND_COMMAND,
    TAKE_UP_CHANGES_COMMAND,
)
from handlers.commands import ParsedCommand, parse_unaddressed_reply
from handlers.payloads import (
    Id,
    IssuePayload,
    PullRequestPayload,
    RepositoryEvent,
    UserPayload,
    WebhookDelivery,
    WebhookHandler,
    build_routing,
    to_actor,
)
from handlers.triggers import NO_COMMAND_REASON, build_post_requests, parse_post

CONCERN_COMMAND = "hear-concern"


class CommentPayload(Struct):
    id: Id
    node_id: str = ""
    body: str | None = None
    user: UserPayload | None = None
    created_at: datetime | None = None
    submitted_at: datetime | None = None  # Only for a review.
    state: str = ""  # Only for a review.
    in_reply_to_id: Id | None = None  # Only for a review comment.
    pull_request_review_id: Id | None = None  # Only for a review comment.


class CommentEvent(RepositoryEvent):
    issue: IssuePayload
    comment: CommentPayload


class ReviewEvent(RepositoryEvent):
    pull_request: PullRequestPayload
    review: CommentPayload


class ReviewCommentEvent(RepositoryEvent):
    pull_request: PullRequestPayload
    comment: CommentPayload


def handle_issue_comment(delivery: WebhookDelivery) -> RoutingResult:
    event = delivery.decode_body(CommentEvent)
    post = CommandLocation(kind="comment", id=event.comment.id, node_id=event.comment.node_id)
    commands = parse_post(delivery, event.issue, event.comment.body)
    return _route_commands(delivery, event, event.issue, event.comment, post, commands)


def handle_review(delivery: WebhookDelivery) -> RoutingResult:
    event = delivery.decode_body(ReviewEvent)
    post = CommandLocation(kind="review", id=event.review.id, node_id=event.review.node_id)
    commands = parse_post(delivery, event.pull_request, event.review.body)
    requests_changes = event.review.state.lower() == "changes_requested"
    if requests_changes and _is_own_pull(delivery, event.pull_request):
        commands = _add_take_up_command(delivery, event, commands)
    routing = _route_commands(delivery, event, event.pull_request, event.review, post, commands)
    return _add_concern_request(delivery, event, routing) if requests_changes else routing


def handle_review_comment(delivery: WebhookDelivery) -> RoutingResult:
    event = delivery.decode_body(ReviewCommentEvent)
    comment = event.comment
    post = CommandLocation(
        kind="review_comment",
        id=comment.id,
        node_id=comment.node_id,
        thread=comment.in_reply_to_id or comment.id,
        review=comment.pull_request_review_id,
    )
    commands = parse_post(delivery, event.pull_request, comment.body)
    if comment.in_reply_to_id and DISCUSS_COMMAND in delivery.registry.commands:
        commands = _add_discuss_command(delivery, event, commands)
    routing = _route_commands(delivery, event, event.pull_request, comment, post, commands)
    return routing if comment.in_reply_to_id else _add_concern_request(delivery, event, routing)


def _is_own_pull(delivery: WebhookDelivery, pull: PullRequestPayload) -> bool:
    return to_actor(pull.user).login == f"{delivery.app_slug}[bot]"


def _add_take_up_command(
    delivery: WebhookDelivery, event: ReviewEvent, commands: list[ParsedCommand]
) -> list[ParsedCommand]:
    """The review's body is the fix's guidance, so its plain language needs no other session."""
    declared = delivery.registry.commands
    if TAKE_UP_CHANGES_COMMAND not in declared:
        return commands
    for parsed in commands:
        if parsed.command == FIX_COMMAND or declared[parsed.command].bypasses_backlog:
            return commands  # The review asks for the fix itself, or stops the work.
    known_commands = [parsed for parsed in commands if parsed.command != RESPOND_COMMAND]
    guidance = "" if known_commands else event.review.body or ""
    return [*known_commands, ParsedCommand(TAKE_UP_CHANGES_COMMAND, guidance, is_implicit=True)]


def _add_discuss_command(
    delivery: WebhookDelivery, event: ReviewCommentEvent, commands: list[ParsedCommand]
) -> list[ParsedCommand]:
    """Route a reply's plain language to the bot that knows whether its thread is a finding."""
    if not commands and not to_actor(event.sender).is_bot:
        text = parse_unaddressed_reply(event.comment.body or "", delivery.app_slug)
        return [ParsedCommand(DISCUSS_COMMAND, text, is_implicit=True)] if text else []
    return [
        replace(parsed, command=DISCUSS_COMMAND) if parsed.command == RESPOND_COMMAND else parsed
        for parsed in commands
    ]


def _add_concern_request(
    delivery: WebhookDelivery, event: ReviewEvent | ReviewCommentEvent, routing: RoutingResult
) -> RoutingResult:
    """A writer's new thread or request for changes reopens a certificate. The bot checks access."""
    if to_actor(event.sender).is_bot or CONCERN_COMMAND not in delivery.registry.commands:
        return routing
    concern = delivery.build_request(
        event, CONCERN_COMMAND, "service", subject=event.pull_request.to_subject()
    )
    return RoutingResult(requests=(concern, *routing.requests))


def _route_commands(
    delivery: WebhookDelivery,
    event: RepositoryEvent,
    issue: IssuePayload,
    comment: CommentPayload,
    post: CommandLocation,
    commands: list[ParsedCommand],
) -> RoutingResult:
    at = comment.submitted_at or comment.created_at
    return build_routing(
        build_post_requests(delivery, event, issue, post, commands, author=comment.user, at=at),
        NO_COMMAND_REASON,
    )


HANDLERS: dict[str, dict[str, WebhookHandler]] = {
    "issue_comment": {"created": handle_issue_comment},
    "pull_request_review": {"submitted": handle_review},
    "pull_request_review_comment": {"created": handle_review_comment},
}
