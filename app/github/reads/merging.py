"""Reads the state that decides whether a pull request can be merged."""

from datetime import datetime

from pydantic import AliasPath, Field

from app.core.model import Model
from app.github.models import Pull
from app.github.reads.branch_rules import MergeMethod
from app.github.reads.repository import RepositoryApi

MERGE_QUEUE_STATUS_QUERY = """
query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      has_queue: isMergeQueueEnabled
      queued: isInMergeQueue
      decision: reviewDecision
    }
  }
}
"""
MAX_REBASE_COMMITS = 100


class PullDetails(Pull):
    """A pull request with its mergeability. Fetching it makes GitHub compute `mergeable`."""

    created_at: datetime
    mergeable: bool | None
    mergeable_state: str
    merge_commit_sha: str | None = None  # Until it is merged, GitHub's test merge.
    rebaseable: bool | None = None
    commits: int
    changed_files: int
    head_owner: str = Field(
        default="", validation_alias=AliasPath("head", "repo", "owner", "login")
    )
    stack_base: str | None = Field(default=None, validation_alias=AliasPath("stack", "base", "ref"))

    @property
    def is_stack_bottom(self) -> bool:
        return self.stack_base == self.base.ref

    @property
    def can_be_rebased(self) -> bool:
        return self.rebaseable is not False and self.commits <= MAX_REBASE_COMMITS


class MergeQueueStatus(Model):
    """The merge queue state and review decision, which only GraphQL reports.

    REST shows neither a queue that classic branch protection requires, nor code owner reviews.
    """

    has_queue: bool = False
    queued: bool = False
    decision: str | None = None  # None if the branch requires no review.


class RepositoryMergeOptions(Model):
    archived: bool = False
    # GitHub omits these fields for some callers, and then rejects a disabled method on merge.
    allow_squash_merge: bool | None = None
    allow_merge_commit: bool | None = None
    allow_rebase_merge: bool | None = None

    def is_method_allowed(self, method: MergeMethod) -> bool:
        flags = {
            "squash": self.allow_squash_merge,
            "merge": self.allow_merge_commit,
            "rebase": self.allow_rebase_merge,
        }
        return flags[method] is not False


async def fetch_pull_details(github: RepositoryApi, number: int) -> PullDetails:
    return await github.fetch_model(PullDetails, f"/pulls/{number}")


async def fetch_merge_queue_status(github: RepositoryApi, number: int) -> MergeQueueStatus:
    repository = github.repository
    response = await github.read_client.query(
        MERGE_QUEUE_STATUS_QUERY, owner=repository.owner, name=repository.name, number=number
    )
    return MergeQueueStatus.model_validate(response["repository"]["pullRequest"])
