"""Reads issues and their label events."""

from collections.abc import AsyncIterator
from datetime import datetime

from pydantic import AliasPath, ConfigDict, Field

from app.core.errors import JanitorError
from app.core.model import Model
from app.github.errors import GitHubRefusedError
from app.github.models import AuthorAccount, Issue
from app.github.reads.repository import RepositoryApi, format_timestamp

ISSUES_DISABLED_MESSAGES = (
    "Issues are disabled in this repository, so none can be filed.",
    "Enable them under Settings, Features.",
)


class ListedIssue(Issue):
    updated_at: datetime
    state_reason: str | None = None
    pull_request: Model | None = None  # GitHub lists pull requests as issues.


class _IssueSettings(Model):
    has_issues: bool
    archived: bool


async def require_issues_enabled(github: RepositoryApi) -> None:
    """Raise JanitorError unless the repository accepts new issues."""
    settings = await github.fetch_model(_IssueSettings, "")
    if settings.archived:
        raise JanitorError(
            "This repository is archived, so no issue can be filed.", "Unarchive it first."
        )
    if not settings.has_issues:
        raise JanitorError(*ISSUES_DISABLED_MESSAGES)


async def is_issue_deleted(github: RepositoryApi, number: int) -> bool:
    """Return whether issue `number` was deleted, or transferred where the App has no access."""
    try:
        await github.fetch_issue(number)
    except GitHubRefusedError as error:
        if error.status in (404, 410):
            return True
        raise
    return False


async def iter_issues_updated_since(
    github: RepositoryApi, since: datetime | None
) -> AsyncIterator[ListedIssue]:
    """Yield the issues and pull requests updated after `since`, newest first.

    In this order, an issue that changes during pagination shifts the others to later pages, so none
    is skipped.
    """
    path = "/issues?state=all&sort=updated&direction=desc&per_page=100{&since}"
    async for item in github.read_client.getiter(
        github.get_api_path(path), {"since": format_timestamp(since)}
    ):
        yield ListedIssue.model_validate(item)


class LabelEvent(Model):
    model_config = ConfigDict(validate_by_name=False)  # GitHub may send null under the same name.

    id: int
    event: str  # "labeled" or "unlabeled".
    actor: AuthorAccount
    created_at: datetime
    label: str = Field(default="", validation_alias=AliasPath("label", "name"))


async def fetch_label_events(github: RepositoryApi, number: int) -> list[LabelEvent]:
    """Return the label events of issue or pull request `number`, oldest first."""
    events = await github.list_models(LabelEvent, f"/issues/{number}/events")
    label_events = [event for event in events if event.event in ("labeled", "unlabeled")]
    return sorted(label_events, key=lambda event: (event.created_at, event.id))
