"""Reads tags and releases."""

from pydantic import AliasPath, ConfigDict, Field

from app.core.model import Model
from app.github.models import NullableText
from app.github.reads.repository import RepositoryApi


class ReleaseAsset(Model):
    name: str
    state: str
    size: int


class GitHubRelease(Model):
    model_config = ConfigDict(validate_by_name=False)  # GitHub may send null under the same name.

    id: int
    tag_name: str
    html_url: str
    draft: bool
    body: NullableText = ""
    author: str = Field(default="", validation_alias=AliasPath("author", "login"))
    assets: tuple[ReleaseAsset, ...] = ()

    @property
    def uploaded_asset_names(self) -> list[str]:
        """The names of the complete assets. An interrupted upload is also listed in `assets`."""
        return [asset.name for asset in self.assets if asset.state == "uploaded" and asset.size]


async def fetch_tagged_commit(github: RepositoryApi, tag: str) -> str | None:
    """Return the SHA of the commit that `tag` points to, or None if the tag does not exist."""
    reference = await github.fetch_optional_json("/git/ref/tags{/parts*}", parts=tag.split("/"))
    while reference and reference["object"]["type"] == "tag":
        reference = await github.read_client.getitem(
            github.get_api_path(f"/git/tags/{reference['object']['sha']}")
        )
    return reference["object"]["sha"] if reference else None


async def find_release(github: RepositoryApi, tag: str) -> GitHubRelease | None:
    """Return the published release of `tag`, or else its draft with the most assets.

    Drafts appear only in the listing of all releases.
    """
    if published := await github.fetch_optional_json("/releases/tags/{tag}", tag=tag):
        return GitHubRelease.model_validate(published)
    releases = await github.list_models(GitHubRelease, "/releases")
    candidates = [release for release in releases if release.tag_name == tag]
    return min(
        candidates,
        key=lambda release: (release.draft, -len(release.uploaded_asset_names), release.id),
        default=None,
    )
