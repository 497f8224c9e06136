"""Resolves a pull request's conflicts with a merge commit."""

import asyncio
from collections.abc import Sequence

from pydantic import Field

from app.core.model import Model
from app.core.proposal import Step
from app.domain.test_results import SuiteReport
from app.jobs.delivery.github_job import GitHubJob
from app.jobs.stages.checkpointed_session import CheckpointedSession
from app.text.formatting import format_code_list
from app.text.markdown import format_code
from app.workspace.path_patterns import is_test_side
from bots.checking import check_and_repair
from bots.implement.repair.answers import ConflictResolution
from bots.implement.repair.concerns import RepairConcern
from bots.implement.repair.evaluation import (
    ConcernResult,
    RepairResult,
    find_rejection_reason,
    has_conflict_markers,
)

WORKFLOWS_DIRECTORY = ".github/workflows/"


class MergeConflicts(Model):
    base: str  # The base branch's name.
    theirs: str  # The base branch's head.
    conflicted_commit: str = Field(alias="marked")  # Git's own merge, with conflict markers.
    paths: tuple[str, ...]
    blocker: str | None  # Why Janitor may not resolve the conflicts.

    @property
    def concern(self) -> RepairConcern:
        label = f"The conflicts with {format_code(self.base)} in {format_code_list(self.paths)}"
        return RepairConcern(kind="conflicts", key="conflicts", label=label)


async def find_conflicts(job: GitHubJob, *, is_fork: bool) -> MergeConflicts | None:
    start = job.start
    assert start.base
    assert start.base_commit
    merge = await job.git.merge(start.commit, start.base_commit)
    if not merge.conflicts:
        return None
    blocker = await _find_blocker(job, merge.commit, merge.conflicts, is_fork=is_fork)
    if blocker:
        blocker += f" Merge {format_code(start.base)} into the branch by hand."
    return MergeConflicts(
        base=start.base,
        theirs=start.base_commit,
        conflicted_commit=merge.commit,
        paths=merge.conflicts,
        blocker=blocker,
    )


async def _find_blocker(
    job: GitHubJob, merge_commit: str, conflicted_paths: Sequence[str], *, is_fork: bool
) -> str | None:
    if is_fork:
        return "Janitor never pushes to a fork, and a merge cannot be a suggestion."
    if protected_paths := list(filter(job.settings.is_protected, conflicted_paths)):
        return f"Janitor may not change {format_code_list(protected_paths)}."
    diff = await job.git.diff(job.start.commit, merge_commit)
    merged_paths = {path for file in diff.files for path in (file.path, file.old_path)}
    workflow_paths = sorted(path for path in merged_paths if path.startswith(WORKFLOWS_DIRECTORY))
    if workflow_paths and not await job.context.github.token.has_write_permission("workflows"):
        return (
            f"The merge would bring in {format_code_list(workflow_paths)}, "
            "and the App lacks the Workflows permission to push that."
        )
    return None


async def resolve_conflicts(
    job: GitHubJob, agent: CheckpointedSession, conflicts: MergeConflicts, guidance: str
) -> RepairResult:
    """Have `agent` finish the merge, and verify it.

    Its edits are compared with git's own merge, which keeps the base's changes to protected files.
    """
    if conflicts.blocker:
        return RepairResult([ConcernResult(conflicts.concern, "open", conflicts.blocker)])
    job.head = conflicts.conflicted_commit
    edit = await agent.edit(
        "resolve conflicts",
        "implement/conflicts",
        ConflictResolution,
        conflicts=conflicts,
        ours=job.start.commit,
        guidance=guidance,
    )
    suite = None
    rejection_reason: str | None = "The agent could not resolve them."
    if edit.answer.outcome != "blocked":
        rejection_reason = await _check_for_markers(job, conflicts)
    if not rejection_reason:
        suite, rejection_reason = await _test_merge(job, agent, conflicts)

    note = edit.answer.summary
    step = Step(
        content=job.head,
        message=f"Merge branch '{conflicts.base}' into {job.start.branch}\n\n{note}",
        merges=(conflicts.theirs,),
    )
    observation = "The base is merged in, and no marker remains."
    result = ConcernResult(conflicts.concern, "verified", observation, note)
    repair = RepairResult([result], step, suite)
    if rejection_reason:
        diff = await job.git.diff(conflicts.conflicted_commit, job.head)
        repair = repair.as_rejected(rejection_reason, diff.text)
        job.head = job.start.commit
    return repair


async def _test_merge(
    job: GitHubJob, agent: CheckpointedSession, conflicts: MergeConflicts
) -> tuple[SuiteReport, str | None]:
    """Return the test report, and the reason not to push the merge if there is one."""
    suite = await check_and_repair(
        job,
        agent,
        "test the merge",
        since=conflicts.conflicted_commit,
        merged=(job.start.commit, conflicts.theirs),
    )
    diff = await job.git.diff(conflicts.conflicted_commit, job.head)
    edited_tests = set(filter(is_test_side, diff.paths))
    if not edited_tests:  # All changes to the tests then come from the two branches.
        suite = suite.replace(weakened=(), lost=())
    # Resolving a conflict in a test file may legitimately remove a test.
    removable_tests = None if edited_tests <= set(conflicts.paths) else ()
    marker_reason = await _check_for_markers(job, conflicts)
    return suite, marker_reason or find_rejection_reason(suite, removable_tests=removable_tests)


async def _check_for_markers(job: GitHubJob, conflicts: MergeConflicts) -> str | None:
    """Return a rejection reason if the job's head still has conflict markers."""
    diff = await job.git.diff(conflicts.conflicted_commit, job.head)
    commits = (job.head, job.start.commit, conflicts.theirs)
    unresolved_paths = []
    for path in sorted({*conflicts.paths, *diff.paths}):
        merged, ours, theirs = await asyncio.gather(
            *(job.git.read_file(commit, path) for commit in commits)
        )
        if has_conflict_markers(merged or b"", ours or b"", theirs or b""):
            unresolved_paths.append(path)
    if not unresolved_paths:
        return None
    paths = format_code_list(unresolved_paths)
    return f"Conflict markers remain in {paths}, so the merge was not pushed."
