"""Runs the live checks of a scratch repository in order, and always cleans up."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from app.core.deferral import format_utc_time
from app.core.errors import JanitorError
from app.diagnostics.check_result import DiagnosticResult
from app.diagnostics.live.github_behaviors import BehaviorDiffersError, GitHubBehaviorChecks
from app.diagnostics.live.github_operations import CheckNotApplicableError, GitHubOperationChecks
from app.diagnostics.live.response_log import ResponseLog
from app.diagnostics.live.scratch_repository import (
    ScratchRepository,
    connect_to_repository,
    open_scratch_repository,
)
from app.diagnostics.report import DiagnosticReport
from app.diagnostics.unexpected_errors import wrap_unexpected_error
from app.github.client import create_http_client
from app.github.errors import GitHubRateLimitedError
from app.github.sanitize.sanitizer import TextSanitizer
from app.settings.environment import Environment
from app.system.tasks import cancel_and_wait

REPOSITORY_CHECK = "repository"
STEP_TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class _Step:
    name: str
    run: Callable[[], Awaitable[str]]  # Returns the result's detail.
    prerequisite: str | None = None


async def check_repository(
    environment: Environment, full_name: str, report: DiagnosticReport
) -> None:
    async with create_http_client() as http:
        response_log = ResponseLog(http)
        try:
            async with asyncio.timeout(STEP_TIMEOUT_SECONDS):
                github = await connect_to_repository(http, environment, full_name)
        except Exception as error:  # noqa: BLE001
            report.add_result(_describe_error(REPOSITORY_CHECK, error))
            return
        sanitizer = TextSanitizer(report.list_secrets, local_paths=())
        async with open_scratch_repository(github, sanitizer) as scratch:
            operations = GitHubOperationChecks(scratch)
            behaviors = GitHubBehaviorChecks(github, operations, response_log)
            try:
                for step in _list_steps(operations, behaviors):
                    report.add_result(await _run_step(step, report))
            finally:
                await _clean_up(scratch, report)


def _list_steps(operations: GitHubOperationChecks, behaviors: GitHubBehaviorChecks) -> list[_Step]:
    return [
        _Step(REPOSITORY_CHECK, operations.fetch_default_branch),
        _Step("new token", behaviors.check_new_token, REPOSITORY_CHECK),
        _Step("missing branch", behaviors.check_missing_branch, REPOSITORY_CHECK),
        _Step("branch", operations.create_base_branch, REPOSITORY_CHECK),
        _Step("signed commit", behaviors.check_commit_signature, "branch"),
        _Step("push", operations.push_head_branch, "branch"),
        _Step("workflow check", behaviors.check_workflow_timeout, "branch"),
        _Step("pull request", operations.open_pull, "push"),
        _Step("new pull", behaviors.check_new_pull, "pull request"),
        _Step("check run", operations.run_check, "pull request"),
        _Step("review", operations.post_review, "pull request"),
        _Step("thread", operations.resolve_thread, "review"),
        _Step("resolved by", behaviors.check_resolved_by, "thread"),
        _Step("merge", operations.merge_pull, "pull request"),
        _Step("draft release", operations.create_draft_release, REPOSITORY_CHECK),
        _Step("write limits", behaviors.check_write_limits, REPOSITORY_CHECK),
        _Step("manifest form", behaviors.check_manifest_form),
    ]


async def _run_step(step: _Step, report: DiagnosticReport) -> DiagnosticResult:
    if step.prerequisite and report.get_status(step.prerequisite) != "passed":
        return DiagnosticResult.create_blocked(step.name, f"the {step.prerequisite}")
    try:
        async with asyncio.timeout(STEP_TIMEOUT_SECONDS):
            return DiagnosticResult.create_passed(step.name, await step.run())
    except Exception as error:  # noqa: BLE001  A response that Janitor cannot parse is a finding.
        return _describe_error(step.name, error)


def _describe_error(name: str, error: Exception) -> DiagnosticResult:
    match error:
        case BehaviorDiffersError():
            return DiagnosticResult.create_behavior_mismatch(name, error.cause, error.next_step)
        case CheckNotApplicableError():
            return DiagnosticResult.create_unknown(name, error.cause, error.next_step)
        case GitHubRateLimitedError():
            next_step = f"Check again after {format_utc_time(error.until)}."
            return DiagnosticResult.create_failed(name, error.cause, next_step)
        case JanitorError():
            return DiagnosticResult.from_error(name, error)
        case TimeoutError():
            return DiagnosticResult.create_failed(
                name,
                f"It did not finish within {STEP_TIMEOUT_SECONDS} seconds.",
                "GitHub may be slow, or the App may be rate limited. Check again later.",
            )
    return DiagnosticResult.from_error(name, wrap_unexpected_error(error))


async def _clean_up(scratch: ScratchRepository, report: DiagnosticReport) -> None:
    """Remove what the check created. Only a second cancellation of the check stops this."""
    check_task = asyncio.current_task()
    assert check_task
    removal = asyncio.create_task(scratch.remove_created_objects())
    try:
        await asyncio.shield(removal)
    except asyncio.CancelledError:
        if check_task.cancelling() == 1:
            await removal
        raise
    finally:
        await cancel_and_wait(removal)
        report.add_result(scratch.describe_cleanup())
