"""Implements an issue in one agent session, verifies the change, and opens a pull request."""

import re
from collections.abc import Iterable
from functools import partial

from app.core.model import Model
from app.core.outcome import Outcome
from app.domain.records.implement import ImplementationResult
from app.domain.test_results import FixProof
from app.git import history
from app.github.models import Pull
from app.jobs.delivery.github_job import GitHubJob
from app.jobs.stages.checkpointed_session import CheckpointedSession, EditResult
from app.text.issue_references import parse_closing_references
from bots.checking import RetryStages, check_and_repair, verify_with_retries
from bots.description import read_contents
from bots.implement.issue import report
from bots.implement.issue.answers import IssueSolution
from bots.implement.issue.report import VerifiedSolution
from bots.implement.issue.reproduction import StartingTest, apply_stored_test
from bots.proving import format_and_prove_head, is_retryable

BUG_LABEL_PATTERN = re.compile(r"(?<![a-z])(?:bug(?:fix)?|defect|regression|crash)s?(?![a-z])")


class IssueBackground(Model):
    is_bug: bool
    failures: tuple[str, ...]  # Why earlier pull requests for the issue were abandoned.
    starting_test: StartingTest | None = None


class ExistingPullRequest(Model):
    """An open pull request that already closes the issue."""

    number: int | None


async def implement_issue(job: GitHubJob) -> Outcome:
    if number := await _find_existing_pull(job, "before the work"):
        await _save_result(job, pull_number=number)
        return report.create_existing_pull_outcome(number)
    start = await job.begin()
    background = await job.run_checkpointed(
        "background", IssueBackground, lambda: _load_background(job)
    )
    conventions = await history.detect_commit_conventions(job.git, start.target_commit)
    variables: dict[str, object] = {"background": background, "conventions": conventions}

    async with job.conversation() as agent:
        edit = await agent.edit("implement", "implement/issue", IssueSolution, **variables)
        solution = edit.answer
        if not _has_change(edit):
            verified = None
        elif background.is_bug or solution.fixes_a_bug:
            verified = await _prove_bug_fix(job, agent, solution, variables)
            solution = verified.solution
        else:
            verified = VerifiedSolution(solution, await check_and_repair(job, agent, "test"))

    patch = (await job.git.diff(start.commit, job.head)).text
    contents = await read_contents(job)
    if verified is None or solution.outcome == "blocked" or not patch:
        await _save_result(job, reason=report.format_failure_reason(job, solution))
        return report.create_undelivered_outcome(job, solution, contents, patch)
    if number := await _find_existing_pull(job, "after the work"):
        await _save_result(job, pull_number=number)
        return report.create_existing_pull_outcome(number, patch)
    delivered = await job.deliver(report.create_proposal(job, verified, conventions, contents))
    await _save_result(job, pull_number=delivered.number)
    return report.create_delivered_outcome(job, verified, contents, delivered)


def has_bug_label(labels: Iterable[str]) -> bool:
    """Match lower-case `labels` such as `bug`, `type: bug`, `kind/regression` and `c-bug`."""
    return any(map(BUG_LABEL_PATTERN.search, labels))


async def _prove_bug_fix(
    job: GitHubJob,
    agent: CheckpointedSession,
    solution: IssueSolution,
    variables: dict[str, object],
) -> VerifiedSolution:
    """Prove the fix. An unproven fix gets one retry, whose answer replaces `solution`."""
    proof, retry_edits = await verify_with_retries(
        job,
        FixProof,
        partial(format_and_prove_head, job, job.start.commit, whole_suite=True),
        stage="prove",
        retries=[RetryStages(edit="second try", verify="prove again")],
        should_retry=is_retryable,
        request_edit=lambda stage, proof: agent.edit(
            stage, "implement/retry-proof", IssueSolution, proof=proof, **variables
        ),
        should_verify=_has_change,
    )
    if retry_edits:
        solution = retry_edits[-1].answer
    return VerifiedSolution(solution, proof.suite, proof)


def _has_change(edit: EditResult[IssueSolution]) -> bool:
    return edit.changed and edit.answer.outcome == "done"


async def _load_background(job: GitHubJob) -> IssueBackground:
    """Classify the issue without the agent, so that it cannot avoid a proof by denying the bug."""
    assert job.request.number
    issue = await job.context.github.fetch_issue(job.request.number)
    case = await job.context.cases.get(job.request.number)
    linked_cases = await job.context.cases.list_linked_to(issue.number)
    starting_test = await apply_stored_test(job)
    is_bug = has_bug_label(issue.labels) or (case is not None and case.category == "bug")
    return IssueBackground(
        is_bug=is_bug or starting_test is not None,
        starting_test=starting_test,
        failures=tuple(linked.reason for linked in linked_cases if linked.abandoned),
    )


async def _find_existing_pull(job: GitHubJob, phase: str) -> int | None:
    """Return the number of the oldest open pull request that closes the issue."""

    async def search_pulls() -> ExistingPullRequest:
        repository_name = job.context.github.repository.full_name
        numbers = [
            pull.number
            for pull in await job.context.github.list_models(Pull, "/pulls")
            if job.request.number in parse_closing_references(pull.body, repository_name)
        ]
        return ExistingPullRequest(number=min(numbers, default=None))

    checkpoint_name = f"open pull requests {phase}"
    existing = await job.run_checkpointed(checkpoint_name, ExistingPullRequest, search_pulls)
    return existing.number


async def _save_result(job: GitHubJob, *, pull_number: int | None = None, reason: str = "") -> None:
    assert job.request.number
    if not job.writer.shadow:
        result = ImplementationResult(pull=pull_number, reason=reason)
        await job.records.put(result, job.request.number)
