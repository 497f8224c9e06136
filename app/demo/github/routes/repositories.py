"""Repository metadata, contents, collaborator permissions and branch rules."""

import os
import posixpath
from base64 import encodebytes
from collections import Counter
from urllib.parse import quote

from app.demo.github.errors import ApiResponseError, NotSimulatedError, require_found
from app.demo.github.payloads import Json, accounts, commits
from app.demo.github.routing import REPOSITORY_PATH, ApiCall, RouteTable
from app.demo.github.state.git import SimulatedTreeEntry

routes = RouteTable(REPOSITORY_PATH)

_MAX_INLINE_CONTENT_BYTES = 1024 * 1024
_MAX_DIRECTORY_ENTRIES = 1000
_LANGUAGES = {
    ".py": "Python",
    ".js": "JavaScript",
    ".ts": "TypeScript",
    ".html": "HTML",
    ".css": "CSS",
}
_PERMISSIONS_BY_ROLE = {
    "admin": "admin",
    "maintain": "write",
    "write": "write",
    "triage": "read",
    "read": "read",
    "": "none",
}


@routes.register("GET", "repos/get", "metadata=read")
async def get_repository(call: ApiCall) -> Json:
    return accounts.render_repository(call.repo) | {"network_count": 0, "subscribers_count": 0}


@routes.register("GET /languages", "repos/list-languages", "metadata=read")
async def list_languages(call: ApiCall) -> Json:
    """Return the bytes per language, largest first. Only a few file extensions are recognized."""
    git = call.repo.git
    sizes = Counter[str]()
    if head := await git.resolve(call.repo.default_branch):
        for path, entry in (await git.list_entries(head, "-r")).items():
            if language := _LANGUAGES.get(posixpath.splitext(path)[1]):
                sizes[language] += entry.size or 0
    return dict(sizes.most_common())


@routes.register("GET /contents", "repos/get-content", "contents=read")
@routes.register("GET /contents/{path:path}", "repos/get-content", "contents=read")
async def get_content(call: ApiCall, path: str = "") -> Json | list[Json] | bytes:
    git = call.repo.git
    ref = call.consume_query_parameter("ref") or call.repo.default_branch
    if not git.refs:
        raise ApiResponseError(404, "This repository is empty.")
    commit = await git.resolve(ref)
    if commit is None:
        raise ApiResponseError(404, f"No commit found for the ref {ref}")
    entry = require_found(await git.find_entry(commit, path))
    if entry.type == "tree":
        children = list((await git.list_entries(entry.sha)).items())[:_MAX_DIRECTORY_ENTRIES]
        return [
            _render_content(call, ref, f"{path}/{name}".lstrip("/"), child)
            for name, child in children
        ]
    if entry.type == "commit":
        raise NotSimulatedError("the contents of a submodule")
    content = await git.read_blob(entry.sha)
    if entry.mode == "120000":
        target = posixpath.normpath(posixpath.join(posixpath.dirname(path), os.fsdecode(content)))
        target_entry = await git.find_entry(commit, target)
        if target_entry is None or not target_entry.mode.startswith("100"):
            return _render_content(call, ref, path, entry) | {"target": os.fsdecode(content)}
        entry = target_entry
        content = await git.read_blob(target_entry.sha)
    if ".raw" in call.request.headers.get("Accept", ""):
        return content
    if len(content) > _MAX_INLINE_CONTENT_BYTES:
        return _render_content(call, ref, path, entry) | {"encoding": "none", "content": ""}
    return _render_content(call, ref, path, entry) | {
        "encoding": "base64",
        "content": encodebytes(content).decode(),
    }


@routes.register(
    "GET /collaborators/{login}/permission",
    "repos/get-collaborator-permission-level",
    "metadata=read",
)
async def get_permission(call: ApiCall, login: str) -> Json:
    account = call.site.accounts.get(login.lower())
    if account is None or account.deleted:
        raise ApiResponseError(404, f"{login} is not a user")
    role = call.repo.roles.get(
        account, "" if call.repo.private or account.type == "Bot" else "read"
    )
    name, _, base = role.partition(":")
    user = accounts.render_user(call.site, account) | {"role_name": name}
    return {"permission": _PERMISSIONS_BY_ROLE[base or name], "role_name": name, "user": user}


@routes.register("GET /rules/branches/{branch:path}", "repos/get-branch-rules", "metadata=read")
async def get_rules(call: ApiCall, branch: str) -> list[Json]:
    _require_paid_plan(call)
    source = {
        "ruleset_source_type": "Repository",
        "ruleset_source": call.repo.full_name,
        "ruleset_id": 1,
    }
    return [
        {
            "type": rule.type,
            **({"parameters": rule.parameters} if rule.parameters else {}),
            **source,
        }
        for rule in call.paginate(call.repo.list_rules(branch))
    ]


@routes.register(
    "GET /branches/{branch:path}/protection", "repos/get-branch-protection", "administration=read"
)
async def get_protection(call: ApiCall, branch: str) -> Json:
    _require_paid_plan(call)
    protection = call.repo.protections.get(branch)
    if protection is None:
        if branch in call.repo.branches:
            raise ApiResponseError(404, "Branch not protected")
        raise ApiResponseError(404, call.site.behaviors.missing_branch_message)
    url = f"{call.repo.url}/branches/{quote(branch)}/protection"
    body: Json = {
        "url": url,
        "required_signatures": {
            "url": f"{url}/required_signatures",
            "enabled": protection.signatures,
        },
        "enforce_admins": {"url": f"{url}/enforce_admins", "enabled": False},
        "required_linear_history": {"enabled": protection.linear},
        "required_conversation_resolution": {"enabled": protection.resolved_threads},
        **{
            name: {"enabled": False}
            for name in ("allow_force_pushes", "allow_deletions", "lock_branch")
        },
    }
    if protection.checks:
        body["required_status_checks"] = {
            "strict": protection.strict,
            "contexts": list(protection.checks),
            "checks": [{"context": name, "app_id": None} for name in protection.checks],
        }
    if protection.approvals is not None:
        body["required_pull_request_reviews"] = {
            "dismiss_stale_reviews": False,
            "require_code_owner_reviews": False,
            "required_approving_review_count": protection.approvals,
        }
    return body


@routes.register("GET /branches/{branch:path}", "repos/get-branch", "contents=read")
async def get_branch(call: ApiCall, branch: str) -> Json:
    repo = call.repo
    url = f"{call.repo.url}/branches/{quote(branch)}"
    if branch not in repo.branches:
        raise ApiResponseError(404, "Branch not found")
    return {
        "name": branch,
        "commit": commits.render_listed_commit(
            repo, await repo.git.get_commit(repo.branches[branch])
        ),
        "_links": {"self": url, "html": f"{repo.html_url}/tree/{quote(branch)}"},
        "protected": branch in repo.protections or bool(repo.list_rules(branch)),
        "protection": {"enabled": branch in repo.protections},
        "protection_url": f"{url}/protection",
    }


def _require_paid_plan(call: ApiCall) -> None:
    if call.repo.free_plan and call.repo.private:
        raise ApiResponseError(
            403, "Upgrade to GitHub Pro or make this repository public to enable this feature."
        )


def _render_content(call: ApiCall, ref: str, path: str, entry: SimulatedTreeEntry) -> Json:
    repo = call.repo
    is_tree = entry.type == "tree"
    links = {
        "self": f"{repo.url}/contents/{quote(path)}?ref={quote(ref)}",
        "git": f"{repo.url}/git/{entry.type}s/{entry.sha}",
        "html": f"{repo.html_url}/{entry.type}/{quote(ref)}/{quote(path)}",
    }
    if is_tree:
        content_type = "dir"
    elif entry.mode == "120000":
        content_type = "symlink"
    else:
        content_type = "file"
    return {
        "name": posixpath.basename(path),
        "path": path,
        "sha": entry.sha,
        "size": entry.size or 0,
        "url": links["self"],
        "html_url": links["html"],
        "git_url": links["git"],
        "download_url": None if is_tree else f"{repo.html_url}/raw/{quote(ref)}/{quote(path)}",
        "type": content_type,
        "_links": links,
    }
