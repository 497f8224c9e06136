"""Writes that create issues."""

from typing import ClassVar

from app.github.errors import GitHubRefusedError
from app.github.models import GitHubPost
from app.github.reads.issues import ISSUES_DISABLED_MESSAGES
from app.github.reads.repository import format_timestamp
from app.github.writes.base import BodyText, GitHubWrite, TitleText, WriteContext, WriteResult


class _CreatedIssue(GitHubPost):
    number: int


class CreateIssue(GitHubWrite):
    KIND: ClassVar[str] = "NewIssue"

    opened_subject_kind = "issue"
    has_marker: ClassVar[bool] = True

    title: TitleText
    body: BodyText
    labels: tuple[str, ...] = ()

    async def send(self, context: WriteContext) -> WriteResult:
        try:
            return await context.post(
                "/issues",
                title=self.title,
                body=context.append_marker(self.body),
                labels=self.labels,
            )
        except GitHubRefusedError as error:
            if error.status == 410:
                raise GitHubRefusedError(error.status, *ISSUES_DISABLED_MESSAGES) from error
            raise

    async def find_previous_result(self, context: WriteContext) -> WriteResult | None:
        github = context.github
        since = format_timestamp(context.not_before)
        return context.find_marked_post(
            await github.list_models(
                _CreatedIssue, "/issues", creator=github.app.login, state="all", since=since
            )
        )
