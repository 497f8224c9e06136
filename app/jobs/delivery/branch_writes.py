"""The outbox writes that put commits on a GitHub branch: a git push, or signed API commits."""

import base64
from typing import Any, ClassVar
from urllib.parse import urlsplit

from pydantic import ConfigDict, Field

from app.git.remote import (
    WORKFLOWS_REJECTION_CAUSE,
    WORKFLOWS_REJECTION_NEXT_STEP,
    GitRemote,
    PushRejectedError,
)
from app.git.repository import GitIdentity, GitRepository
from app.github.errors import GitHubRefusedError
from app.github.reads.repository import RepositoryApi
from app.github.writes.base import IdempotentWrite, WriteContext, WriteResult
from app.github.writes.commits import ReplaceBranchHead

SUBMODULE_MODE = "160000"


def get_git_remote(github: RepositoryApi) -> GitRemote:
    return GitRemote(f"{github.web_url}.git", github.token.get_token)


async def fetch_app_author(github: RepositoryApi) -> GitIdentity:
    """Return the identity by which GitHub attributes a commit to the App."""
    login = github.app.login
    host = urlsplit(github.web_url).hostname
    user_id = await github.fetch_bot_user_id()
    return GitIdentity(name=login, email=f"{user_id}+{login}@users.noreply.{host}")


class _CommitWrite(IdempotentWrite):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    git: GitRepository = Field(exclude=True)
    commit: str


class PushBranch(_CommitWrite):
    """Force-pushes only over `replaces`, Janitor's own commit, so it removes nobody else's."""

    KIND: ClassVar[str] = "Push"

    is_rate_limited: ClassVar[bool] = False

    branch: str
    replaces: str | None = None

    async def send(self, context: WriteContext) -> WriteResult:
        await self.git.push(
            get_git_remote(context.github), self.commit, self.branch, replaces=self.replaces
        )
        return WriteResult(sha=self.commit)


class CreateSignedCommit(_CommitWrite):
    """Recreates a commit through the REST API, which signs it and, unlike GraphQL, keeps modes."""

    KIND: ClassVar[str] = "SignedCommit"

    previous: str  # The local parent of `commit`.
    parents: tuple[str, ...]  # The parents' SHAs on GitHub.
    message: str

    async def send(self, context: WriteContext) -> WriteResult:
        entries = await self._upload_changed_files(context)
        output = await self.git.run(
            "rev-parse", f"{self.previous}^{{tree}}", f"{self.commit}^{{tree}}"
        )
        base_tree, expected_tree = output.text.split()
        # A merge that keeps our side changes no file, and GitHub rejects an empty list.
        if entries:
            created_tree = await context.post("/git/trees", base_tree=base_tree, tree=entries)
            if created_tree.sha != expected_tree:
                raise GitHubRefusedError(
                    422,
                    "The tree that GitHub built for the signed commit "
                    "is not the one that was tested.",
                )
        # Without an author or committer, GitHub signs the commit as the App.
        return await context.post(
            "/git/commits", message=self.message, tree=expected_tree, parents=self.parents
        )

    async def _upload_changed_files(self, context: WriteContext) -> list[dict[str, Any]]:
        """Upload the new blobs, and return the tree entries that differ from `previous`."""
        # GitHub already has the blobs that a merge brings in.
        existing_blobs: set[str] = set()
        for parent in self.parents[1:]:
            merged_diff = await self.git.diff(self.previous, parent)
            existing_blobs.update(file.blob for file in merged_diff.files)
        entries: dict[str, dict[str, Any]] = {}
        for file in (await self.git.diff(self.previous, self.commit)).files:
            if file.status in ("deleted", "renamed"):
                deletion = {"mode": file.old_mode, "type": "blob", "sha": None}
                entries.setdefault(file.old_path, deletion)
            if file.mode == SUBMODULE_MODE:
                entries[file.path] = {"mode": file.mode, "type": "commit", "sha": file.blob}
            elif file.status != "deleted":
                if file.blob not in existing_blobs:
                    content = base64.b64encode(await self.git.read_blob(file.blob)).decode()
                    await context.post("/git/blobs", content=content, encoding="base64")
                entries[file.path] = {"mode": file.mode, "type": "blob", "sha": file.blob}
        return [{"path": path, **entry} for path, entry in entries.items()]


class MoveBranch(IdempotentWrite):
    """Creates a branch, fast-forwards it, or replaces its head if that is `replaces`."""

    KIND: ClassVar[str] = "MoveBranch"

    branch: str
    commit: str
    replaces: str | None = None

    async def send(self, context: WriteContext) -> WriteResult:
        github = context.github
        head = await github.fetch_branch_head(self.branch)
        if head and head == self.replaces:
            write = ReplaceBranchHead(branch=self.branch, commit=self.commit, replaces=head)
            return await write.send(context)
        if head is None:
            await self._create_branch(context)
            return WriteResult(sha=self.commit)
        try:
            path = github.get_api_path("/git/refs/heads{/parts*}")
            await github.write_client.patch(
                path, {"parts": self.branch.split("/")}, data={"sha": self.commit}
            )
        except GitHubRefusedError as error:
            if "fast forward" in error.cause:
                raise PushRejectedError(
                    f"Someone else pushed to `{self.branch}` meanwhile.", reason="moved"
                ) from error
            raise
        return WriteResult(sha=self.commit)

    async def _create_branch(self, context: WriteContext) -> None:
        try:
            await context.post("/git/refs", ref=f"refs/heads/{self.branch}", sha=self.commit)
        except GitHubRefusedError as error:
            if error.status == 403 and "workflow" in error.next_step:
                cause = WORKFLOWS_REJECTION_CAUSE.format(branch=self.branch)
                raise PushRejectedError(
                    cause, WORKFLOWS_REJECTION_NEXT_STEP, reason="workflows"
                ) from error
            raise
