"""Withholds a held change's push where a workflow would run its code despite the CI hold."""

from datetime import datetime

from app.core.clock import now
from app.core.errors import JanitorError
from app.core.model import Model
from app.core.requests import USER_ORIGINS, JobRequest
from app.domain.ci.workflow_triggers import WORKFLOW_PATH, find_unskippable_workflows
from app.jobs.delivery.plan import DeliveryPlan
from app.jobs.stages.checkpoints import CheckpointStore
from app.text.formatting import format_code_list
lazy from app.jobs.delivery.github_job import GitHubJob

APPROVAL_CHECKPOINT = "push approval"
RETRY_COMMAND = "retry"


class ApprovalRequest(Model):
    requested_at: datetime
    inbox_row: int  # The `sequence` of the command that started the job which asked.


class PushApprovalError(JanitorError):
    """A writer must read the diff from `base` to `head` before it is pushed."""

    def __init__(self, workflow_paths: list[str], *, base: str, head: str) -> None:
        super().__init__(
            "Nothing was pushed: the agent read text by someone without write access, and "
            f"{format_code_list(workflow_paths)} could run its code even while CI is held.",
            "Read the diff below, and retry only if it is safe to run.",
        )
        self.base = base
        self.head = head


async def require_push_approval(
    job: GitHubJob, checkpoints: CheckpointStore, plan: DeliveryPlan
) -> None:
    """Raise PushApprovalError, unless the hold suffices or a writer retried after that error."""
    if not plan.is_held or job.writer.shadow:
        return
    approval_request = checkpoints.get(APPROVAL_CHECKPOINT, ApprovalRequest)
    if approval_request and _is_approval(job.request, approval_request):
        return
    workflow_paths = await _list_unskippable_workflows(job, plan)
    if not workflow_paths:
        return
    stamp = job.request.started_by or job.request.stamp
    # GitHub's timestamps have whole seconds.
    requested_at = now().replace(microsecond=0)
    await checkpoints.put(
        APPROVAL_CHECKPOINT, ApprovalRequest(requested_at=requested_at, inbox_row=stamp.sequence)
    )
    raise PushApprovalError(
        workflow_paths, base=plan.stack.parent, head=plan.stack.steps[-1].content
    )


def _is_approval(request: JobRequest, approval_request: ApprovalRequest) -> bool:
    """Return whether a person's `retry`, given after `approval_request`, started `request`."""
    stamp = request.started_by
    return (
        stamp is not None
        and stamp.command == RETRY_COMMAND
        and stamp.origin in USER_ORIGINS
        and request.inherits_user_initiated  # False if a bot gave the `retry`.
        and stamp.sequence != approval_request.inbox_row
        and stamp.at >= approval_request.requested_at
    )


async def _list_unskippable_workflows(job: GitHubJob, plan: DeliveryPlan) -> list[str]:
    """Depending on the event, GitHub reads a workflow from the default, base or head branch."""
    branches = {job.context.github.repository.default_branch, plan.base_branch}
    commits_by_ref = await job.fetch_refs(*(f"refs/heads/{branch}" for branch in branches))
    paths: set[str] = set()
    for commit in {plan.stack.parent, *commits_by_ref.values()}:
        files = {}
        for path in filter(WORKFLOW_PATH.fullmatch, await job.git.list_files(commit)):
            content = await job.git.read_file(commit, path) or b""
            files[path] = content.decode("utf-8-sig", errors="replace")
        paths.update(find_unskippable_workflows(files))
    return sorted(paths)
