"""Handles issues that are opened or labelled."""

from msgspec import Raw, Struct

from app.core.requests import RoutingResult
from handlers.payloads import (
    IssuePayload,
    LabelPayload,
    RepositoryEvent,
    WebhookDelivery,
    WebhookHandler,
    build_routing,
)
from handlers.triggers import NO_COMMAND_REASON, build_description_requests, route_label


class IssueChanges(Struct):
    old_issue: Raw = Raw()


class IssueEvent(RepositoryEvent):
    issue: IssuePayload
    label: LabelPayload | None = None
    changes: IssueChanges | None = None


def handle_opened(delivery: WebhookDelivery) -> RoutingResult:
    event = delivery.decode_body(IssueEvent)
    if event.changes and event.changes.old_issue:
        return RoutingResult(
            reason=(
                "The issue was transferred, so any command in it was meant for another repository."
            )
        )
    return build_routing(
        build_description_requests(delivery, event, event.issue), NO_COMMAND_REASON
    )


def handle_labeled(delivery: WebhookDelivery) -> RoutingResult:
    event = delivery.decode_body(IssueEvent)
    return route_label(delivery, event, event.issue, event.label)


HANDLERS: dict[str, dict[str, WebhookHandler]] = {
    "issues": {"opened": handle_opened, "labeled": handle_labeled}
}
