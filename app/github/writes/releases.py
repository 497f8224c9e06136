"""Writes that create tags and releases."""

from typing import Annotated, ClassVar

from app.github.errors import GitHubRefusedError
from app.github.reads.releases import GitHubRelease, fetch_tagged_commit, find_release
from app.github.writes.base import (
    GitHubWrite,
    IdempotentWrite,
    WriteContext,
    WriteResult,
    create_sanitizing_validator,
)

# GitHub's limit is 125,000 characters.
ReleaseNotesText = Annotated[str, create_sanitizing_validator(120_000, markdown=True)]


class CreateTag(GitHubWrite):
    """Creates an annotated tag, which `git describe` requires. It never moves an existing tag."""

    KIND: ClassVar[str] = "NewTag"

    name: str
    commit: str

    async def send(self, context: WriteContext) -> WriteResult:
        tag = await context.post(
            "/git/tags", tag=self.name, message=self.name, object=self.commit, type="commit"
        )
        try:
            await context.post("/git/refs", ref=f"refs/tags/{self.name}", sha=tag.sha)
        except GitHubRefusedError as error:
            if result := await self.find_previous_result(context):  # It was created concurrently.
                return result
            remedy = (
                error.next_step
                or "If a tag ruleset forbids it, add the App to that ruleset's bypass list."
            )
            raise GitHubRefusedError(error.status, error.cause, remedy) from error
        return WriteResult(sha=self.commit)

    async def find_previous_result(self, context: WriteContext) -> WriteResult | None:
        commit = await fetch_tagged_commit(context.github, self.name)
        return WriteResult(sha=commit) if commit else None


class CreateDraftRelease(GitHubWrite):
    """Creates a draft release. The tag already exists, so no target commit is sent."""

    KIND: ClassVar[str] = "NewDraft"

    tag: str
    notes: ReleaseNotesText
    is_prerelease: bool = False

    async def send(self, context: WriteContext) -> WriteResult:
        return await context.post(
            "/releases",
            tag_name=self.tag,
            name=self.tag,
            body=self.notes,
            draft=True,
            prerelease=self.is_prerelease,
        )

    async def find_previous_result(self, context: WriteContext) -> WriteResult | None:
        release = await find_release(context.github, self.tag)
        return WriteResult(id=release.id, html_url=release.html_url) if release else None


class PublishRelease(GitHubWrite):
    KIND: ClassVar[str] = "Publication"

    id: int
    tag: str
    notes: ReleaseNotesText | None = None  # None keeps the draft's notes.
    is_prerelease: bool = False

    async def send(self, context: WriteContext) -> WriteResult:
        fields: dict[str, str | bool] = {
            # GitHub renames a draft's tag to `untagged-…` if `tag_name` is omitted.
            "tag_name": self.tag,
            "draft": False,
            "make_latest": "legacy",  # A release of an older line does not become the latest.
        }
        if self.notes is not None:
            fields["body"] = self.notes
        if self.is_prerelease:
            fields |= {"prerelease": True, "make_latest": "false"}
        return await context.patch(f"/releases/{self.id}", **fields)

    async def find_previous_result(self, context: WriteContext) -> WriteResult | None:
        release = await find_release(context.github, self.tag)
        if release is None or release.draft:
            return None
        return WriteResult(id=release.id, html_url=release.html_url)


class DeleteDraftRelease(IdempotentWrite):
    """Deletes the App's unused draft of `tag`, after someone else has published a release of it."""

    KIND: ClassVar[str] = "DraftDeletion"

    tag: str

    async def send(self, context: WriteContext) -> WriteResult:
        github = context.github
        for release in await github.list_models(GitHubRelease, "/releases"):
            is_own_draft = release.draft and release.author == github.app.login
            if is_own_draft and release.tag_name == self.tag and not release.assets:
                await github.write_client.delete(github.get_api_path(f"/releases/{release.id}"))
        return WriteResult()
