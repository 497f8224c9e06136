"""Merges pull requests and updates their branches. The App cannot bypass any branch rule."""

from typing import Literal
from uuid import uuid4

from app.demo.github import protections
from app.demo.github.activity import merges
from app.demo.github.errors import ApiResponseError, NotSimulatedError, require_found
from app.demo.github.payloads import Json
from app.demo.github.routes.pulls import require_pull
from app.demo.github.routing import REPOSITORY_PATH, ApiCall, RouteTable, StrictRequestBody
from app.demo.github.state.accounts import has_permission
from app.demo.github.state.records import SimulatedPull

routes = RouteTable(f"{REPOSITORY_PATH}/pulls")


class MergePullBody(StrictRequestBody):
    sha: str | None = None
    merge_method: merges.SimulatedMergeMethod = "merge"


class AsyncMergeBody(MergePullBody):
    merge_action: Literal["direct_merge"] = "direct_merge"


class UpdateBranchBody(StrictRequestBody):
    expected_head_sha: str | None = None


@routes.register("PUT /{number:int}/merge", "pulls/merge", "contents=write")
async def merge_pull(call: ApiCall, number: int) -> Json:
    pull = require_pull(call, number)
    if pull.stack:
        raise ApiResponseError(405, "Stacked pull requests must be merged asynchronously.")
    sha = await _merge_if_allowed(call, pull, call.parse_body(MergePullBody))
    return {"sha": sha, "merged": True, "message": "Pull Request successfully merged"}


@routes.register("PUT /{number:int}/merge-async", "pulls/merge-async", "contents=write", status=202)
async def start_async_merge(call: ApiCall, number: int) -> Json:
    pull = require_pull(call, number)
    body = call.parse_body(AsyncMergeBody)
    if pull.stack and pull is not pull.stack[0]:
        raise NotSimulatedError("a merge that also merges the pull requests below it in a stack")
    uuid = str(uuid4())
    details = {
        "message": "Merge request enqueued.",
        "uuid": uuid,
        "merge_method": body.merge_method,
        "merge_action": body.merge_action,
        "expected_head_sha": body.sha or pull.head_sha,
    }
    pending_result: Json = {"status": "pending", "details": details}
    results = call.repo.async_merge_results
    results[uuid] = pending_result

    async def run_merge() -> None:
        try:
            sha = await _merge_if_allowed(call, pull, body)
        except ApiResponseError as error:
            results[uuid] = {"status": "failed", "details": {"message": error.body["message"]}}
        else:
            merge_details = {"message": "Pull request was merged.", "sha": sha}
            results[uuid] = {"status": "merged", "details": merge_details}

    call.site.background.start(run_merge())
    return pending_result


@routes.register(
    "GET /{number:int}/merge-async/{uuid}", "pulls/get-merge-async-result", "contents=write"
)
async def get_async_merge_result(call: ApiCall, number: int, uuid: str) -> Json:
    require_pull(call, number)
    return require_found(call.repo.async_merge_results.get(uuid))


async def _merge_if_allowed(call: ApiCall, pull: SimulatedPull, body: MergePullBody) -> str:
    if body.sha not in (None, pull.head_sha):
        raise ApiResponseError(409, "Head branch was modified. Review and try the merge again.")
    if not protections.is_method_allowed(pull, body.merge_method):
        raise ApiResponseError(
            405, f"{body.merge_method.title()} merges are not allowed on this repository."
        )
    if not await call.repo.git.is_ancestor(*pull.base_and_head_shas):
        pull.behind_at.add(pull.base_and_head_shas)
    violations = protections.list_violations(pull)
    if protections.needs_branch_update(pull):
        violations.append("The head branch is not up to date with the base branch.")
    if protections.has_merge_queue(pull):
        violations.append("Changes must be made through the merge queue")
    if violations:
        raise ApiResponseError(
            405, "\n\n".join(["Repository rule violations found", *violations, ""])
        )
    if pull.source is not call.repo:
        await _require_workflows_permission(call, pull, "...".join(pull.base_and_head_shas))
    return await merges.merge_pull(pull, call.actor, body.merge_method)


@routes.register(
    "PUT /{number:int}/update-branch", "pulls/update-branch", "pull_requests=write", status=202
)
async def update_branch(call: ApiCall, number: int) -> Json:
    pull = require_pull(call, number)
    git = call.repo.git
    base, head = pull.base_and_head_shas
    if call.parse_body(UpdateBranchBody).expected_head_sha not in (None, head):
        raise ApiResponseError(422, "expected head sha didn't match current head ref.")
    if not (
        pull.source.is_accessible_with(call.token)
        and has_permission(call.token.permissions, "contents=write")
    ):
        raise ApiResponseError(403, "user doesn't have permission to update head repository")
    if await git.is_ancestor(base, head):
        raise ApiResponseError(422, "There are no new commits on the base branch.")
    tree = await git.merge_trees(head, base)
    if tree is None:
        raise ApiResponseError(422, "merge conflict between base and head")
    await _require_workflows_permission(call, pull, f"{head}...{base}")
    await merges.update_branch(pull, call.actor, tree)
    return {
        "message": "Updating pull request branch.",
        "url": f"{call.repo.html_url}/pull/{number}",
    }


async def _require_workflows_permission(
    call: ApiCall, pull: SimulatedPull, revision_range: str
) -> None:
    workflow_paths = [
        path
        for path in await pull.repository.git.diff(revision_range)
        if path.startswith(".github/workflows/")
    ]
    if workflow_paths and not has_permission(call.token.permissions, "workflows=write"):
        message = (
            f"refusing to allow a GitHub App to create or update workflow `{workflow_paths[0]}`"
        )
        raise ApiResponseError(403, f"{message} without `workflows` permission")
