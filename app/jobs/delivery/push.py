"""Creates a delivery's commits and moves a branch to them, once, however often the job resumes."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import Field

from app.core.model import Model
from app.core.proposal import BRANCH_PREFIX, Step
from app.domain.branch_names import BRANCH_ROOT, choose_branch_name, has_directory_conflict
from app.domain.records.pulls.ci_hold import HOLD_COMMIT_MESSAGE
from app.git.remote import list_remote_branches
from app.jobs.delivery.branch_writes import CreateSignedCommit, MoveBranch, PushBranch
from app.jobs.delivery.plan import DeliveryPlan, DeliveryPlanner
from app.jobs.delivery.rebase import CommitStack
from app.jobs.stages.checkpoints import CheckpointStore
from app.text.skip_markers import remove_skip_markers
lazy from app.jobs.delivery.github_job import GitHubJob

# Stored names of checkpoints and writes.
BRANCH_CHECKPOINT = "branch"
COMMITS_CHECKPOINT = "commits"
PUSH_WRITE = "push"
PULL_WRITE = "pull request"


class DeliveryCommits(Model):
    created: tuple[tuple[str, str], ...] = Field(alias="made")  # The SHA and message of each.
    plan: DeliveryPlan | None = None  # None means the job's steps on its start commit.


class BranchName(Model):
    branch: str


@dataclass(frozen=True)
class PreparedPush:
    plan: DeliveryPlan
    write: PushBranch | MoveBranch
    commits: tuple[str, ...]  # The SHAs on GitHub, including any hold commit.

    @property
    def head(self) -> str:
        return self.commits[-1]

    def get_step_commits(self, step_count: int) -> tuple[str, ...]:
        """Return the commits of the job's own steps, without rebuilt earlier ones or the hold."""
        commits = self.commits[:-1] if self.plan.is_held else self.commits
        return commits[-step_count:]


@dataclass(frozen=True)
class BranchPusher:
    job: GitHubJob
    checkpoints: CheckpointStore
    planner: DeliveryPlanner

    async def choose_branch(self, preferred: str | None, work_id: str) -> str:
        """Return a name that git can create. A retry reuses it unless a new ref conflicts."""
        job = self.job
        saved = self.checkpoints.get(BRANCH_CHECKPOINT, BranchName)
        if saved and await job.writer.get_result(PUSH_WRITE):
            return saved.branch
        existing_branches = await job.run_with_token_renewal(
            lambda remote: list_remote_branches(job.git.run, remote, BRANCH_ROOT)
        )
        if saved and not has_directory_conflict(saved.branch, existing_branches):
            return saved.branch
        if preferred is None or preferred in existing_branches:
            parts = [preferred or BRANCH_PREFIX + job.request.command]
            if not preferred and job.request.number:
                parts.append(str(job.request.number))
            preferred = "-".join(filter(None, [*parts, work_id[:6]]))
        name = BranchName(branch=choose_branch_name(preferred, existing_branches))
        await self.checkpoints.put(BRANCH_CHECKPOINT, name)
        return name.branch

    async def prepare_push(self, steps: Sequence[Step], branch: str) -> PreparedPush:
        """Commit `steps` on the current base, and return the write that moves `branch` there."""
        plan, commits = await self._get_commits(steps, branch)
        job = self.job
        destination_branches = {
            branch,
            plan.base_branch,
            job.start.branch if job.start.base else branch,
        }
        lookups = map(job.context.github.requires_signatures, destination_branches)
        if not any(await asyncio.gather(*lookups)):
            shas = tuple(sha for sha, _ in commits.created)
            return PreparedPush(
                plan,
                PushBranch(git=job.git, branch=branch, commit=shas[-1], replaces=plan.replaces),
                shas,
            )
        shas = await self._sign_commits(plan, commits)
        return PreparedPush(
            plan, MoveBranch(branch=branch, commit=shas[-1], replaces=plan.replaces), shas
        )

    async def send_push(self, prepared: PreparedPush) -> bool:
        """Return whether the commits reached GitHub, which they do not in shadow mode."""
        writer = self.job.writer
        revise = prepared.plan.replaces is not None
        result = await self.job.run_with_token_renewal(
            lambda _: writer.send(PUSH_WRITE, prepared.write, revise=revise)
        )
        return not result.shadowed

    async def _get_commits(
        self, steps: Sequence[Step], branch: str
    ) -> tuple[DeliveryPlan, DeliveryCommits]:
        """Reuse an earlier attempt's commits if they were delivered. Otherwise plan again."""
        saved = self.checkpoints.get(COMMITS_CHECKPOINT, DeliveryCommits)
        replaces = None
        if saved:
            saved_plan = saved.plan or self._get_unreplayed_plan(steps)
            pushed_head = await self._find_pushed_head(saved, branch)
            if pushed_head and await self._is_final(saved_plan):
                return saved_plan, saved
            replaces = pushed_head or saved_plan.replaces

        steps = [step.replace(message=remove_skip_markers(step.message)) for step in steps]
        plan = await self.planner.create_plan(steps)
        plan = plan.replace(replaces=plan.replaces or replaces)
        if saved and saved.plan == plan:
            return plan, saved
        commits = DeliveryCommits(
            created=await self.job.create_commits(_get_all_steps(plan), plan.stack.parent),
            plan=plan,
        )
        await self.checkpoints.put(COMMITS_CHECKPOINT, commits)
        return plan, commits

    def _get_unreplayed_plan(self, steps: Sequence[Step]) -> DeliveryPlan:
        start = self.job.start
        stack = CommitStack(parent=start.commit, steps=tuple(steps))
        return DeliveryPlan(stack=stack, base_branch=start.base or start.branch)

    async def _find_pushed_head(self, commits: DeliveryCommits, branch: str) -> str | None:
        writer = self.job.writer
        head, _ = commits.created[-1]
        if signed := await writer.get_result(f"sign {head}"):
            head = signed.sha
        result = await writer.get_result(PUSH_WRITE)
        if result and result.sha == head:
            return head
        # The service may have crashed after the push but before storing its result.
        branch_head = await self.job.context.github.fetch_branch_head(branch)
        return head if branch_head == head else None

    async def _is_final(self, pushed_plan: DeliveryPlan) -> bool:
        """Return False only if opening the pushed branch's pull request would restore a commit.

        That happens if a force push has since removed the branch's parent from the base.
        """
        if self.planner.pull or await self.job.writer.get_result(PULL_WRITE):
            return True
        base = await self.planner.fetch_base()
        return await self.job.git.is_ancestor(pushed_plan.stack.parent, base.onto)

    async def _sign_commits(self, plan: DeliveryPlan, commits: DeliveryCommits) -> tuple[str, ...]:
        previous = plan.stack.parent
        signed = [plan.stack.parent]
        for step, (commit, message) in zip(_get_all_steps(plan), commits.created, strict=True):
            parents = (signed[-1], *step.merges)
            write = CreateSignedCommit(
                git=self.job.git, commit=commit, previous=previous, parents=parents, message=message
            )
            signed.append((await self.job.writer.send(f"sign {commit}", write)).sha)
            previous = commit
        return tuple(signed[1:])


def _get_all_steps(plan: DeliveryPlan) -> tuple[Step, ...]:
    steps = plan.stack.steps
    if plan.is_held:
        return (*steps, Step(content=steps[-1].content, message=HOLD_COMMIT_MESSAGE))
    return steps
