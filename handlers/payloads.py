"""The fields of GitHub's payloads that Janitor uses. The decoder skips all others."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from app.core import requests
from app.core.bot import BotRegistry
from app.core.requests import (
    Actor,
    JobRequest,
    MalformedDeliveryError,
    RequestOrigin,
    RoutingResult,
    Subject,
)

Id = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Sha = Annotated[str, Meta(pattern=r"\A[0-9A-Za-z]{1,64}\Z")]


class UserPayload(Struct):
    login: str = "ghost"
    type: str = "User"


class InstallationPayload(Struct):
    id: Id


class RepositoryPayload(Struct):
    id: Id
    name: str
    owner: UserPayload
    default_branch: str
    private: bool = True


class LabelPayload(Struct):
    name: str


class IssuePayload(Struct):
    number: Id
    id: Id = 0
    node_id: str = ""
    title: str | None = None
    body: str | None = None
    user: UserPayload | None = None
    created_at: datetime | None = None
    updated_at: datetime | None = None
    pull_request: dict[str, Any] | None = None  # Set if the issue is a pull request.

    def to_subject(self) -> Subject:
        return Subject(
            kind="issue" if self.pull_request is None else "pull",
            number=self.number,
            title=self.title or "",
            body=self.body or "",
            author=to_actor(self.user),
        )


class HeadPayload(Struct):
    sha: Sha | None = None


class BasePayload(Struct):
    ref: str | None = None


class PullRequestPayload(IssuePayload, kw_only=True):
    head: HeadPayload
    base: BasePayload | None = None
    merged: bool | None = None
    labels: list[LabelPayload] | None = None

    def to_subject(self) -> Subject:
        base = self.base.ref if self.base else None
        return super().to_subject().replace(kind="pull", head_sha=self.head.sha, base=base)


class RepositoryEvent(Struct, kw_only=True):
    installation: InstallationPayload
    repository: RepositoryPayload
    sender: UserPayload | None = None


@dataclass(frozen=True)
class WebhookDelivery:
    """The argument of a webhook handler."""

    event: str
    action: str
    body: bytes
    registry: BotRegistry
    received_at: datetime  # Used if the payload has no time for the event.
    app_slug: str  # Empty if it is unknown.

    def decode_body[T](self, payload_type: type[T]) -> T:
        return decode_payload(self.body, payload_type)

    def build_request(
        self,
        event: RepositoryEvent,
        command: str,
        origin: RequestOrigin,
        at: datetime | None = None,
        sender: Actor | None = None,
        **fields: Any,
    ) -> JobRequest:
        repository = event.repository
        at = at or self.received_at
        return JobRequest(
            command=command,
            origin=origin,
            installation_id=event.installation.id,
            repository=requests.Repository(
                id=repository.id,
                owner=repository.owner.login,
                name=repository.name,
                default_branch=repository.default_branch,
                private=repository.private,
            ),
            at=at if at.tzinfo else at.replace(tzinfo=UTC),
            sender=sender or to_actor(event.sender),
            **fields,
        )


WebhookHandler = Callable[[WebhookDelivery], RoutingResult]


def decode_payload[T](body: bytes, payload_type: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=payload_type)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise MalformedDeliveryError(str(error)) from None


def to_actor(user: UserPayload | None) -> Actor:
    user = user or UserPayload()
    return Actor(login=user.login, is_bot=user.type == "Bot" or user.login.endswith("[bot]"))


def build_routing(job_requests: list[JobRequest], reason_if_empty: str) -> RoutingResult:
    return RoutingResult(
        requests=tuple(job_requests), reason="" if job_requests else reason_if_empty
    )
