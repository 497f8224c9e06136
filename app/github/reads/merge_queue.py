"""Reads which pull requests a merge group contains."""

import re
from urllib.parse import quote

from pydantic import AliasPath, Field

from app.core.model import Model
from app.core.requests import MergeGroup
from app.github.reads.repository import RepositoryApi

MERGE_GROUP_REF_PATTERN = re.compile(
    r"refs/(?P<queue>heads/gh-readonly-queue/.+/)pr-(?P<number>\d{1,10})-(?P<parent>[0-9a-f]+)"
)


class _GitRef(Model):
    ref: str
    sha: str = Field(validation_alias=AliasPath("object", "sha"))


async def list_merge_group_pulls(github: RepositoryApi, group: MergeGroup) -> list[int]:
    """Return the number of the group's own pull request, then those ahead of it in the queue.

    A group's branch name contains the SHA of its parent commit, which links it to the group ahead.
    """
    ref_match = MERGE_GROUP_REF_PATTERN.fullmatch(group.ref)
    if ref_match is None:
        return []
    refs = await github.read_client.getitem(
        github.get_api_path(f"/git/matching-refs/{quote(ref_match['queue'])}pr-")
    )
    refs_by_sha = {ref.sha: ref.ref for ref in map(_GitRef.model_validate, refs)}
    numbers = []
    while ref_match:
        numbers.append(int(ref_match["number"]))
        ref_match = MERGE_GROUP_REF_PATTERN.fullmatch(refs_by_sha.pop(ref_match["parent"], ""))
    return numbers
