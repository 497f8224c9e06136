"""Handles pull requests that are opened, labelled, updated or closed."""

from msgspec import Raw, Struct

from app.core.requests import JobRequest, RequestOrigin, RoutingResult
from app.domain.commands import REVIEW_COMMAND
from handlers.checks import handle_converted_to_draft
from handlers.payloads import (
    LabelPayload,
    PullRequestPayload,
    RepositoryEvent,
    WebhookDelivery,
    WebhookHandler,
    build_routing,
    to_actor,
)
from handlers.triggers import build_description_requests, route_label

CHECK_SETTINGS_COMMAND = "check-settings"
FILE_FINDINGS_COMMAND = "file-leftovers"
NO_BOT_REASON = "No bot acts on a new revision."


class PullChanges(Struct):
    base: Raw = Raw()
    title: Raw = Raw()
    body: Raw = Raw()


class PullEvent(RepositoryEvent):
    pull_request: PullRequestPayload
    label: LabelPayload | None = None
    changes: PullChanges | None = None


def handle_opened(delivery: WebhookDelivery) -> RoutingResult:
    event = delivery.decode_body(PullEvent)
    commands = build_description_requests(delivery, event, event.pull_request)
    # A label that is set at creation triggers its own `labeled` event.
    automatic_review = (
        []
        if any(request.command == REVIEW_COMMAND for request in commands)
        else _build_requests(delivery, event, REVIEW_COMMAND, "auto")
    )
    return build_routing(
        [
            *commands,
            *_build_requests(delivery, event, CHECK_SETTINGS_COMMAND, "service"),
            *automatic_review,
        ],
        NO_BOT_REASON,
    )


def handle_new_revision(delivery: WebhookDelivery) -> RoutingResult:
    event = delivery.decode_body(PullEvent)
    return build_routing(
        [
            *_build_requests(delivery, event, CHECK_SETTINGS_COMMAND, "service"),
            *_build_review_requests(delivery, event),
        ],
        NO_BOT_REASON,
    )


def handle_edited(delivery: WebhookDelivery) -> RoutingResult:
    """A certificate also covers the base branch and description. An edit gives no command."""
    changes = delivery.decode_body(PullEvent).changes or PullChanges()
    if changes.base:
        return handle_new_revision(delivery)
    return (
        handle_ready_for_review(delivery)
        if changes.title or changes.body
        else RoutingResult(reason="The edit changes nothing reviewed.")
    )


def handle_ready_for_review(delivery: WebhookDelivery) -> RoutingResult:
    return build_routing(
        _build_review_requests(delivery, delivery.decode_body(PullEvent)), NO_BOT_REASON
    )


def handle_closed(delivery: WebhookDelivery) -> RoutingResult:
    """Notify the review bot, so that it can stop a running review."""
    event = delivery.decode_body(PullEvent)
    may_be_own = event.pull_request.merged and to_actor(event.pull_request.user).is_bot
    follow_ups = (
        _build_requests(delivery, event, FILE_FINDINGS_COMMAND, "service") if may_be_own else []
    )
    return build_routing(
        [*_build_requests(delivery, event, REVIEW_COMMAND, "auto"), *follow_ups], NO_BOT_REASON
    )


def handle_labeled(delivery: WebhookDelivery) -> RoutingResult:
    event = delivery.decode_body(PullEvent)
    commands = route_label(delivery, event, event.pull_request, event.label)
    return commands if commands.requests else handle_label_change(delivery)


def handle_label_change(delivery: WebhookDelivery) -> RoutingResult:
    """Any label may be one that `review.auto` filters by."""
    return build_routing(
        _build_requests(delivery, delivery.decode_body(PullEvent), REVIEW_COMMAND, "auto"),
        NO_BOT_REASON,
    )


def _build_review_requests(delivery: WebhookDelivery, event: PullEvent) -> list[JobRequest]:
    command = delivery.registry.commands.get(REVIEW_COMMAND)
    labels = {label.name.lower() for label in event.pull_request.labels or ()}
    has_review_label = command and command.label and command.label.name.lower() in labels
    return _build_requests(delivery, event, REVIEW_COMMAND, "push" if has_review_label else "auto")


def _build_requests(
    delivery: WebhookDelivery, event: PullEvent, command: str, origin: RequestOrigin
) -> list[JobRequest]:
    if command not in delivery.registry.commands:
        return []
    pull = event.pull_request
    return [
        delivery.build_request(event, command, origin, pull.updated_at, subject=pull.to_subject())
    ]


HANDLERS: dict[str, dict[str, WebhookHandler]] = {
    "pull_request": {
        "opened": handle_opened,
        "reopened": handle_new_revision,
        "synchronize": handle_new_revision,
        "edited": handle_edited,
        "ready_for_review": handle_ready_for_review,
        "closed": handle_closed,
        "labeled": handle_labeled,
        "unlabeled": handle_label_change,
        "converted_to_draft": handle_converted_to_draft,
    }
}
