"""Writes that create commits and move branches."""

from typing import ClassVar

from app.github.writes.base import GitHubWrite, IdempotentWrite, WriteContext, WriteResult

REPOSITORY_ID_QUERY = (
    "query($owner: String!, $name: String!) { repository(owner: $owner, name: $name) { id } }"
)
# Unlike REST, this checks the previous head, so a forced update cannot discard a concurrent push.
REPLACE_REF_MUTATION = """
mutation($id: ID!, $name: GitRefname!, $before: GitObjectID!, $after: GitObjectID!) {
  updateRefs(
    input: {
      repositoryId: $id,
      refUpdates: [{name: $name, beforeOid: $before, afterOid: $after, force: true}]
    }
  ) { clientMutationId }
}
"""


class CreateCommit(IdempotentWrite):
    """Creates a commit of an existing tree. GitHub signs it as the App."""

    KIND: ClassVar[str] = "NewCommit"

    message: str
    tree: str
    parents: tuple[str, ...]

    async def send(self, context: WriteContext) -> WriteResult:
        return await context.post(
            "/git/commits", message=self.message, tree=self.tree, parents=self.parents
        )


class ReplaceBranchHead(GitHubWrite):
    """Force-moves `branch` to `commit`.

    GitHub rejects the update unless the branch is still at `replaces`.
    """

    KIND: ClassVar[str] = "ReplaceBranchHead"

    branch: str
    commit: str
    replaces: str

    async def send(self, context: WriteContext) -> WriteResult:
        github = context.github
        response = await github.read_client.query(
            REPOSITORY_ID_QUERY, owner=github.repository.owner, name=github.repository.name
        )
        ref = f"refs/heads/{self.branch}"
        repository_id = response["repository"]["id"]
        await github.write_client.query(
            REPLACE_REF_MUTATION,
            id=repository_id,
            name=ref,
            before=self.replaces,
            after=self.commit,
        )
        return WriteResult(sha=self.commit)

    async def find_previous_result(self, context: WriteContext) -> WriteResult | None:
        head = await context.github.fetch_branch_head(self.branch)
        return WriteResult(sha=self.commit) if head == self.commit else None
