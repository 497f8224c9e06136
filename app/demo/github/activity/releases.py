"""Creates tag objects, and drafts and publishes releases."""

from app.demo.github.activity import pushes, workflows
from app.demo.github.activity.events import emit_event
from app.demo.github.errors import ApiResponseError, create_validation_error, validate_length
from app.demo.github.payloads import releases as payloads
from app.demo.github.state.accounts import SimulatedAccount, get_current_time
from app.demo.github.state.git import format_identity
from app.demo.github.state.releases import TAG_REF_PREFIX, SimulatedAsset, SimulatedRelease
from app.demo.github.state.repository import SimulatedRepository

_MAX_BODY_CHARACTERS = 125_000


async def create_tag_object(
    repo: SimulatedRepository, actor: SimulatedAccount, name: str, commit: str, message: str
) -> str:
    """Write an annotated tag object and return its SHA. No ref is updated."""
    text = (
        f"object {commit}\ntype commit\ntag {name}\n"
        f"tagger {format_identity(actor.login, actor.email)}\n\n{message}\n"
    )
    sha = await repo.git.write_object("tag", text.encode())
    repo.git.tagged[sha] = commit
    return sha


async def create_release(
    repo: SimulatedRepository,
    actor: SimulatedAccount,
    tag: str,
    *,
    target: str | None,
    name: str | None,
    body: str | None,
    draft: bool,
) -> SimulatedRelease:
    """Create a release. Several drafts may use the same `tag`."""
    validate_length("Release", "body", body, _MAX_BODY_CHARACTERS)
    release = SimulatedRelease(
        repo.site.next_id(), actor, tag, target or repo.default_branch, name, body
    )
    if not draft:
        await publish_release(repo, actor, release)
    repo.releases.append(release)
    return release


async def edit_release(
    repo: SimulatedRepository,
    actor: SimulatedAccount,
    release: SimulatedRelease,
    *,
    tag: str | None,
    body: str | None,
    publishing: bool,
) -> None:
    """Editing a draft without `tag` detaches it from its tag."""
    validate_length("Release", "body", body, _MAX_BODY_CHARACTERS)
    if release.immutable and tag not in (None, release.tag):
        raise create_validation_error(
            "Release", "tag_name", "custom", "tag_name cannot be changed when release is immutable"
        )
    if tag:
        release.tag = tag
    elif release.draft:
        release.tag = f"untagged-{release.id:020x}"
    if publishing and release.draft:
        await publish_release(repo, actor, release)
    release.body = release.body if body is None else body


async def publish_release(
    repo: SimulatedRepository, actor: SimulatedAccount, release: SimulatedRelease
) -> None:
    async with repo.refs_lock:
        if any(other.tag == release.tag and not other.draft for other in repo.releases):
            raise create_validation_error("Release", "tag_name", "already_exists")
        if release.tag not in repo.tags:
            if not (commit := await repo.git.resolve(release.target)):
                raise create_validation_error("Release", "target_commitish")
            await pushes.update_ref(repo, actor, TAG_REF_PREFIX + release.tag, commit)
        release.published_at = get_current_time()
        release.immutable = repo.immutable_releases
    await workflows.trigger_workflows(repo, "release", release.tag)
    emit_event(repo, "release.published", actor, release=payloads.render_release(repo, release))


def upload_asset(
    repo: SimulatedRepository,
    actor: SimulatedAccount,
    release: SimulatedRelease,
    name: str,
    size: int,
    state: str,
) -> None:
    """Add or replace the asset `name`. GitHub sends no webhook for this."""
    if release.immutable:
        raise ApiResponseError(422, "Cannot upload assets to an immutable release.")
    release.assets = [asset for asset in release.assets if asset.name != name]
    release.assets.append(SimulatedAsset(repo.site.next_id(), name, size, state, actor))
