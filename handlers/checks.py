"""Handles buttons on Janitor's check runs, and checks that finish on its branches."""

import re
from collections.abc import Iterable

from msgspec import Struct

from app.core.proposal import BRANCH_PREFIX
from app.core.requests import RoutingResult, Subject
from app.domain.branch_names import is_own_branch
from app.domain.records.pulls.bot_pull_request import FOLLOW_CHECKS_COMMAND, LEAVE_DRAFT_COMMAND
from handlers.payloads import (
    Id,
    RepositoryEvent,
    Sha,
    WebhookDelivery,
    WebhookHandler,
    build_routing,
)


class RepositoryId(Struct):
    id: Id


class ListedPullBase(Struct):
    repo: RepositoryId | None = None


class ListedPull(Struct):
    number: Id
    base: ListedPullBase | None = None


class CheckSuitePayload(Struct):
    head_sha: Sha
    head_branch: str | None = None
    pull_requests: list[ListedPull] | None = None

    def list_pull_numbers(self, repository_id: int) -> list[int]:
        """The list may also hold pull requests from this repository into another."""
        pulls = self.pull_requests or ()
        return [
            pull.number
            for pull in pulls
            if not (pull.base and pull.base.repo) or pull.base.repo.id == repository_id
        ]


class ParentSuite(Struct):
    head_branch: str | None = None


class CheckRunPayload(CheckSuitePayload, kw_only=True):
    name: str
    check_suite: ParentSuite | None = None
    external_id: str | None = None

    def list_pull_numbers(self, repository_id: int) -> list[int]:
        """GitHub lists none for a fork, so Janitor's runs have an `external_id` of "NUMBER:..."."""
        match = re.match(r"([0-9]{1,10}):", self.external_id or "")
        return [int(match[1])] if match else super().list_pull_numbers(repository_id)


class RequestedAction(Struct):
    identifier: str


class CheckSuiteEvent(RepositoryEvent):
    check_suite: CheckSuitePayload


class CheckRunEvent(RepositoryEvent):
    check_run: CheckRunPayload


class RequestedActionEvent(CheckRunEvent):
    requested_action: RequestedAction


class StatusCommit(Struct):
    sha: Sha


class StatusBranch(Struct):
    name: str
    commit: StatusCommit | None = None


class StatusEvent(RepositoryEvent):
    state: str
    sha: Sha | None = None
    branches: list[StatusBranch] | None = None


class DraftedPullHead(Struct):
    ref: str = ""
    repo: RepositoryId | None = None


class DraftedPull(Struct):
    head: DraftedPullHead


class DraftEvent(RepositoryEvent):
    pull_request: DraftedPull


def handle_run_completed(delivery: WebhookDelivery) -> RoutingResult:
    event = delivery.decode_body(CheckRunEvent)
    suite = event.check_run.check_suite
    return _route_own_branches(
        delivery, event, FOLLOW_CHECKS_COMMAND, [suite.head_branch if suite else None]
    )


def handle_suite_completed(delivery: WebhookDelivery) -> RoutingResult:
    event = delivery.decode_body(CheckSuiteEvent)
    return _route_own_branches(
        delivery, event, FOLLOW_CHECKS_COMMAND, [event.check_suite.head_branch]
    )


def handle_status(delivery: WebhookDelivery) -> RoutingResult:
    event = delivery.decode_body(StatusEvent)
    if event.state == "pending":
        return RoutingResult(reason="A pending status triggers nothing.")
    return _route_own_branches(
        delivery, event, FOLLOW_CHECKS_COMMAND, [branch.name for branch in event.branches or ()]
    )


def handle_converted_to_draft(delivery: WebhookDelivery) -> RoutingResult:
    event = delivery.decode_body(DraftEvent)
    head = event.pull_request.head
    is_same_repository = head.repo is not None and head.repo.id == event.repository.id
    return _route_own_branches(
        delivery, event, LEAVE_DRAFT_COMMAND, [head.ref] if is_same_repository else []
    )


def _route_own_branches(
    delivery: WebhookDelivery, event: RepositoryEvent, command: str, branches: Iterable[str | None]
) -> RoutingResult:
    requests = [
        delivery.build_request(event, command, "service", text=branch)
        for branch in branches
        if branch and is_own_branch(branch) and command in delivery.registry.commands
    ]
    return build_routing(requests, f"It does not concern a `{BRANCH_PREFIX}` branch.")


def handle_run_rerequested(delivery: WebhookDelivery) -> RoutingResult:
    event = delivery.decode_body(CheckRunEvent)
    names = [
        name
        for name, command in delivery.registry.commands.items()
        if command.check_name == event.check_run.name
    ]
    return _route_button(delivery, event, event.check_run, names)


def handle_requested_action(delivery: WebhookDelivery) -> RoutingResult:
    event = delivery.decode_body(RequestedActionEvent)
    name = event.requested_action.identifier
    return _route_button(
        delivery, event, event.check_run, [name] if name in delivery.registry.commands else []
    )


def handle_suite_rerequested(delivery: WebhookDelivery) -> RoutingResult:
    event = delivery.decode_body(CheckSuiteEvent)
    names = [name for name, command in delivery.registry.commands.items() if command.check_name]
    return _route_button(delivery, event, event.check_suite, names)


def _route_button(
    delivery: WebhookDelivery, event: RepositoryEvent, check: CheckSuitePayload, commands: list[str]
) -> RoutingResult:
    requests = [
        delivery.build_request(
            event,
            command,
            "button",
            subject=Subject(kind="pull", number=number, head_sha=check.head_sha),
        )
        for number in check.list_pull_numbers(event.repository.id)
        for command in commands
    ]
    return build_routing(
        requests,
        "The check names no pull request." if commands else "This button matches no command.",
    )


HANDLERS: dict[str, dict[str, WebhookHandler]] = {
    "check_run": {
        "rerequested": handle_run_rerequested,
        "requested_action": handle_requested_action,
        "completed": handle_run_completed,
    },
    "check_suite": {"rerequested": handle_suite_rerequested, "completed": handle_suite_completed},
    "status": {"": handle_status},
}
