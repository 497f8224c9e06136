"""The commit that a job starts from, and the change that it proposes."""

from pydantic import Field

from app.core.model import Model

BRANCH_PREFIX = "janitor/"
# Only the release bot checks and changes a branch with this prefix.
RELEASE_BRANCH_PREFIX = f"{BRANCH_PREFIX}release-"


class StartPoint(Model):
    commit: str  # The commit that the work builds on.
    # The target branch's head. Instructions and commands are trusted only from this commit.
    target_commit: str = Field(alias="covered")
    branch: str  # The branch that the change is for.
    base: str | None = None  # For a pull request: its base branch.
    merge_base: str | None = None  # For a pull request: its merge base with `base`.
    base_commit: str | None = None  # For a pull request: the current head of `base`.
    pull: int | None = None  # Janitor's own open pull request that the work adds to.


class Step(Model):
    """One commit to create."""

    content: str  # A scratch commit with the intended tree.
    message: str
    merges: tuple[str, ...] = ()  # Additional parents.


class Proposal(Model):
    steps: tuple[Step, ...]
    title: str
    body: str
    ready: bool  # If False, the pull request is a draft.
    closes: int | None = None
    # A name under BRANCH_PREFIX. The default is derived from the request.
    branch: str | None = None


class DeliveryResult(Model):
    headline: str
    next_step: str = ""
    number: int | None = None  # The pull request's number, if one was opened.
    commits: tuple[str, ...] = ()  # The commits that were created from the steps.
