"""Releases, and the objects of annotated tags."""

from typing import Literal

from app.demo.github.activity import releases
from app.demo.github.errors import ApiResponseError, NotSimulatedError, require_found
from app.demo.github.payloads import Json, format_timestamp
from app.demo.github.payloads import releases as payloads
from app.demo.github.routing import REPOSITORY_PATH, ApiCall, RouteTable, StrictRequestBody
from app.demo.github.state.accounts import get_current_time, has_permission

routes = RouteTable(REPOSITORY_PATH)


class CreateTagBody(StrictRequestBody):
    tag: str
    message: str
    object: str
    type: Literal["commit"]


class CreateReleaseBody(StrictRequestBody):
    tag_name: str
    target_commitish: str | None = None
    name: str | None = None
    body: str | None = None
    draft: bool = False
    prerelease: bool = False


class UpdateReleaseBody(StrictRequestBody):
    tag_name: str | None = None
    prerelease: bool | None = None
    body: str | None = None
    draft: bool | None = None
    make_latest: Literal["true", "false", "legacy"] = "true"


@routes.register("POST /git/tags", "git/create-tag", "contents=write", status=201)
async def create_tag(call: ApiCall) -> Json:
    body = call.parse_body(CreateTagBody)
    if await call.repo.git.get_object_type(body.object) != "commit":
        raise ApiResponseError(422, "Could not verify object")
    return await _render_tag(
        call,
        await releases.create_tag_object(
            call.repo, call.actor, body.tag, body.object, body.message
        ),
    )


@routes.register("GET /git/tags/{sha}", "git/get-tag", "contents=read")
async def get_tag(call: ApiCall, sha: str) -> Json:
    return await _render_tag(call, sha)


async def _render_tag(call: ApiCall, sha: str) -> Json:
    repo = call.repo
    commit = require_found(call.repo.git.tagged.get(sha))
    headers, _, message = (await repo.git.run("cat-file", "tag", sha)).decode().partition("\n\n")
    fields = dict(line.split(" ", 1) for line in headers.splitlines())
    name, _, rest = fields["tagger"].partition(" <")
    return {
        "sha": sha,
        "node_id": f"TA_{sha}",
        "url": f"{repo.url}/git/tags/{sha}",
        "tag": fields["tag"],
        "message": message,
        "tagger": {
            "name": name,
            "email": rest.partition(">")[0],
            "date": format_timestamp(get_current_time()),
        },
        "object": {"sha": commit, "type": "commit", "url": f"{repo.url}/git/commits/{commit}"},
    }


@routes.register("GET /releases", "repos/list-releases", "contents=read")
async def list_releases(call: ApiCall) -> list[Json]:
    can_see_drafts = has_permission(call.token.permissions, "contents=write")
    visible_releases = [
        release for release in reversed(call.repo.releases) if can_see_drafts or not release.draft
    ]
    return [
        payloads.render_release(call.repo, release) for release in call.paginate(visible_releases)
    ]


@routes.register("GET /releases/tags/{tag:path}", "repos/get-release-by-tag", "contents=read")
async def get_release_by_tag(call: ApiCall, tag: str) -> Json:
    published = (
        release for release in call.repo.releases if release.tag == tag and not release.draft
    )
    return payloads.render_release(call.repo, require_found(next(published, None)))


@routes.register("POST /releases", "repos/create-release", "contents=write", status=201)
async def create_release(call: ApiCall) -> Json:
    body = call.parse_body(CreateReleaseBody)
    details = {"target": body.target_commitish, "name": body.name, "body": body.body}
    release = await releases.create_release(
        call.repo, call.actor, body.tag_name, draft=body.draft, **details
    )
    release.prerelease = body.prerelease
    return payloads.render_release(call.repo, release)


@routes.register("PATCH /releases/{number:int}", "repos/update-release", "contents=write")
async def update_release(call: ApiCall, number: int) -> Json:
    release = require_found(
        next((release for release in call.repo.releases if release.id == number), None)
    )
    edit = call.parse_body(UpdateReleaseBody)
    if edit.draft and not release.draft:
        raise NotSimulatedError("changing a published release to a draft")
    if edit.prerelease is not None:
        release.prerelease = edit.prerelease
    is_publishing = edit.draft is False
    await releases.edit_release(
        call.repo, call.actor, release, tag=edit.tag_name, body=edit.body, publishing=is_publishing
    )
    return payloads.render_release(call.repo, release)


@routes.register(
    "DELETE /releases/{number:int}", "repos/delete-release", "contents=write", status=204
)
async def delete_release(call: ApiCall, number: int) -> None:
    release = require_found(
        next((release for release in call.repo.releases if release.id == number), None)
    )
    call.repo.releases.remove(release)
