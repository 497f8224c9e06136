"""The release bot's records."""

from datetime import datetime
from typing import ClassVar, Literal, Self

from pydantic import Field

from app.core.model import Model
from app.core.record import Record, format_record_key
from app.domain.ci.release_triggers import UnreleasedChange
from app.domain.versions import Bump, VersionTag

ReleaseStage = Literal["preparing", "merging", "checking", "publishing", "verifying"]


def get_release_record_key(*, shadow: bool) -> str:
    """Keep shadow state separate, because its writes never reached GitHub."""
    return format_record_key(shadow=shadow)


class ExpectedWorkflows(Model):
    """The paths of the workflow files that run during a release."""

    on_tag: tuple[str, ...] = ()
    after_tag_runs: tuple[str, ...] = ()  # Chained to `on_tag` by `workflow_run`.
    on_publication: tuple[str, ...] = ()
    uploads_after_publication: bool = False  # One of `on_publication` may add assets.


class ReleaseInspection(Model):
    """The result of inspecting `commit` before it is released as `tag`."""

    tag: str
    commit: str
    version_error: str = ""  # Names a version file that does not match the tag.
    skip_marker: str | None = None
    workflows: ExpectedWorkflows = Field(default_factory=ExpectedWorkflows)


class ActiveRelease(Record):
    """The release in progress. Only the handler of ADVANCE_RELEASE_COMMAND writes it."""

    KIND: ClassVar[str] = "release under way"

    id: str
    since: datetime  # When `stage` began, or when a person last requested the release.
    stage: ReleaseStage = "preparing"
    # The issues and pull requests on which it was requested.
    requested_on: tuple[int, ...] = Field(default=(), alias="askers")
    version_request: str = Field(default="", alias="wish")
    trigger: str = ""  # Why it started automatically.
    attempt: str = ""  # Part of its outbox keys, so that a new request retries the writes.
    blocked: bool = False  # A permanent error stopped it, until a person requests it again.
    replan: bool = False  # A different version has been requested.

    task: str = ""  # The command of the job that it waits for.
    task_count: int = Field(default=0, alias="tasks")
    sized: bool = False  # The agent has been asked for the version bump.
    proposed: Bump | None = None
    rationale: str = ""

    tag: str = ""
    previous: str = ""
    reason: str = ""
    notes: str = ""
    commit: str = ""  # The branch's head when the release was planned.
    covers: datetime | None = None
    pulls: tuple[int, ...] = ()
    commits: tuple[str, ...] = ()

    pull: int | None = None  # The preparation pull request.
    pull_head: str = ""
    pull_base: str = ""  # The last commit that its changelog covers.
    taken_over: bool = False  # Someone else has pushed to `pull`.

    skip_marker: str = ""  # The marker of the head that `pull` replaces so that CI runs.
    skipped_head: str = ""  # The branch's head, if it has a skip marker and follows `commit`.
    inspection: ReleaseInspection | None = None
    rejection: str = ""  # The attempt and commit that an inspection last rejected.
    idle_since: datetime | None = None  # Since when, after tagging, no check has been running.
    published_by_app: bool = False

    @property
    def current_inspection(self) -> ReleaseInspection | None:
        """The inspection, unless the tag or the commit has changed since."""
        inspection = self.inspection
        if inspection and (inspection.tag, inspection.commit) == (self.tag, self.commit):
            return inspection
        return None

    @property
    def expected_workflows(self) -> ExpectedWorkflows:
        inspection = self.current_inspection
        return inspection.workflows if inspection else ExpectedWorkflows()

    @property
    def is_prerelease(self) -> bool:
        tag = VersionTag.parse(self.tag)
        return tag is not None and tag.version.is_prerelease

    @property
    def task_name(self) -> str:
        return f"{self.id}/{self.task_count}"

    @property
    def is_tagged(self) -> bool:
        return self.stage in ("publishing", "verifying")

    def is_linked_to(self, number: int) -> bool:
        return number in (*self.requested_on, self.pull)

    def with_stage(self, stage: ReleaseStage, current_time: datetime) -> Self:
        return self if stage == self.stage else self.replace(stage=stage, since=current_time)

    def with_task(self, command: str) -> Self:
        return self.replace(task=command, task_count=self.task_count + 1)


class ReleaseCancellation(Record):
    """A `stop` command, which takes effect before its own request has left the queue."""

    KIND: ClassVar[str] = "release cancellation"

    release: str
    attempt: str


class ReleaseJobResult(Record):
    """A release job's result: the release as the job read it, with the job's updates."""

    KIND: ClassVar[str] = "release plan"

    release: ActiveRelease
    result: Literal["nothing", "unsized", "sized", "pull", "ready", "shadowed", "inspected"]


class UnreleasedCommits(Record):
    """The commits since the previous release, as input for the release triggers."""

    KIND: ClassVar[str] = "release watch"

    head: str = ""
    previous: str = ""
    last_release: datetime | None = None
    waiting_since: datetime | None = None
    # By commit. None for a commit that counts only for the `release.after` trigger.
    changes: dict[str, UnreleasedChange | None] = Field(default_factory=dict, alias="arrivals")


class PublishedRelease(Record):
    """A verified release, keyed by its tag. The latest is also kept under the empty key."""

    KIND: ClassVar[str] = "shipped release"

    tag: str
    commit: str
    url: str
    at: datetime
    pulls: tuple[int, ...] = ()  # Those named in its commit messages, and its preparation.
    commits: tuple[str, ...] = ()
    covers: datetime  # It includes everything that was merged by this time.
