"""Workflow runs of GitHub Actions. Only they report which event started a check suite."""

from collections.abc import Iterable
from datetime import datetime

from cachetools import FIFOCache
from pydantic import AliasPath, Field, field_validator

from app.core.model import Model
from app.github.models import NullableText

MAX_CACHED_RUNS = 5000


class _ListedPull(Model):
    head_branch: str = Field(validation_alias=AliasPath("head", "ref"))


class WorkflowRun(Model):
    """One run of a workflow. Each has a check suite of its own."""

    id: int
    name: NullableText = ""
    path: str
    workflow_id: int
    event: str
    head_branch: NullableText = ""  # The tag's name, if the run is for a tag.
    pull_requests: tuple[_ListedPull, ...] | None = None
    check_suite_id: int | None = None
    created_at: datetime
    status: str | None
    conclusion: str | None

    @field_validator("path")
    @classmethod
    def _remove_ref(cls, path: str) -> str:
        """GitHub may append `@ref` to the workflow file's path."""
        return path.partition("@")[0]

    @property
    def has_test_event(self) -> bool:
        """Scheduled, manual and Dependabot runs attach to a branch's head without testing it."""
        return self.event in ("push", "merge_group") or self.event.startswith("pull_request")

    def is_for_branch(self, branch: str) -> bool:
        """Return whether the run is for `branch`, or for the head of an open pull request."""
        return self.head_branch in (
            branch,
            *(pull.head_branch for pull in self.pull_requests or ()),
        )

    def is_started_by_tag(self, tag: str) -> bool:
        """Return whether creating `tag`, or publishing its release, started the run."""
        return self.head_branch == tag and self.event in ("push", "create", "release")

    def supersedes(self, other: WorkflowRun) -> bool:
        """Return whether this is a later run of the same workflow, event and ref as `other`."""
        return (
            self.workflow_id == other.workflow_id
            and self.event == other.event
            and self.head_branch == other.head_branch
            and self.id > other.id
        )


class WorkflowRunCache:
    """The most recently listed runs, by check suite ID. A run's event and ref never change."""

    def __init__(self) -> None:
        self._runs: FIFOCache[int | None, WorkflowRun] = FIFOCache(maxsize=MAX_CACHED_RUNS)

    def add_runs(self, runs: Iterable[WorkflowRun]) -> None:
        for run in runs:
            self._runs[run.check_suite_id] = run

    def get_run(self, suite_id: int) -> WorkflowRun | None:
        return self._runs.get(suite_id)
