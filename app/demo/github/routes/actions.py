"""Lists workflow runs and re-runs failed jobs. A workflow run has the ID of its check suite."""

from datetime import datetime

from app.demo.github.activity import checks
from app.demo.github.errors import ApiResponseError, NotSimulatedError, require_found
from app.demo.github.payloads import Json, commits
from app.demo.github.routing import REPOSITORY_PATH, ApiCall, RouteTable

routes = RouteTable(REPOSITORY_PATH)


@routes.register("GET /actions/runs", "actions/list-workflow-runs-for-repo", "actions=read")
async def list_workflow_runs(call: ApiCall) -> Json:
    sha = call.consume_query_parameter("head_sha")
    newest_first = reversed(call.repo.check_suites)
    suites = [
        suite
        for suite in newest_first
        if suite.app.slug == "github-actions" and sha in ("", suite.head_sha)
    ]
    if event := call.consume_query_parameter("event"):
        suites = [suite for suite in suites if suite.event == event]
    if created := call.consume_query_parameter("created"):
        if not created.startswith(">="):
            raise NotSimulatedError(f"created={created}")
        earliest = datetime.fromisoformat(created.removeprefix(">="))
        suites = [suite for suite in suites if suite.created_at >= earliest]
    runs = [
        commits.render_workflow_run(suite, await call.repo.git.get_commit(suite.head_sha))
        for suite in call.paginate(suites)
    ]
    return {"total_count": len(suites), "workflow_runs": runs}


@routes.register(
    "POST /actions/runs/{number:int}/rerun-failed-jobs",
    "actions/re-run-workflow-failed-jobs",
    "actions=write",
    status=201,
)
async def rerun_failed_jobs(call: ApiCall, number: int) -> Json:
    suites = (suite for suite in call.repo.check_suites if suite.app.slug == "github-actions")
    suite = require_found(next((suite for suite in suites if suite.id == number), None))
    latest = {run.name: run for run in suite.runs}.values()
    if suite.has_pending_jobs or not all(run.conclusion for run in latest):
        raise ApiResponseError(403, "This workflow is already running")
    failed = [run for run in latest if run.conclusion in ("failure", "timed_out", "cancelled")]
    if not failed:
        raise ApiResponseError(403, "This workflow run cannot be retried")
    for run in failed:
        checks.add_run(suite, run.name, log="")
    return {}
