"""The requests that comments, labels, schedules and the CLI are all converted to."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue

from app.core.model import Model

SubjectKind = Literal["issue", "pull"]

RequestOrigin = Literal[
    "command",  # A post that addresses Janitor.
    "label",  # A label was added.
    "button",  # A check run's Re-run or action button.
    "push",  # A push to a pull request that has the command's label.
    "auto",  # An event that starts the bot only if its `auto` is on.
    "service",  # Janitor itself, which needs no permission check.
    "terminal",  # A local run.
    "dashboard",  # A dashboard control, which only the operator can use.
]

# The events that a command can subscribe to. An event only means that the state must be read again.
EventType = Literal[
    "issue",  # An issue has changed.
    "pull",  # A pull request, or one of its reviews or threads, has changed.
    "checks",  # A check run, check suite or commit status has finished.
    "push",  # A branch that is not Janitor's has a new head.
    "release",  # A release has changed.
    "job",  # One of Janitor's jobs has ended.
    "sweep",  # Periodic: "sweep.changed", or "sweep.idle" if there are only open pull requests.
]


class Repository(Model):
    id: int
    owner: str
    name: str
    default_branch: str
    private: bool

    @property
    def full_name(self) -> str:
        return f"{self.owner}/{self.name}"


class Actor(Model):
    login: str  # "ghost" for a deleted account, as on GitHub.
    is_bot: bool = False


class Subject(Model):
    """A snapshot of an issue or pull request at the trigger. The job sees no later edit."""

    kind: SubjectKind
    number: int
    title: str = ""
    body: str = ""
    author: Actor | None = None
    head_sha: str | None = None  # Missing from comment events. Request processing fills it in.
    base: str | None = None  # A pull request's base branch, filled in like `head_sha`.


class CommandLocation(Model):
    """Where a command was written, so that it can be acknowledged there."""

    kind: Literal["body", "comment", "review", "review_comment"]
    id: int
    node_id: str = ""
    thread: int | None = None  # For a review comment: the id of its thread's first comment.
    review: int | None = None  # For a review comment: the id of the review that submitted it.


class MergeGroup(Model):
    """A merge queue entry to check: one pull request on top of those ahead of it."""

    ref: str  # refs/heads/gh-readonly-queue/BRANCH/pr-NUMBER-PARENT
    sha: str


# Origins for which a person expects a reply.
USER_ORIGINS: tuple[RequestOrigin, ...] = ("command", "label", "button", "dashboard")


class CommandStamp(Model):
    """A command's name, sender and timestamp, used to order commands."""

    at: datetime
    post: CommandLocation | None = None
    sequence: int = 0  # The inbox row's id; 0 if the request was stored without one.
    command: str = ""
    sender: str = ""
    origin: RequestOrigin = "command"

    @classmethod
    def from_request(cls, request: JobRequest) -> Self:
        return cls(
            at=request.at,
            post=request.post,
            sequence=request.sequence,
            command=request.command,
            sender=request.sender.login,
            origin=request.origin,
        )

    def is_after(self, other: CommandStamp) -> bool:
        """Compare by second, which is GitHub's resolution, then by post, then by inbox row.

        The commands of one comment are stored in their order, so the row also gives the position.
        """
        second = self.at.replace(microsecond=0)
        other_second = other.at.replace(microsecond=0)
        if second != other_second:
            return second > other_second
        if self._is_in_body != other._is_in_body:
            # A description is written before anything else on its subject.
            return other._is_in_body
        post = self.post
        # Each kind of post has its own series of ids.
        if post and other.post and post.kind == other.post.kind and post.id != other.post.id:
            return post.id > other.post.id
        return self.sequence > other.sequence

    @property
    def _is_in_body(self) -> bool:
        return self.post is not None and self.post.kind == "body"


class JobRequest(Model):
    kind: Literal["job"] = "job"
    command: str
    text: str = ""
    options: dict[str, JsonValue] = Field(default_factory=dict)  # Only those that were given.
    origin: RequestOrigin
    installation_id: int
    repository: Repository
    sender: Actor
    at: datetime  # The event's time on GitHub. Deliveries can arrive in any order.
    subject: Subject | None = None
    post: CommandLocation | None = None
    # It is a follow-up of a person's command.
    inherits_user_initiated: bool = Field(default=False, alias="inherits_ask")
    # If set, Janitor replies with this error instead of running the command.
    parse_error: str | None = Field(default=None, alias="problem")
    # Why no agent may run. The request is passed on only so that a check run can report this.
    refusal: str | None = None
    # Its origin would be "push" if the sender had write access.
    is_untrusted_push: bool = Field(default=False, alias="unvouched")
    group: MergeGroup | None = None
    job: int | None = None  # For `stop` or `retry` on a job's dashboard page: that job's id.
    # The subscribed event, such as "issues.closed", "push" or "job.review".
    event_type: str = Field(default="", alias="happening")
    sha: str | None = None  # The commit that was pushed or checked.
    branch: str | None = None  # The branch of `sha`, if the event names one.
    sequence: int = 0  # The inbox row's id. Request processing fills it in.
    # For a job: the newest request for it, such as a `retry`.
    started_by: CommandStamp | None = None
    occurred_at: datetime | None = None  # For a polled event: its own time, which `at` may exceed.
    # Its post may not be meant for Janitor, as with a reply in a thread. It gets no refusal, and
    # its handler decides whether to acknowledge it.
    is_implicit: bool = False
    # The command that passed it on, after the post was deduplicated, counted and acknowledged.
    forwarded_by: str = ""

    @property
    def stamp(self) -> CommandStamp:
        return CommandStamp.from_request(self)

    @property
    def is_user_initiated(self) -> bool:
        """Whether a person triggered this request or its predecessor. If not, it is automatic."""
        return self.inherits_user_initiated or (
            self.origin in (*USER_ORIGINS, "push", "terminal") and not self.sender.is_bot
        )

    @property
    def is_explicit_command(self) -> bool:
        """Whether a post gives this command, which is acknowledged and rate-limited."""
        return self.post is not None and not self.is_implicit and not self.forwarded_by

    @property
    def number(self) -> int | None:
        return self.subject.number if self.subject else None

    @property
    def topic(self) -> str:
        """Requests with one topic are processed serially, unless a command bypasses the backlog."""
        return self.get_topic(self.number)

    def get_topic(self, number: int | None) -> str:
        """Return the topic of issue or pull request `number` in the same repository."""
        return f"{self.repository.id}#{number or ''}"


class InstallationChange(Model):
    """A request to re-read an installation and its repositories."""

    kind: Literal["installation"] = "installation"
    installation_id: int
    owner: str

    @property
    def topic(self) -> str:
        return f"installation {self.installation_id}"


Request = Annotated[JobRequest | InstallationChange, Field(discriminator="kind")]


class RoutingResult(Model):
    """The requests for a webhook delivery, or the reason why there are none."""

    requests: tuple[Request, ...] = ()
    reason: str = ""


class MalformedDeliveryError(ValueError):
    """The body is not a valid payload for its event name."""
