"""Reads a commit's check runs and statuses, and the logs of GitHub Actions jobs."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from http import HTTPStatus
from itertools import chain

from pydantic import AliasPath, Field

from app.core.model import Model
from app.domain.ci.status import PASSING_CONCLUSIONS, CiCheck
from app.github.errors import GitHubRefusedError
from app.github.models import CheckRun, NullableText
from app.github.reads.releases import fetch_tagged_commit
from app.github.reads.repository import RepositoryApi
from app.github.reads.workflow_runs import WorkflowRun
from app.text.ci_logs import MAX_LOG_EXCERPT_CHARACTERS, extract_log_excerpt

ACTIONS_APP_SLUG = "github-actions"
MAX_LOG_READ_BYTES = 32 * 2**20  # Counted from the end of the log.


class _CheckOutput(Model):
    title: NullableText = ""
    summary: NullableText = ""
    text: NullableText = ""


class _DetailedCheckRun(CheckRun):
    app_slug: str = Field(default="", validation_alias=AliasPath("app", "slug"))
    suite: int | None = Field(default=None, validation_alias=AliasPath("check_suite", "id"))
    output: _CheckOutput


class _CheckSuite(Model):
    id: int
    status: str | None
    conclusion: str | None
    latest_check_runs_count: int
    app_id: int | None = Field(default=None, validation_alias=AliasPath("app", "id"))
    app_name: str = Field(default="a check suite", validation_alias=AliasPath("app", "name"))
    app_slug: str = Field(default="", validation_alias=AliasPath("app", "slug"))


class _CommitStatus(Model):
    context: str
    state: str
    description: NullableText = ""
    target_url: NullableText = ""


@dataclass(frozen=True)
class CommitCiResults:
    """Everything that CI has reported on a commit, whether or not it tests that commit."""

    workflow_checks: Sequence[tuple[WorkflowRun, Sequence[CiCheck]]]
    other_checks: Sequence[CiCheck]  # Statuses, and check runs outside any workflow run.


async def fetch_test_checks(
    github: RepositoryApi, sha: str, branch: str | None = None
) -> list[CiCheck]:
    """Return the latest result of each check that tests commit `sha`.

    `branch` is the branch that the commit is on or is to be merged into; by default, the
    repository's default branch.
    """
    reports = await fetch_commit_ci_results(github, sha)
    return await select_test_checks(github, reports, branch or github.repository.default_branch)


async def select_test_checks(
    github: RepositoryApi, reports: CommitCiResults, branch: str, known_tag: str | None = None
) -> list[CiCheck]:
    """Return the checks in `reports` that test the commit.

    They are statuses, other apps' checks, and the jobs of workflow runs for a pull request, a
    merge group or a push to a branch. A job of any other run counts only if `branch` requires a
    check of that name and no test check has it. `known_tag` is a ref that is known to be a tag,
    which saves one request.
    """
    other_refs = {
        run.head_branch
        for run, _ in reports.workflow_checks
        if run.event == "push" and not run.is_for_branch(branch)
    }
    tags = {
        ref
        for ref in other_refs
        if ref and (ref == known_tag or await fetch_tagged_commit(github, ref))
    }

    test_checks = list(reports.other_checks)
    unrelated_checks: list[CiCheck] = []
    for run, checks in reports.workflow_checks:
        if not run.has_test_event or run.head_branch in tags:
            unrelated_checks += checks
        elif run.head_branch in other_refs:  # A push to a branch such as `production` may deploy.
            test_checks += checks
        else:
            test_checks += [check.replace(is_rerunnable=bool(check.job)) for check in checks]
    return test_checks + await _select_required(github, branch, unrelated_checks, test_checks)


async def fetch_commit_ci_results(github: RepositoryApi, sha: str) -> CommitCiResults:
    # Read suites first: a suite that finishes between the reads has created all its check runs.
    suites = await github.list_models(_CheckSuite, f"/commits/{sha}/check-suites", "check_suites")
    workflows = await _fetch_workflow_runs(github, sha, suites)
    runs, statuses = await _fetch_runs_and_statuses(github, sha)

    known_suites: set[int | None] = {suite.id for suite in suites}
    known_suites |= {workflow.check_suite_id for workflow in workflows}
    checks_by_suite: defaultdict[int | None, list[CiCheck]] = defaultdict(list)
    for run in runs:
        if _is_superseded(run, runs, workflows):
            continue
        check = _convert_check_run(run, github.app.id)
        if check.job and run.suite not in known_suites:
            # Its workflow started during these reads, so its event is unknown.
            check = check.replace(conclusion=None)
        checks_by_suite[run.suite].append(check)
    for suite in suites:
        # A workflow creates a job's check run only when the job's dependencies have finished.
        # A suite with no check runs stays queued indefinitely.
        if (
            suite.status != "completed"
            and suite.latest_check_runs_count
            and suite.app_id != github.app.id
        ):
            checks_by_suite[suite.id].append(
                CiCheck(name=suite.app_name, conclusion=None, is_suite=True)
            )
    started_suites = {run.suite for run in runs}
    workflow_checks = []
    for workflow in workflows:
        checks = checks_by_suite.pop(workflow.check_suite_id, [])
        if workflow.check_suite_id not in started_suites:
            checks += _build_placeholder_checks(workflow, workflows)
        workflow_checks.append((workflow, checks))
    other_checks = [*chain.from_iterable(checks_by_suite.values()), *map(_convert_status, statuses)]
    return CommitCiResults(workflow_checks, other_checks)


async def fetch_reported_checks(github: RepositoryApi, sha: str) -> list[CiCheck]:
    """Return other apps' check runs and statuses on `sha`, in two requests.

    They are not filtered as by `fetch_test_checks`, so no decision may rely on them.
    """
    runs, statuses = await _fetch_runs_and_statuses(github, sha)
    checks = [_convert_check_run(run, github.app.id) for run in runs]
    return [*(check for check in checks if not check.is_own), *map(_convert_status, statuses)]


async def _fetch_runs_and_statuses(
    github: RepositoryApi, sha: str
) -> tuple[list[_DetailedCheckRun], list[_CommitStatus]]:
    return await asyncio.gather(
        github.list_models(_DetailedCheckRun, f"/commits/{sha}/check-runs", "check_runs"),
        github.list_models(_CommitStatus, f"/commits/{sha}/status", "statuses"),
    )


async def fetch_job_log(
    github: RepositoryApi, job_id: int, max_characters: int = MAX_LOG_EXCERPT_CHARACTERS
) -> str:
    """Return a job's failed steps and errors, or "" if its log has expired or is inaccessible."""
    url = github.read_client.base_url.rstrip("/") + github.get_api_path(
        f"/actions/jobs/{job_id}/logs"
    )
    try:
        response = await github.read_client.send_request(
            "GET", url, {"user-agent": github.read_client.requester}
        )
    except GitHubRefusedError:
        return ""
    log = response.content[-MAX_LOG_READ_BYTES:].decode(errors="replace")
    return await asyncio.to_thread(extract_log_excerpt, log, max_characters)


async def _select_required(
    github: RepositoryApi,
    branch: str,
    candidates: Sequence[CiCheck],
    test_checks: Sequence[CiCheck],
) -> list[CiCheck]:
    """Return the `candidates` that `branch` requires and that `test_checks` lack."""
    reported_names = {check.name.lower() for check in test_checks}
    candidates = [
        check
        for check in candidates
        if not check.is_suite and check.name.lower() not in reported_names
    ]
    if not candidates:
        return []
    try:
        required_names = {name.lower() for name in await github.fetch_required_checks(branch)}
    except GitHubRefusedError:
        # The merge gate reads the rules itself, and stops if they are unreadable.
        return []
    return [check for check in candidates if check.name.lower() in required_names]


async def _fetch_workflow_runs(
    github: RepositoryApi, sha: str, suites: Sequence[_CheckSuite]
) -> list[WorkflowRun]:
    """Return the workflow runs behind `suites`, without a request if they are cached."""
    actions = [suite for suite in suites if suite.app_slug == ACTIONS_APP_SLUG]
    # A suite without check runs does not show why its workflow has not begun.
    have_all_started = all(suite.latest_check_runs_count for suite in actions)
    cached_runs = [
        run.replace(status=suite.status, conclusion=suite.conclusion)
        for suite in actions
        if (run := github.workflow_runs.get_run(suite.id))
    ]
    if have_all_started and len(cached_runs) == len(actions):
        return cached_runs
    try:
        runs = await github.list_models(WorkflowRun, "/actions/runs", "workflow_runs", head_sha=sha)
    except GitHubRefusedError as error:
        if error.status == HTTPStatus.FORBIDDEN and have_all_started:
            # Without `actions: read`, every job is treated as a non-rerunnable test check.
            return []
        raise
    github.workflow_runs.add_runs(runs)
    return runs


def _is_superseded(
    run: _DetailedCheckRun, runs: Sequence[_DetailedCheckRun], workflows: Sequence[WorkflowRun]
) -> bool:
    """Return whether a later workflow run supersedes the failed check run `run`.

    GitHub still lists a failed job after its workflow has run again. A job that is skipped in the
    later run does not clear the failure.
    """
    original = next(
        (workflow for workflow in workflows if workflow.check_suite_id == run.suite), None
    )
    if original is None or run.conclusion in PASSING_CONCLUSIONS:
        return False

    def has_replacement(later: WorkflowRun) -> bool:
        if same_jobs := [
            other for other in runs if (other.suite, other.name) == (later.check_suite_id, run.name)
        ]:
            return any(job.conclusion != "skipped" for job in same_jobs)
        # A matrix that is cancelled before it is expanded has a name that no later job has.
        return later.status != "completed" or (run.conclusion, later.conclusion) == (
            "cancelled",
            "success",
        )

    return any(
        workflow.supersedes(original) and has_replacement(workflow) for workflow in workflows
    )


def _build_placeholder_checks(
    workflow: WorkflowRun, workflows: Sequence[WorkflowRun]
) -> list[CiCheck]:
    """Return a placeholder check for a run that is queued, awaits approval, or had no jobs."""
    if workflow.status != "completed":
        return [CiCheck(name=workflow.name, conclusion=None, is_suite=True)]
    if workflow.conclusion in PASSING_CONCLUSIONS or any(
        other.supersedes(workflow) for other in workflows
    ):
        return []
    if workflow.conclusion == "action_required":
        return [
            CiCheck(
                name=f"{workflow.name} (awaits approval to run)", conclusion=None, is_suite=True
            )
        ]
    # GitHub reports an invalid workflow file as an ordinary failure.
    return [
        CiCheck(
            name=f"{workflow.name} (did not start)", conclusion="startup_failure", is_suite=True
        )
    ]


def _convert_check_run(run: _DetailedCheckRun, app_id: int) -> CiCheck:
    return CiCheck(
        name=run.name,
        conclusion=run.conclusion if run.status == "completed" else None,
        is_own=run.app_id == app_id,
        url=run.html_url,
        summary="\n\n".join(filter(None, (run.output.title, run.output.summary, run.output.text))),
        job=run.id if run.app_slug == ACTIONS_APP_SLUG else None,
    )


def _convert_status(status: _CommitStatus) -> CiCheck:
    conclusion = None if status.state == "pending" else status.state
    return CiCheck(
        name=status.context,
        conclusion=conclusion,
        url=status.target_url,
        summary=status.description,
    )


async def fetch_workflow_run_id(github: RepositoryApi, job_id: int) -> int:
    return int(
        (await github.read_client.getitem(github.get_api_path(f"/actions/jobs/{job_id}")))["run_id"]
    )
