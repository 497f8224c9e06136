"""A repository's issues, pull requests, checks and rules, as dataclasses for tests to inspect."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, ClassVar, Literal

from app.demo.github.state.accounts import (
    SimulatedAccount,
    SimulatedApp,
    format_node_id,
    get_current_time,
)
lazy from app.demo.github.state.repository import SimulatedRepository


@dataclass(eq=False)
class SimulatedLabel:
    id: int
    name: str
    color: str = "ededed"
    description: str | None = None


@dataclass(eq=False)
class SimulatedReaction:
    id: int
    author: SimulatedAccount
    content: str
    created_at: datetime = field(default_factory=get_current_time)


@dataclass(eq=False, kw_only=True)
class SimulatedPost:
    """The base class of issues, pull requests, comments and reviews."""

    PREFIX: ClassVar[str]

    repository: SimulatedRepository = field(repr=False)
    id: int = field(init=False, repr=False)
    author: SimulatedAccount
    body: str
    earlier_bodies: list[str] = field(default_factory=list, repr=False)
    edited_at: datetime | None = field(default=None, repr=False)
    edit_times: list[datetime] = field(default_factory=list, repr=False)
    is_minimized: bool = field(default=False, repr=False)
    reactions: list[SimulatedReaction] = field(default_factory=list, repr=False)
    created_at: datetime = field(default_factory=get_current_time, repr=False)
    updated_at: datetime = field(default_factory=get_current_time, repr=False)

    def __post_init__(self) -> None:
        self.id = self.repository.site.next_id()
        self.repository.site.posts[self.node_id] = self

    @property
    def node_id(self) -> str:
        return format_node_id(self.PREFIX, self.id)

    @property
    def by_app(self) -> bool:
        return self.author is self.repository.site.app.bot

    @property
    def emoji(self) -> list[str]:
        """The reactions by their REST names, such as `eyes`."""
        return [reaction.content for reaction in self.reactions]


@dataclass(eq=False, kw_only=True)
class SimulatedIssue(SimulatedPost):
    PREFIX = "I"

    number: int
    title: str
    state: str = "open"
    state_reason: str | None = None
    closed_at: datetime | None = field(default=None, repr=False)
    labels: list[str] = field(default_factory=list)
    comments: list[SimulatedComment] = field(default_factory=list, repr=False)
    events: list[SimulatedIssueEvent] = field(default_factory=list, repr=False)

    @property
    def app_comments(self) -> list[SimulatedComment]:
        return [comment for comment in self.comments if comment.by_app]


@dataclass(eq=False)
class SimulatedIssueEvent:
    id: int
    issue: SimulatedIssue = field(repr=False)
    name: str
    actor: SimulatedAccount
    label: str | None
    created_at: datetime = field(default_factory=get_current_time)


@dataclass(eq=False, kw_only=True)
class SimulatedComment(SimulatedPost):
    PREFIX = "IC"

    issue: SimulatedIssue = field(repr=False)


@dataclass(eq=False, kw_only=True)
class SimulatedPull(SimulatedIssue):
    PREFIX = "PR"

    source: SimulatedRepository = field(repr=False)  # The repository of the head branch.
    head: str
    base: str
    draft: bool
    head_sha: str = ""
    base_sha: str = ""  # As on GitHub, this is updated only when the head changes.
    commits: list[str] = field(default_factory=list, repr=False)
    # Includes commits that a force-push removed.
    known_commits: set[str] = field(default_factory=set, repr=False)
    additions: int = 0
    deletions: int = 0
    changed_files: int = 0
    # Keyed by `base_and_head_shas`. None while the test merge is running.
    merges_cleanly: dict[tuple[str, str], bool | None] = field(default_factory=dict, repr=False)
    # The values of `base_and_head_shas` at which the head is behind the base.
    behind_at: set[tuple[str, str]] = field(default_factory=set, repr=False)
    merge_group_ref: str | None = None  # Set while the pull request is in the merge queue.
    lag_requests: int = 0  # How many more requests get a 404 because it is new.
    # The pull requests of its stack, bottom first. Empty unless it is stacked.
    stack: list[SimulatedPull] = field(default_factory=list, repr=False)
    merged_by: SimulatedAccount | None = None
    merge_commit: str | None = None
    reviews: list[SimulatedReview] = field(default_factory=list, repr=False)
    threads: list[SimulatedThread] = field(default_factory=list, repr=False)

    @property
    def merged(self) -> bool:
        return self.merge_commit is not None

    @property
    def base_and_head_shas(self) -> tuple[str, str]:
        return self.repository.branches.get(self.base, self.base_sha), self.head_sha

    @property
    def review_comments(self) -> list[SimulatedReviewComment]:
        return [comment for review in self.reviews for comment in review.comments]


@dataclass(eq=False, kw_only=True)
class SimulatedReview(SimulatedPost):
    PREFIX = "PRR"

    pull: SimulatedPull = field(repr=False)
    state: str
    commit_id: str
    comments: list[SimulatedReviewComment] = field(default_factory=list)


@dataclass(frozen=True)
class ThreadPosition:
    commit_id: str
    path: str
    line: int
    start_line: int | None = None
    side: str = "RIGHT"
    start_side: str | None = None


@dataclass(eq=False)
class SimulatedThread:
    original: ThreadPosition
    current: ThreadPosition | None  # None if the thread is outdated.
    diff_hunk: str = field(repr=False)
    comments: list[SimulatedReviewComment] = field(default_factory=list, repr=False)
    resolved_by: SimulatedAccount | None = None

    @property
    def resolved(self) -> bool:
        return self.resolved_by is not None


@dataclass(eq=False, kw_only=True)
class SimulatedReviewComment(SimulatedPost):
    PREFIX = "PRRC"

    review: SimulatedReview = field(repr=False)
    thread: SimulatedThread

    @property
    def path(self) -> str:
        return (self.thread.current or self.thread.original).path

    @property
    def line(self) -> int | None:
        return self.thread.current.line if self.thread.current else None


@dataclass(frozen=True)
class SimulatedWorkflow:
    """A workflow that GitHub queues when a tag is pushed, or when a release is published."""

    name: str
    event: Literal["push", "release"] = "push"
    tags: str = "*"
    delay_seconds: float = 0  # The delay before the API lists its run.


@dataclass(eq=False)
class SimulatedCheckSuite:
    id: int
    repository: SimulatedRepository = field(repr=False)
    app: SimulatedApp
    head_sha: str
    runs: list[SimulatedCheckRun] = field(default_factory=list, repr=False)
    # A job has no check run until the jobs in its `needs` have finished.
    has_pending_jobs: bool = False
    workflow: str = "CI"
    event: str = "push"
    ref: str | None = None  # The run's branch or tag. Defaults to a branch at `head_sha`.
    # The conclusion if no job started, such as `action_required` while it awaits approval.
    halt: str | None = None
    created_at: datetime = field(default_factory=get_current_time)


@dataclass(eq=False)
class SimulatedCheckRun:
    id: int
    suite: SimulatedCheckSuite = field(repr=False)
    name: str
    head_sha: str
    status: str = "queued"
    conclusion: str | None = None
    title: str | None = None
    summary: str | None = None
    text: str | None = None
    annotations: list[dict[str, Any]] = field(default_factory=list)
    actions: list[dict[str, str]] = field(default_factory=list)
    external_id: str = ""
    details_url: str | None = None
    steps: dict[str, str] = field(default_factory=dict, repr=False)  # Conclusions by step name.
    started_at: datetime = field(default_factory=get_current_time, repr=False)
    completed_at: datetime | None = field(default=None, repr=False)
    log: str | None = field(default=None, repr=False)  # Only GitHub Actions jobs have a log.


@dataclass(eq=False)
class SimulatedStatus:
    id: int
    sha: str
    context: str
    state: str
    description: str | None
    created_at: datetime = field(default_factory=get_current_time)


@dataclass(frozen=True)
class SimulatedRule:
    """One rule of a ruleset, on the branches that match a glob."""

    type: str
    branches: str
    parameters: dict[str, Any]


@dataclass(frozen=True)
class SimulatedProtection:
    """Classic protection of one branch."""

    checks: tuple[str, ...] = ()
    strict: bool = False
    approvals: int | None = None  # None means that no pull request is required.
    signatures: bool = False
    resolved_threads: bool = False
    linear: bool = False
    queue: bool = False  # The merge queue setting, which only GraphQL exposes.
