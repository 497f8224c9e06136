"""Submits a request for every command that subscribes to a webhook's type of event."""

from datetime import datetime
from typing import Any

from app.core.requests import EventType, RoutingResult, Subject
from app.domain.branch_names import is_own_branch
from handlers.checks import CheckRunEvent, CheckSuiteEvent, CheckSuitePayload, StatusEvent
from handlers.issues import IssueEvent
from handlers.payloads import RepositoryEvent, Sha, WebhookDelivery, WebhookHandler, build_routing
from handlers.pulls import PullEvent

BRANCH_REF_PREFIX = "refs/heads/"


class PushEvent(RepositoryEvent):
    ref: str
    after: Sha | None = None
    deleted: bool = False


def publish_issue_change(delivery: WebhookDelivery) -> RoutingResult:
    event = delivery.decode_body(IssueEvent)
    return _publish_event(
        delivery, event, "issue", [{"subject": event.issue.to_subject()}], event.issue.updated_at
    )


def publish_pull_change(delivery: WebhookDelivery) -> RoutingResult:
    event = delivery.decode_body(PullEvent)
    return _publish_event(
        delivery,
        event,
        "pull",
        [{"subject": event.pull_request.to_subject()}],
        event.pull_request.updated_at,
    )


def publish_run_completion(delivery: WebhookDelivery) -> RoutingResult:
    event = delivery.decode_body(CheckRunEvent)
    suite = event.check_run.check_suite
    return _publish_check_result(
        delivery, event, event.check_run, suite.head_branch if suite else None
    )


def publish_suite_completion(delivery: WebhookDelivery) -> RoutingResult:
    event = delivery.decode_body(CheckSuiteEvent)
    return _publish_check_result(delivery, event, event.check_suite, event.check_suite.head_branch)


def publish_status(delivery: WebhookDelivery) -> RoutingResult:
    event = delivery.decode_body(StatusEvent)
    if event.state == "pending":
        return RoutingResult(reason="A pending status triggers nothing.")
    # GitHub also lists branches whose head is a descendant of the commit.
    heads = [
        branch.name
        for branch in event.branches or ()
        if branch.commit and branch.commit.sha == event.sha
    ]
    targets = [{"sha": event.sha, "branch": branch} for branch in heads]
    return _publish_event(delivery, event, "checks", targets or [{"sha": event.sha}])


def publish_push(delivery: WebhookDelivery) -> RoutingResult:
    event = delivery.decode_body(PushEvent)
    if (
        event.deleted
        or not event.ref.startswith(BRANCH_REF_PREFIX)
        or is_own_branch(event.ref.removeprefix(BRANCH_REF_PREFIX))
    ):
        return RoutingResult(reason="The push moves no branch that Janitor follows.")
    return _publish_event(
        delivery,
        event,
        "push",
        [{"sha": event.after, "branch": event.ref.removeprefix(BRANCH_REF_PREFIX)}],
    )


def publish_release_change(delivery: WebhookDelivery) -> RoutingResult:
    return _publish_event(delivery, delivery.decode_body(RepositoryEvent), "release", [{}])


def _publish_check_result(
    delivery: WebhookDelivery, event: RepositoryEvent, check: CheckSuitePayload, branch: str | None
) -> RoutingResult:
    target = {"sha": check.head_sha, "branch": branch}
    pulls = [
        target | {"subject": Subject(kind="pull", number=number, head_sha=check.head_sha)}
        for number in check.list_pull_numbers(event.repository.id)
    ]
    return _publish_event(delivery, event, "checks", pulls or [target])


def _publish_event(
    delivery: WebhookDelivery,
    event: RepositoryEvent,
    event_type: EventType,
    targets: list[dict[str, Any]],
    at: datetime | None = None,
) -> RoutingResult:
    name = ".".join(filter(None, (delivery.event, delivery.action)))
    requests = [
        delivery.build_request(event, command.name, "service", at, event_type=name, **target)
        for target in targets
        for command in delivery.registry.list_subscribers(event_type)
    ]
    return build_routing(requests, f"No bot acts on `{name}`.")


def _map_actions(actions: str, handler: WebhookHandler) -> dict[str, WebhookHandler]:
    return dict.fromkeys(actions.split(), handler)


HANDLERS: dict[str, dict[str, WebhookHandler]] = {
    "issues": _map_actions(
        "opened edited closed reopened labeled unlabeled deleted transferred", publish_issue_change
    ),
    "pull_request": _map_actions(
        "opened reopened synchronize edited closed labeled unlabeled "
        "ready_for_review converted_to_draft dequeued",
        publish_pull_change,
    ),
    "pull_request_review": _map_actions("submitted dismissed", publish_pull_change),
    "pull_request_review_thread": _map_actions("resolved unresolved", publish_pull_change),
    "check_run": {"completed": publish_run_completion},
    "check_suite": {"completed": publish_suite_completion},
    "status": {"": publish_status},
    "push": {"": publish_push},
    "release": _map_actions("created published edited unpublished deleted", publish_release_change),
}
