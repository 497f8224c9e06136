"""Handles a merge queue's request for the checks of a merge group."""

from msgspec import Struct

from app.core.requests import MergeGroup, RoutingResult
from handlers.payloads import RepositoryEvent, Sha, WebhookDelivery, WebhookHandler

CHECK_MERGE_GROUP_COMMAND = "check-merge-group"


class MergeGroupPayload(Struct):
    head_sha: Sha
    head_ref: str


class MergeGroupEvent(RepositoryEvent):
    merge_group: MergeGroupPayload


def handle_checks_requested(delivery: WebhookDelivery) -> RoutingResult:
    event = delivery.decode_body(MergeGroupEvent)
    if CHECK_MERGE_GROUP_COMMAND not in delivery.registry.commands:
        return RoutingResult(reason="No bot reports on a merge group.")
    group = MergeGroup(ref=event.merge_group.head_ref, sha=event.merge_group.head_sha)
    return RoutingResult(
        requests=(delivery.build_request(event, CHECK_MERGE_GROUP_COMMAND, "service", group=group),)
    )


HANDLERS: dict[str, dict[str, WebhookHandler]] = {
    "merge_group": {"checks_requested": handle_checks_requested}
}
