"""Check runs, their suites, and commit statuses."""

from typing import Any

from app.demo.github.activity.events import emit_event
from app.demo.github.activity.workflows import create_suite, infer_event
from app.demo.github.payloads import accounts, commits
from app.demo.github.state.accounts import SimulatedAccount, SimulatedApp, get_current_time
from app.demo.github.state.records import SimulatedCheckRun, SimulatedCheckSuite, SimulatedStatus
from app.demo.github.state.repository import SimulatedRepository


def find_suite(
    repo: SimulatedRepository, app: SimulatedApp, sha: str, workflow: str | None = None
) -> SimulatedCheckSuite | None:
    """Return the latest suite of `app` on `sha`, optionally of the named `workflow`."""
    for suite in reversed(repo.check_suites):
        if (suite.app, suite.head_sha) == (app, sha) and workflow in (None, suite.workflow):
            return suite
    return None


def get_or_create_suite(
    repo: SimulatedRepository, app: SimulatedApp, sha: str
) -> SimulatedCheckSuite:
    return find_suite(repo, app, sha) or create_suite(repo, app, sha, "CI", infer_event(repo, sha))


def create_run(
    repo: SimulatedRepository, app: SimulatedApp, sha: str, name: str, /, **fields: Any
) -> SimulatedCheckRun:
    return add_run(get_or_create_suite(repo, app, sha), name, **fields)


def add_run(suite: SimulatedCheckSuite, name: str, /, **fields: Any) -> SimulatedCheckRun:
    repo = suite.repository
    run = SimulatedCheckRun(repo.site.next_id(), suite, name, suite.head_sha)
    run.suite.runs.append(run)
    repo.check_runs.append(run)
    _apply_fields(run, fields)
    emit_run_event(run, "created", suite.app.bot)
    if run.conclusion:
        _emit_completion_events(run)
    return run


def update_run(run: SimulatedCheckRun, /, **fields: Any) -> None:
    _apply_fields(run, fields)
    if fields.get("conclusion"):
        _emit_completion_events(run)


def emit_run_event(
    run: SimulatedCheckRun, action: str, actor: SimulatedAccount, **details: Any
) -> None:
    payload = commits.render_check_run(run) | {"check_suite": commits.render_check_suite(run.suite)}
    emit_event(run.suite.repository, f"check_run.{action}", actor, check_run=payload, **details)


def emit_suite_event(suite: SimulatedCheckSuite, action: str, actor: SimulatedAccount) -> None:
    emit_event(
        suite.repository,
        f"check_suite.{action}",
        actor,
        check_suite=commits.render_check_suite(suite),
    )


def set_status(
    repo: SimulatedRepository,
    actor: SimulatedAccount,
    sha: str,
    context: str,
    state: str,
    description: str | None,
) -> None:
    status = SimulatedStatus(repo.site.next_id(), sha, context, state, description)
    repo.statuses.append(status)
    branches = [
        {"name": name, "commit": {"sha": sha}}
        for name, head_sha in repo.branches.items()
        if head_sha == sha
    ]
    commit = {"sha": sha, "author": accounts.render_user(repo.site, actor)}
    emit_event(
        repo,
        "status",
        actor,
        **commits.render_status(repo, status),
        sha=sha,
        name=repo.full_name,
        commit=commit,
        branches=branches,
    )


def _apply_fields(run: SimulatedCheckRun, fields: dict[str, Any]) -> None:
    """Set the `fields` of `run` that are not None. Annotations are appended."""
    updates = {name: value for name, value in fields.items() if value is not None}
    run.annotations += updates.pop("annotations", [])
    if "conclusion" in updates:
        updates = {"completed_at": get_current_time(), **updates, "status": "completed"}
    elif updates.get("status", "completed") != "completed":
        updates |= {"conclusion": None, "completed_at": None}
    for name, value in updates.items():
        setattr(run, name, value)


def _emit_completion_events(run: SimulatedCheckRun) -> None:
    emit_run_event(run, "completed", run.suite.app.bot)
    if all(suite_run.conclusion for suite_run in run.suite.runs) and not run.suite.has_pending_jobs:
        emit_suite_event(run.suite, "completed", run.suite.app.bot)
