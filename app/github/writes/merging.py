"""Writes that merge pull requests."""

import asyncio
from contextlib import suppress
from typing import ClassVar

from app.github.errors import GitHubRefusedError
from app.github.models import Pull
from app.github.reads.branch_rules import MergeMethod
from app.github.reads.merging import PullDetails, fetch_merge_queue_status
from app.github.writes.base import GitHubWrite, IdempotentWrite, WriteContext, WriteResult

ENQUEUE_MUTATION = """
mutation($id: ID!, $head: GitObjectID!) {
  enqueuePullRequest(input: {pullRequestId: $id, expectedHeadOid: $head}) { clientMutationId }
}
"""
DEQUEUE_MUTATION = (
    "mutation($id: ID!) { dequeuePullRequest(input: {id: $id}) { clientMutationId } }"
)
ASYNC_MERGE_POLL_DELAYS_SECONDS = (0.5, 1, 2, 4, 8)


class MergePull(GitHubWrite):
    """Merges a pull request. GitHub rejects the merge unless `head` is still its head."""

    KIND: ClassVar[str] = "Merge"

    is_rate_limited: ClassVar[bool] = False

    number: int
    head: str
    method: MergeMethod
    # Only for the bottom of a stack. Higher up, GitHub would also merge everything below it.
    is_stacked: bool = False

    async def send(self, context: WriteContext) -> WriteResult:
        github = context.github
        payload = {"sha": self.head, "merge_method": self.method}
        if self.is_stacked:
            return await self._merge_asynchronously(context, payload)
        return WriteResult.model_validate(
            await github.write_client.put(
                github.get_api_path(f"/pulls/{self.number}/merge"), data=payload
            )
        )

    async def _merge_asynchronously(
        self, context: WriteContext, payload: dict[str, str]
    ) -> WriteResult:
        """The ordinary endpoint rejects stacked pull requests."""
        github = context.github
        path = github.get_api_path(f"/pulls/{self.number}/merge-async")
        result = await github.write_client.put(
            path, data=payload | {"merge_action": "direct_merge"}
        )
        for delay_seconds in ASYNC_MERGE_POLL_DELAYS_SECONDS:
            if result["status"] != "pending":
                break
            await asyncio.sleep(delay_seconds)
            result = await github.read_client.getitem(f"{path}/{result['details']['uuid']}")
        if result["status"] != "merged":
            message = result["details"]["message"]
            raise GitHubRefusedError(405, f"GitHub has not merged the pull request: {message}")
        return WriteResult(sha=result["details"]["sha"])

    async def find_previous_result(self, context: WriteContext) -> WriteResult | None:
        """Return the result if the merge happened, and raise otherwise.

        The merge is never retried without rereading the branch rules, which may no longer be met.
        """
        pull = await context.github.fetch_model(PullDetails, f"/pulls/{self.number}")
        if pull.merged:
            return WriteResult(sha=pull.merge_commit_sha or "")
        raise GitHubRefusedError(502, "GitHub did not respond to the request to merge.")


class UpdatePullBranch(GitHubWrite):
    """Asks GitHub to merge the base branch into the head branch. GitHub does so asynchronously."""

    KIND: ClassVar[str] = "UpdateBranch"

    number: int
    head: str

    async def send(self, context: WriteContext) -> WriteResult:
        github = context.github
        await github.write_client.put(
            github.get_api_path(f"/pulls/{self.number}/update-branch"),
            data={"expected_head_sha": self.head},
        )
        return WriteResult()

    async def find_previous_result(self, context: WriteContext) -> WriteResult | None:
        pull = await context.github.fetch_pull(self.number)
        return None if pull.head.sha == self.head else WriteResult()


class EnqueuePull(GitHubWrite):
    KIND: ClassVar[str] = "Enqueue"

    number: int
    node_id: str
    head: str

    async def send(self, context: WriteContext) -> WriteResult:
        await context.github.write_client.query(ENQUEUE_MUTATION, id=self.node_id, head=self.head)
        return WriteResult()

    async def find_previous_result(self, context: WriteContext) -> WriteResult | None:
        status = await fetch_merge_queue_status(context.github, self.number)
        return WriteResult() if status.queued else None


class DequeuePull(GitHubWrite):
    KIND: ClassVar[str] = "Dequeue"

    number: int
    node_id: str

    async def send(self, context: WriteContext) -> WriteResult:
        await context.github.write_client.query(DEQUEUE_MUTATION, id=self.node_id)
        return WriteResult()

    async def find_previous_result(self, context: WriteContext) -> WriteResult | None:
        status = await fetch_merge_queue_status(context.github, self.number)
        return None if status.queued else WriteResult()


class DeleteBranch(IdempotentWrite):
    """Deletes `branch`, unless it has moved past `head` or is the base of an open pull request.

    Deleting a base branch would close its pull requests.
    """

    KIND: ClassVar[str] = "DeleteBranch"

    branch: str
    head: str

    async def send(self, context: WriteContext) -> WriteResult:
        github = context.github
        if (
            not await github.list_models(Pull, "/pulls", base=self.branch)
            and await github.fetch_branch_head(self.branch) == self.head
        ):
            # GitHub may have just deleted the branch, or a ruleset may protect it.
            with suppress(GitHubRefusedError):
                await github.write_client.delete(
                    github.get_api_path("/git/refs/heads{/parts*}"),
                    {"parts": self.branch.split("/")},
                )
        return WriteResult()
