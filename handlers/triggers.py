"""Builds requests from the commands and labels on an issue or pull request."""

from collections.abc import Sequence
from datetime import datetime

from app.core.requests import CommandLocation, JobRequest, RoutingResult
from handlers.commands import ParsedCommand, parse_commands
from handlers.payloads import (
    IssuePayload,
    LabelPayload,
    RepositoryEvent,
    UserPayload,
    WebhookDelivery,
    build_routing,
    to_actor,
)

NO_COMMAND_REASON = "It has no request for Janitor, outside quotes, code and hidden comments."


def parse_post(
    delivery: WebhookDelivery, issue: IssuePayload, body: str | None
) -> list[ParsedCommand]:
    subject_kind = issue.to_subject().kind
    return parse_commands(body or "", delivery.registry, subject_kind, delivery.app_slug)


def build_post_requests(
    delivery: WebhookDelivery,
    event: RepositoryEvent,
    issue: IssuePayload,
    post: CommandLocation,
    commands: Sequence[ParsedCommand],
    *,
    author: UserPayload | None,
    at: datetime | None,
) -> list[JobRequest]:
    sender = to_actor(event.sender)
    # A command belongs to the text's author, except that a bot's event never counts as a person's.
    requester = to_actor(author) if author and not sender.is_bot else sender
    return [
        delivery.build_request(
            event,
            parsed.command,
            "command",
            at,
            sender=requester,
            subject=issue.to_subject(),
            post=post,
            text=parsed.text,
            options=parsed.options,
            parse_error=parsed.problem,
            is_implicit=parsed.is_implicit,
        )
        for parsed in commands
    ]


def build_description_requests(
    delivery: WebhookDelivery, event: RepositoryEvent, issue: IssuePayload
) -> list[JobRequest]:
    post = CommandLocation(kind="body", id=issue.id, node_id=issue.node_id)
    commands = parse_post(delivery, issue, issue.body)
    return build_post_requests(
        delivery, event, issue, post, commands, author=issue.user, at=issue.created_at
    )


def route_label(
    delivery: WebhookDelivery,
    event: RepositoryEvent,
    issue: IssuePayload,
    label: LabelPayload | None,
) -> RoutingResult:
    subject = issue.to_subject()
    name = label.name.lower() if label else None
    requests = [
        delivery.build_request(event, command.name, "label", issue.updated_at, subject=subject)
        for command in delivery.registry.commands.values()
        if command.label
        and command.label.name.lower() == name
        and subject.kind in command.subject_kinds
    ]
    return build_routing(requests, "This label gives no command here.")
