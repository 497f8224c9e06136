"""Models of the fields that Janitor reads from GitHub's responses."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import AliasChoices, AliasPath, BeforeValidator, Field

from app.core.model import Model
from app.core.requests import Actor, Repository, Subject


class GitHubAccount(Model):
    # An enterprise account has a slug and no login.
    login: str = Field(validation_alias=AliasChoices("login", "slug"))
    type: str = "User"

    def to_actor(self) -> Actor:
        return Actor(login=self.login, is_bot=self.type == "Bot")


NullableText = Annotated[str, BeforeValidator(lambda text: text or "")]
AuthorAccount = Annotated[
    GitHubAccount, BeforeValidator(lambda account: account or {"login": "ghost"})
]
LabelNames = Annotated[
    tuple[str, ...], BeforeValidator(lambda labels: [label["name"].lower() for label in labels])
]


class AppIdentity(Model):
    id: int
    slug: str
    owner: GitHubAccount
    html_url: str

    @property
    def login(self) -> str:
        return f"{self.slug}[bot]"


class Installation(Model):
    id: int
    account: AuthorAccount
    suspended_at: datetime | None = None
    permissions: dict[str, str] = Field(default_factory=dict)


class LoggedDelivery(Model):
    """An entry of the App's webhook delivery log."""

    id: int
    guid: str
    event: str
    status_code: int
    delivered_at: datetime

    @property
    def is_successful(self) -> bool:
        return 200 <= self.status_code < 300


class RepositoryDetails(Model):
    id: int
    name: str
    owner: GitHubAccount
    default_branch: str
    private: bool
    archived: bool = False
    pushed_at: datetime | None = None

    def to_repository(self) -> Repository:
        return Repository(
            id=self.id,
            owner=self.owner.login,
            name=self.name,
            default_branch=self.default_branch,
            private=self.private,
        )


class Issue(Model):
    number: int
    title: str
    body: NullableText = ""
    state: Literal["open", "closed"]
    user: AuthorAccount
    labels: LabelNames = ()  # Lowercased.
    created_at: datetime | None = None
    repository_url: str = ""  # The pull request endpoints omit it.

    def to_subject(self) -> Subject:
        return Subject(
            kind="issue",
            number=self.number,
            title=self.title,
            body=self.body,
            author=self.user.to_actor(),
        )


class PullBranch(Model):
    """The head or base of a pull request."""

    ref: str
    sha: str
    # None if the fork was deleted.
    repository_id: int | None = Field(default=None, validation_alias=AliasPath("repo", "id"))


class Pull(Issue):
    id: int
    node_id: str
    html_url: str
    head: PullBranch
    base: PullBranch
    draft: bool = False
    merged: bool = False  # Listings omit this field.
    merged_at: datetime | None = None
    updated_at: datetime

    @property
    def is_fork(self) -> bool:
        return self.head.repository_id != self.base.repository_id

    def to_subject(self) -> Subject:
        return Subject(
            kind="pull",
            number=self.number,
            title=self.title,
            body=self.body,
            author=self.user.to_actor(),
            head_sha=self.head.sha,
            base=self.base.ref,
        )


class GitHubPost(Model):
    """A comment or a review."""

    id: int
    html_url: str
    body: NullableText = ""
    user: AuthorAccount


class PullReview(GitHubPost):
    """A pull request review with its state, such as `APPROVED`."""

    state: str
    commit_id: NullableText = ""
    submitted_at: datetime | None = None


class CheckRun(Model):
    id: int
    name: str
    status: str
    conclusion: str | None = None
    external_id: NullableText = ""
    html_url: NullableText = ""
    app_id: int | None = Field(default=None, validation_alias=AliasPath("app", "id"))


class DirectoryEntry(Model):
    """An entry of a directory listing from the contents API."""

    path: str
    type: str
    sha: str
    size: int
