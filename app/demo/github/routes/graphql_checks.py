"""Renders a commit's check runs and statuses for GraphQL."""

from functools import partial

from app.demo.github.payloads import Json
from app.demo.github.routes.graphql_results import render_connection
from app.demo.github.state.records import SimulatedCheckRun, SimulatedStatus
from app.demo.github.state.repository import SimulatedRepository


async def render_commit_checks(repo: SimulatedRepository, sha: str) -> Json | None:
    if await repo.git.resolve(sha) is None:
        return None
    latest_runs = {(run.suite.id, run.name): run for run in repo.check_runs if run.head_sha == sha}
    latest_statuses = {status.context: status for status in repo.statuses if status.sha == sha}
    contexts = [
        *map(_render_check_run, latest_runs.values()),
        *map(_render_status, latest_statuses.values()),
    ]
    rollup = {"contexts": partial(render_connection, contexts, dict)} if contexts else None
    return {"__typename": "Commit", "oid": sha, "statusCheckRollup": rollup}


def _render_check_run(run: SimulatedCheckRun) -> Json:
    steps = [{"name": name, "conclusion": result.upper()} for name, result in run.steps.items()]
    return {
        "__typename": "CheckRun",
        "name": run.name,
        "conclusion": run.conclusion and run.conclusion.upper(),
        "summary": run.summary,
        "url": f"{run.suite.repository.html_url}/runs/{run.id}",
        "checkSuite": {"id": f"CS_{run.suite.id}", "app": {"slug": run.suite.app.slug}},
        "steps": partial(render_connection, steps, dict),
    }


def _render_status(status: SimulatedStatus) -> Json:
    return {
        "__typename": "StatusContext",
        "context": status.context,
        "state": status.state.upper(),
        "description": status.description,
    }
