"""Reads and compares commits through the API, for callers that have no clone."""

from pydantic import AliasPath, Field

from app.core.model import Model
from app.domain.records.pulls.divergence import Divergence
from app.github.models import Pull
from app.github.reads.repository import RepositoryApi


class ParentCommit(Model):
    sha: str


class GitHubCommit(Model):
    sha: str
    message: str
    tree: str = Field(validation_alias=AliasPath("tree", "sha"))
    parents: tuple[ParentCommit, ...]


async def fetch_commit(github: RepositoryApi, sha: str) -> GitHubCommit:
    return await github.fetch_model(GitHubCommit, f"/git/commits/{sha}")


async def fetch_commit_messages(github: RepositoryApi, base: str, head: str) -> dict[str, str]:
    """Return the messages of the commits that `head` has and `base` lacks, by SHA."""
    pages = github.read_client.getiter(
        github.get_api_path(f"/compare/{base}...{head}?per_page=100"), iterable_key="commits"
    )
    return {commit["sha"]: commit["commit"]["message"] async for commit in pages}


async def fetch_base_commit(github: RepositoryApi, pull: Pull) -> str:
    """Return the head of the base branch of `pull`.

    `pull.base.sha` does not follow pushes to that branch.
    """
    return await github.fetch_branch_head(pull.base.ref) or pull.base.sha


async def fetch_divergence(github: RepositoryApi, *, base: str, head: str) -> Divergence:
    """Return the merge base of two SHAs, and the number of commits that only `head` has."""
    comparison = await github.fetch_optional_json(f"/compare/{base}...{head}?per_page=1")
    if comparison is None:
        return Divergence()
    return Divergence(
        merge_base=comparison["merge_base_commit"]["sha"], commit_count=comparison["ahead_by"]
    )


async def is_ancestor(github: RepositoryApi, *, ancestor: str, descendant: str) -> bool:
    """Return whether the commit `ancestor` is in the history of the commit `descendant`."""
    divergence = await fetch_divergence(github, base=descendant, head=ancestor)
    return divergence.merge_base == ancestor


async def contains_commit(github: RepositoryApi, head: str, commit: str) -> bool:
    """Return whether `commit` is in the history of `head`."""
    comparison = await github.fetch_optional_json(f"/compare/{commit}...{head}")
    return bool(comparison) and comparison["behind_by"] == 0
