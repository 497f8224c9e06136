"""Plans a delivery: chooses its base, tests the change there, and decides whether to hold CI."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from app.core.errors import JanitorError, SupersededError
from app.core.model import Model
from app.core.proposal import Step
from app.domain.records.pulls.bot_pull_request import BotPullRequest
from app.domain.records.pulls.ci_hold import is_hold_message
from app.domain.test_results import SuiteReport
from app.git.repository import GitCommit
from app.github.models import Pull
from app.jobs.delivery.outsiders import has_outsider_text
from app.jobs.delivery.rebase import (
    CommitStack,
    Rebaser,
    ReplayConflictError,
    ReplayError,
    StepWithBase,
)
from app.text.formatting import format_code_list
from app.text.markdown import format_code
from app.verification.proof import check_for_regressions
lazy from app.jobs.delivery.github_job import GitHubJob

MAX_REPLAYS = 3


class DeliveryPlan(Model):
    stack: CommitStack
    base_branch: str
    base_note: str = ""  # How the base moved during the job, and what was tested on it.
    has_failed_retest: bool = False  # The tests failed, or did not run, on the new base.
    is_held: bool = False  # A hold commit follows the steps.
    replaces: str | None = None  # Janitor's own commit, which the push may overwrite.


@dataclass(frozen=True)
class DeliveryPlanner:
    job: GitHubJob
    pull: Pull | None  # The pull request on whose head the job began.
    updates_pull: bool  # The steps go onto the branch of `pull`, not onto a new branch.

    async def create_plan(self, steps: Sequence[Step]) -> DeliveryPlan:
        """Read the base again, and replay and test `steps` on it where that is needed."""
        start_commit = self.job.start.commit
        parent = await self.get_head_without_hold()
        plan = await self._plan_on_current_base(parent, steps)
        is_held = self.job.settings.hold_ci and (
            parent != start_commit or await has_outsider_text(self.job)
        )
        rewrites_branch = self.updates_pull and plan.stack.parent != start_commit
        return plan.replace(is_held=is_held, replaces=start_commit if rewrites_branch else None)

    async def get_head_without_hold(self) -> str:
        """Return the job's start commit, or its parent if it is a hold commit."""
        git = self.job.git
        start_commit = self.job.start.commit
        if self.pull is None:
            return start_commit
        [head] = await git.log(None, start_commit, limit=1)
        if (
            is_hold_message(head.message)
            and len(head.parents) == 1
            and not await git.diff(head.parents[0], head.sha)
        ):
            return head.parents[0]
        return start_commit

    async def fetch_base(self) -> Rebaser:
        branch = self.pull.base.ref if self.pull else self.job.target_branch
        ref = f"refs/heads/{branch}"
        head = (await self.job.fetch_refs(ref)).get(ref)
        if head is None:
            raise JanitorError(
                f"The branch {format_code(branch)} no longer exists.",
                "Restore it, or correct `branch`.",
            )
        return Rebaser(self.job.git, branch, head)

    async def _plan_on_current_base(self, parent: str, steps: Sequence[Step]) -> DeliveryPlan:
        rebaser = await self.fetch_base()
        if not self.job.head:
            return await self._plan_without_workspace(rebaser, parent, steps)
        for _ in range(MAX_REPLAYS):
            plan = await self._plan_on_base(rebaser, parent, steps)
            if plan.stack.replayed_onto is None:
                return plan
            # The base may be rewritten again while the tests run.
            rebaser = await self.fetch_base()
            if await self.job.git.is_ancestor(plan.stack.replayed_onto, rebaser.onto):
                return plan
        cause = (
            f"{format_code(rebaser.branch)} was rewritten {MAX_REPLAYS} times "
            "while the change was tested."
        )
        assert plan.stack.replayed_onto
        raise ReplayError(cause, base=plan.stack.replayed_onto, head=plan.stack.steps[-1].content)

    async def _plan_without_workspace(
        self, rebaser: Rebaser, parent: str, steps: Sequence[Step]
    ) -> DeliveryPlan:
        """Plan for a job that derives its content from one base commit and is cheap to rerun."""
        target_commit = self.job.start.target_commit
        if not await self.job.git.is_ancestor(target_commit, rebaser.onto):
            raise SupersededError(
                f"{format_code(rebaser.branch)} was rewritten, so this job was cancelled."
            )
        stack = await self._create_stack(
            Rebaser(rebaser.git, rebaser.branch, target_commit), parent, steps
        )
        return DeliveryPlan(stack=stack, base_branch=rebaser.branch)

    async def _plan_on_base(
        self, rebaser: Rebaser, parent: str, steps: Sequence[Step]
    ) -> DeliveryPlan:
        try:
            stack = await self._create_stack(rebaser, parent, steps)
            await self._require_no_protected_edit(rebaser, stack, steps)
        except ReplayConflictError as error:
            if self.pull or not await self.job.git.is_ancestor(parent, rebaser.onto):
                raise
            note = (
                f"{format_code(rebaser.branch)} moved to {rebaser.onto} during the job, "
                f"and the change conflicts with it in {format_code_list(error.paths)}. "
                f"It is based on {parent}, and all results are from there."
            )
            stack = CommitStack(parent=parent, steps=tuple(steps))
            return DeliveryPlan(stack=stack, base_branch=rebaser.branch, base_note=note)
        plan = DeliveryPlan(stack=stack, base_branch=rebaser.branch)
        return await self._retest(plan, rebaser) if stack.replayed_onto else plan

    async def _create_stack(
        self, rebaser: Rebaser, parent: str, steps: Sequence[Step]
    ) -> CommitStack:
        if self.pull is None:
            return await rebaser.stack_new_branch(parent, steps)
        if self.updates_pull and (commits := await self._read_own_commits(self.pull, parent)):
            return await rebaser.stack_own_branch(
                commits, steps, target_commit=self.job.start.target_commit
            )
        return await rebaser.stack_shared_branch(parent, steps)

    async def _read_own_commits(self, pull: Pull, head: str) -> list[GitCommit]:
        """Return the branch's commits, oldest first, or none unless Janitor made them all."""
        git = self.job.git
        record = await self.job.records.get(BotPullRequest, pull.head.ref)
        fork_point = self.job.start.merge_base
        if record is None or record.number != pull.number or fork_point is None:
            return []
        # If the base was rewritten before the job began, the merge base is older than the branch.
        commits = await git.log(fork_point, head, first_parent=True)
        commits = list(takewhile(lambda commit: commit.sha != record.base_commit, commits))
        login = self.job.context.github.app.login
        if not all(commit.parents and commit.author.name == login for commit in commits):
            return []
        return commits[::-1]

    async def _require_no_protected_edit(
        self, rebaser: Rebaser, stack: CommitStack, steps: Sequence[Step]
    ) -> None:
        """Git follows renames, so a replay can carry an edit into a file that is now protected."""
        if stack.replayed_from is None:
            return
        git = self.job.git
        original = await git.diff(stack.replayed_from, steps[-1].content)
        replayed = await git.diff(rebaser.onto, stack.steps[-1].content)
        new_paths = sorted(set(replayed.paths) - set(original.paths))
        if protected_paths := list(filter(self.job.settings.is_protected, new_paths)):
            raise ReplayConflictError(
                rebaser.branch, protected_paths, StepWithBase(steps[-1], stack.replayed_from)
            )

    async def _retest(self, plan: DeliveryPlan, rebaser: Rebaser) -> DeliveryPlan:
        job = self.job
        assert plan.stack.replayed_from
        is_forward = await job.git.is_ancestor(plan.stack.replayed_from, rebaser.onto)
        event = "moved" if is_forward else "was rewritten"
        branch = format_code(rebaser.branch)
        note = f"{branch} {event}, so Janitor replayed the change on {rebaser.onto}."
        if job.settings.verify == "ci":
            return plan.replace(base_note=note)

        async def run_tests() -> SuiteReport:
            workspace = await job.get_workspace()
            head = plan.stack.steps[-1].content
            if rebaser.branch == job.target_branch:  # Its setup and test commands may differ now.
                await workspace.prepare(head, target_commit=rebaser.onto)
            return await check_for_regressions(workspace, rebaser.onto, head)

        suite = await job.stage(f"test on {rebaser.onto[:12]}", SuiteReport, run_tests)
        earlier_base = job.start.base_commit or job.start.commit
        note += f" Tested there: {suite.summary}"
        note += f" All other results are from before the replay, with the base at {earlier_base}."
        return plan.replace(base_note=note, has_failed_retest=suite.verdict != "holds")
