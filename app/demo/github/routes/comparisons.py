"""Gets a commit, and compares two commits."""

from app.demo.github.errors import ApiResponseError, require_found
from app.demo.github.payloads import Json, commits
from app.demo.github.routing import REPOSITORY_PATH, ApiCall, RouteTable

routes = RouteTable(REPOSITORY_PATH)

_MAX_COMMITS = 250
_FILES_PER_PAGE = 300
_EMPTY_TREE_SHA = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"


@routes.register("GET /commits/{ref}", "repos/get-commit", "contents=read")
async def get_commit(call: ApiCall, ref: str) -> Json:
    repo = call.repo
    if (sha := await repo.git.resolve(ref)) is None:
        raise ApiResponseError(422, f"No commit found for SHA: {ref}")
    commit = await repo.git.get_commit(sha)
    patches = list((await repo.git.diff((*commit.parents, _EMPTY_TREE_SHA)[0], sha)).values())
    files = [
        commits.render_changed_file(repo, sha, patch)
        for patch in call.paginate(patches, _FILES_PER_PAGE)
    ]
    return commits.render_listed_commit(repo, commit) | {"files": files}


@routes.register("GET /compare/{span:path}", "repos/compare-commits", "contents=read")
async def compare_commits(call: ApiCall, span: str) -> Json:
    repo = call.repo
    git = repo.git
    base, head = [require_found(await git.resolve(name)) for name in span.split("...")]
    output = await git.run("merge-base", base, head, ok=(0, 1))
    merge_base = require_found(output.decode().strip() or None)
    ahead = await git.log(f"{base}..{head}")
    behind = await git.list_commits_between(head, base)
    is_paginated = call.unread_query.keys() & {"page", "per_page"}
    page_commits = call.paginate(ahead[::-1]) if is_paginated else ahead[:_MAX_COMMITS][::-1]
    html_url = f"{repo.html_url}/compare/{span}"
    return {
        "url": f"{repo.url}/compare/{span}",
        "html_url": html_url,
        "permalink_url": html_url,
        "diff_url": f"{html_url}.diff",
        "patch_url": f"{html_url}.patch",
        "base_commit": commits.render_listed_commit(repo, await git.get_commit(base)),
        "merge_base_commit": commits.render_listed_commit(repo, await git.get_commit(merge_base)),
        "status": _get_comparison_status(len(ahead), len(behind)),
        "ahead_by": len(ahead),
        "behind_by": len(behind),
        "total_commits": len(ahead),
        "commits": [commits.render_listed_commit(repo, commit) for commit in page_commits],
    }


def _get_comparison_status(ahead_by: int, behind_by: int) -> str:
    if ahead_by:
        return "diverged" if behind_by else "ahead"
    return "behind" if behind_by else "identical"
