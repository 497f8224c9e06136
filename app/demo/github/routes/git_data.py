"""The Git Data API (blobs, trees, commits and refs), which an App uses to sign commits."""

import binascii
from base64 import b64decode, encodebytes
from datetime import datetime
from typing import Literal
from urllib.parse import quote

import msgspec
from msgspec import UNSET, UnsetType

from app.demo.github.activity import merges, pushes
from app.demo.github.errors import (
    ApiResponseError,
    NotSimulatedError,
    create_forbidden_error,
    create_not_found_error,
    require_found,
)
from app.demo.github.payloads import Json, commits
from app.demo.github.routing import REPOSITORY_PATH, ApiCall, RouteTable, StrictRequestBody
from app.demo.github.state.git import ZERO_SHA, BareRepository, SimulatorGitError, format_identity
from app.demo.github.state.releases import TAG_REF_PREFIX

routes = RouteTable(f"{REPOSITORY_PATH}/git")


class CreateBlobBody(StrictRequestBody):
    content: str
    encoding: Literal["utf-8", "base64"] = "utf-8"


class TreeEntryBody(StrictRequestBody):
    path: str
    mode: Literal["100644", "100755", "040000", "160000", "120000"]
    type: Literal["blob", "tree", "commit"] = "blob"
    sha: str | UnsetType | None = UNSET
    content: str | UnsetType = UNSET


class CreateTreeBody(StrictRequestBody):
    tree: list[TreeEntryBody]
    base_tree: str | None = None


class CommitAuthorBody(StrictRequestBody):
    name: str
    email: str
    date: datetime | None = None

    def __str__(self) -> str:
        return format_identity(self.name, self.email, self.date.timestamp() if self.date else None)


class CreateCommitBody(StrictRequestBody):
    message: str
    tree: str
    parents: list[str] = msgspec.field(default_factory=list)
    author: CommitAuthorBody | None = None
    committer: CommitAuthorBody | None = None


class CreateRefBody(StrictRequestBody):
    ref: str
    sha: str


class UpdateRefBody(StrictRequestBody):
    sha: str
    force: bool = False


@routes.register("GET /blobs/{sha}", "git/get-blob", "contents=read")
async def get_blob(call: ApiCall, sha: str) -> Json | bytes:
    if await _require_git(call).get_object_type(sha) != "blob":
        raise create_not_found_error()
    content = await call.repo.git.read_blob(sha)
    if ".raw" in call.request.headers.get("Accept", ""):
        return content
    encoded = {"size": len(content), "content": encodebytes(content).decode(), "encoding": "base64"}
    return _render_link(call, "blob", sha) | {"node_id": f"B_{sha}"} | encoded


@routes.register("POST /blobs", "git/create-blob", "contents=write", status=201)
async def create_blob(call: ApiCall) -> Json:
    blob = call.parse_body(CreateBlobBody)
    try:
        content = b64decode(blob.content) if blob.encoding == "base64" else blob.content.encode()
    except binascii.Error:
        raise ApiResponseError(422, "content is not valid Base64") from None
    return _render_link(call, "blob", await _require_git(call).write_object("blob", content))


@routes.register("GET /trees/{name:path}", "git/get-tree", "contents=read")
async def get_tree(call: ApiCall, name: str) -> Json:
    git = _require_git(call)
    sha = (
        name
        if await git.get_object_type(name) == "tree"
        else require_found(await git.resolve(name))
    )
    return await _render_tree(
        call, sha, *(("-r", "-t") if call.consume_query_parameter("recursive") else ())
    )


@routes.register("POST /trees", "git/create-tree", "contents=write", status=201)
async def create_tree(call: ApiCall) -> Json:
    git = _require_git(call)
    tree = call.parse_body(CreateTreeBody)
    if not tree.tree:
        raise ApiResponseError(422, "Invalid tree info")
    if tree.base_tree and await git.get_object_type(tree.base_tree) not in ("tree", "commit"):
        raise ApiResponseError(422, "base_tree is not a valid tree oid")
    changes = [await _to_index_entry(git, tree.base_tree, change) for change in tree.tree]
    return await _render_tree(call, await git.write_tree(tree.base_tree, changes))


@routes.register("GET /commits/{sha}", "git/get-commit", "contents=read")
async def get_commit(call: ApiCall, sha: str) -> Json:
    if await _require_git(call).get_object_type(sha) != "commit":
        raise create_not_found_error()
    return await _render_commit(call, sha)


@routes.register("POST /commits", "git/create-commit", "contents=write", status=201)
async def create_commit(call: ApiCall) -> Json:
    git = _require_git(call)
    commit = call.parse_body(CreateCommitBody)
    if await git.get_object_type(commit.tree) != "tree":
        raise ApiResponseError(422, "Tree SHA does not exist")
    if any([await git.get_object_type(parent) != "commit" for parent in commit.parents]):
        raise ApiResponseError(422, "Parent SHA does not exist or is not a commit object")
    if commit.author or commit.committer:
        author = str(commit.author or CommitAuthorBody(call.actor.login, call.actor.email))
        identities = {"author": author, "committer": str(commit.committer or author)}
        sha = await git.write_commit(
            commit.tree, commit.parents, commit.message, **identities, signed=False
        )
    else:
        sha = await merges.create_signed_commit(
            call.repo, call.actor, commit.tree, commit.parents, commit.message
        )
    return await _render_commit(call, sha)


@routes.register("GET /ref/{name:path}", "git/get-ref", "contents=read")
async def get_ref(call: ApiCall, name: str) -> Json:
    require_found(_require_git(call).refs.get(f"refs/{name}"))
    return _render_ref(call, f"refs/{name}")


@routes.register("GET /matching-refs/{name:path}", "git/list-matching-refs", "contents=read")
async def list_matching_refs(call: ApiCall, name: str) -> list[Json]:
    return [
        _render_ref(call, ref)
        for ref in sorted(_require_git(call).refs)
        if ref.startswith(f"refs/{name}")
    ]


@routes.register("POST /refs", "git/create-ref", "contents=write", status=201)
async def create_ref(call: ApiCall) -> Json:
    body = call.parse_body(CreateRefBody)
    if not body.ref.startswith("refs/") or body.ref.count("/") < 2:
        raise ApiResponseError(
            422, "Reference name must start with 'refs/' and have at least two slashes."
        )
    async with call.repo.refs_lock:
        if body.ref in _require_git(call).refs:
            raise ApiResponseError(422, "Reference already exists")
        await _validate_commit(
            call,
            call.repo.git.tagged.get(body.sha, body.sha)
            if body.ref.startswith(TAG_REF_PREFIX)
            else body.sha,
        )
        await _update_ref(call, body.ref, body.sha)
        return _render_ref(call, body.ref)


@routes.register("PATCH /refs/{name:path}", "git/update-ref", "contents=write")
async def update_ref(call: ApiCall, name: str) -> Json:
    update = call.parse_body(UpdateRefBody)
    ref = f"refs/{name}"
    async with call.repo.refs_lock:
        old_sha = _require_ref(call, ref)
        await _validate_commit(call, update.sha)
        if not update.force and not await call.repo.git.is_ancestor(old_sha, update.sha):
            raise ApiResponseError(422, "Update is not a fast forward")
        await _update_ref(call, ref, update.sha)
        return _render_ref(call, ref)


@routes.register("DELETE /refs/{name:path}", "git/delete-ref", "contents=write", status=204)
async def delete_ref(call: ApiCall, name: str) -> None:
    if name == f"heads/{call.repo.default_branch}":
        raise ApiResponseError(422, "Cannot delete the default branch")
    async with call.repo.refs_lock:
        _require_ref(call, f"refs/{name}")
        await _update_ref(call, f"refs/{name}", ZERO_SHA)


def _require_git(call: ApiCall) -> BareRepository:
    if not call.repo.git.refs:
        raise ApiResponseError(409, "Git Repository is empty.")
    return call.repo.git


def _require_ref(call: ApiCall, ref: str) -> str:
    if ref not in _require_git(call).refs:
        raise ApiResponseError(422, "Reference does not exist")
    return call.repo.git.refs[ref]


async def _validate_commit(call: ApiCall, sha: str) -> None:
    if await call.repo.git.get_object_type(sha) != "commit":
        raise ApiResponseError(422, "Object does not exist")


async def _update_ref(call: ApiCall, ref: str, sha: str) -> None:
    if ref.startswith("refs/pull/"):
        raise ApiResponseError(422, "refs/pull/* is read-only.")
    match await pushes.find_violation(call.repo, call.token, ref, sha):
        case pushes.PushViolation("workflows"):
            raise create_forbidden_error("contents=write,workflows=write")
        case pushes.PushViolation("ruleset", reason):
            raise ApiResponseError(422, f"Repository rule violations found\n\n{reason}\n\n")
        case pushes.PushViolation("protection", reason):
            raise ApiResponseError(422, f"Protected branch update failed for {ref}. {reason}")
    try:
        await pushes.update_ref(call.repo, call.actor, ref, sha)
    except SimulatorGitError:
        raise ApiResponseError(422, "Reference update failed") from None


async def _to_index_entry(
    git: BareRepository, base: str | None, change: TreeEntryBody
) -> tuple[str, str, str]:
    if change.type == "tree":
        raise NotSimulatedError("a tree entry that is itself a tree")
    if {"", ".", "..", ".git"} & set(change.path.lower().split("/")):
        raise ApiResponseError(422, "tree.path contains a malformed path component")
    if (change.mode == "160000") != (change.type == "commit"):
        raise ApiResponseError(422, "tree.mode does not match tree.type")
    match change.sha, change.content:
        case UnsetType(), str(content):
            return change.mode, await git.write_object("blob", content.encode()), change.path
        case None, UnsetType():
            if base is None or await git.find_entry(base, change.path) is None:
                raise ApiResponseError(422, "GitRPC::BadObjectState")
            return "0", ZERO_SHA, change.path
        case str(sha), UnsetType():
            if change.type == "blob" and await git.get_object_type(sha) != "blob":
                raise ApiResponseError(422, f"tree.sha {sha} is not a valid blob")
            return change.mode, sha, change.path
    raise ApiResponseError(
        422,
        (
            "Must supply either tree.sha or tree.content. "
            "Request will be rejected if both are present."
        ),
    )


def _render_link(call: ApiCall, object_type: str, sha: str) -> Json:
    return {"sha": sha, "url": f"{call.repo.url}/git/{object_type}s/{sha}"}


async def _render_tree(call: ApiCall, sha: str, *options: str) -> Json:
    listing = [
        {
            "path": path,
            "mode": entry.mode,
            "type": entry.type,
            **_render_link(call, entry.type, entry.sha),
        }
        | ({} if entry.size is None else {"size": entry.size})
        for path, entry in (await call.repo.git.list_entries(sha, *options)).items()
    ]
    return _render_link(call, "tree", sha) | {"tree": listing, "truncated": False}


async def _render_commit(call: ApiCall, sha: str) -> Json:
    commit = await call.repo.git.get_commit(sha)
    return commits.render_commit(call.repo, commit)


def _render_ref(call: ApiCall, ref: str) -> Json:
    sha = call.repo.git.refs[ref]
    object_type = "tag" if sha in call.repo.git.tagged else "commit"
    target = _render_link(call, object_type, sha) | {"type": object_type}
    return {
        "ref": ref,
        "node_id": f"REF_{ref.encode().hex()}",
        "url": f"{call.repo.url}/git/{quote(ref)}",
        "object": target,
    }
