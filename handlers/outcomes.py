"""Routes the events that tell what became of Janitor's pull requests: merges and reverts."""

import re
from collections.abc import Iterable

from msgspec import Struct

from app.core.requests import JobRequest, RoutingResult
from app.domain.records.pulls.outcome import RECORD_PULL_STATE_COMMAND, RECORD_REVERT_COMMAND
from handlers.payloads import (
    RepositoryEvent,
    WebhookDelivery,
    WebhookHandler,
    build_routing,
    to_actor,
)
from handlers.pulls import PullEvent
from handlers.subscriptions import BRANCH_REF_PREFIX

MAX_REVERT_COUNT = 100
NO_OUTCOME_REASON = "It changes the outcome of no pull request."
# What `git revert` and GitHub's Revert button write.
REVERT_PATTERN = re.compile(
    r"^(?:This reverts commit (?P<sha>[0-9a-f]{7,64})"
    r"|Reverts (?P<repository>[\w.-]+/[\w.-]+)?(?P<number>#[0-9]{1,9}))\b",
    re.MULTILINE,
)


class PushedCommit(Struct):
    message: str | None = None


class PushedCommitsEvent(RepositoryEvent):
    ref: str
    commits: list[PushedCommit] | None = None


def handle_pull_state_change(delivery: WebhookDelivery) -> RoutingResult:
    event = delivery.decode_body(PullEvent)
    pull = event.pull_request
    requests = []
    if to_actor(pull.user).is_bot and RECORD_PULL_STATE_COMMAND in delivery.registry.commands:
        requests.append(
            delivery.build_request(
                event, RECORD_PULL_STATE_COMMAND, "service", subject=pull.to_subject()
            )
        )
    if pull.merged and pull.base and pull.base.ref:
        requests += _build_revert_requests(delivery, event, pull.base.ref, [pull.body or ""])
    return build_routing(requests, NO_OUTCOME_REASON)


def handle_push(delivery: WebhookDelivery) -> RoutingResult:
    event = delivery.decode_body(PushedCommitsEvent)
    branch = event.ref.removeprefix(BRANCH_REF_PREFIX)
    messages = (commit.message or "" for commit in event.commits or ())
    return build_routing(
        _build_revert_requests(delivery, event, branch, messages), NO_OUTCOME_REASON
    )


def _build_revert_requests(
    delivery: WebhookDelivery, event: RepositoryEvent, branch: str, texts: Iterable[str]
) -> list[JobRequest]:
    full_name = f"{event.repository.owner.login}/{event.repository.name}".lower()
    references = [
        match["sha"] or match["number"]
        for text in texts
        for match in REVERT_PATTERN.finditer(text)
        if (match["repository"] or full_name).lower() == full_name
    ]
    if not references or RECORD_REVERT_COMMAND not in delivery.registry.commands:
        return []
    text = " ".join(references[:MAX_REVERT_COUNT])
    return [
        delivery.build_request(event, RECORD_REVERT_COMMAND, "service", text=text, branch=branch)
    ]


HANDLERS: dict[str, dict[str, WebhookHandler]] = {
    "pull_request": dict.fromkeys(("closed", "reopened"), handle_pull_state_change),
    "push": {"": handle_push},
}
