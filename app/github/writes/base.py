"""The base classes and field types of writes to GitHub."""

import hashlib
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, ConfigDict, ValidationInfo

from app.core.model import Model
from app.core.requests import SubjectKind
lazy from app.github.models import GitHubPost, Pull
lazy from app.github.reads.repository import RepositoryApi


def create_sanitizing_validator(max_bytes: int, *, markdown: bool) -> AfterValidator:
    """Return a validator that sanitizes a field of posted text.

    It does nothing at construction. The outbox validates each write again, with its
    `TextSanitizer` as the validation context.
    """

    def sanitize_text(text: str, info: ValidationInfo) -> str:
        sanitizer = info.context
        if sanitizer is None:
            return text
        if markdown:
            return str(sanitizer.sanitize_markdown(text, max_bytes))
        return str(sanitizer.sanitize_plain_text(text, max_bytes))

    return AfterValidator(sanitize_text)


# GitHub's limit is 65,535. The difference is reserved for the hidden marker.
BodyText = Annotated[str, create_sanitizing_validator(65_000, markdown=True)]
TitleText = Annotated[str, create_sanitizing_validator(250, markdown=False)]


class WriteModel(Model):
    """A write or a nested part of one. Instances are revalidated, which sanitizes their text."""

    model_config = ConfigDict(revalidate_instances="always")


class WriteResult(Model):
    id: int = 0
    number: int = 0
    sha: str = ""
    html_url: str = ""
    shadowed: bool = False  # In shadow mode nothing is sent, and the other fields are empty.


def compute_marker_id(outbox_key: str) -> str:
    return hashlib.sha256(outbox_key.encode()).hexdigest()[:20]


@dataclass(frozen=True)
class WriteContext:
    """The API client for one write, and the marker that identifies an earlier attempt of it."""

    github: RepositoryApi
    marker_id: str
    not_before: datetime

    @property
    def marker(self) -> str:
        return f"<!-- janitor:{self.marker_id} -->"

    def append_marker(self, body: str) -> str:
        return f"{body}\n\n{self.marker}"

    def find_marked_post(self, posts: Iterable[GitHubPost | Pull]) -> WriteResult | None:
        """Find the post with this write's marker.

        Anyone can paste a marker, so only the App's own posts count.
        """
        for post in posts:
            if post.user.login == self.github.app.login and self.marker in post.body:
                return WriteResult.model_validate(post, from_attributes=True)
        return None

    async def post(self, path: str, **data: Any) -> WriteResult:
        return WriteResult.model_validate(
            await self.github.write_client.post(self.github.get_api_path(path), data=data)
        )

    async def patch(self, path: str, **data: Any) -> WriteResult:
        return WriteResult.model_validate(
            await self.github.write_client.patch(self.github.get_api_path(path), data=data)
        )


class GitHubWrite(WriteModel):
    """A change on GitHub that the outbox makes exactly once."""

    KIND: ClassVar[str]  # Stored in the outbox and in some of its keys, so it must never change.
    # Whether it creates content, which GitHub's secondary rate limit restricts.
    is_rate_limited: ClassVar[bool] = True
    opened_subject_kind: ClassVar[SubjectKind | None] = None  # The throttle counts these.
    has_marker: ClassVar[bool] = False  # Whether GitHub shows which outbox key created it.

    @property
    def lock_name(self) -> str:
        """Writes with the same name are sent serially, because each reads what it then changes."""
        return ""

    @abstractmethod
    async def send(self, context: WriteContext) -> WriteResult: ...

    @abstractmethod
    async def find_previous_result(self, context: WriteContext) -> WriteResult | None:
        """Return the result of an earlier attempt, or None if it is safe to send again."""


class IdempotentWrite(GitHubWrite):
    """A write that has the same effect whether it is sent once or twice."""

    async def find_previous_result(self, context: WriteContext) -> WriteResult | None:
        return None
