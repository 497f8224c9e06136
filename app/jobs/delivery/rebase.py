"""Rebases a job's steps onto the current base branch, without restoring any removed commit."""

from collections.abc import Sequence
from dataclasses import dataclass

from app.core.errors import SupersededError
from app.core.model import Model
from app.core.proposal import Step
from app.git.replay import get_tree_id, replay_change
from app.git.repository import GitCommit, GitRepository
from app.text.formatting import format_code_list
from app.text.markdown import format_code


class CommitStack(Model):
    """The commits to make, each on top of the one before."""

    parent: str  # The parent of the first step.
    steps: tuple[Step, ...]
    replayed_from: str | None = None  # The base commit on which the steps were made.
    replayed_onto: str | None = None


@dataclass(frozen=True)
class StepWithBase:
    step: Step
    base: str  # The base-branch commit that the step's content includes.
    is_published: bool = False  # An earlier job pushed it, so it may be squashed later.


class ReplayError(SupersededError):
    """The change cannot be rebased onto the base. It is the diff from `base` to `head`."""

    def __init__(self, cause: str, *, base: str, head: str) -> None:
        super().__init__(cause, "Repeat the command to use the current branch.")
        self.base = base
        self.head = head


class ReplayConflictError(ReplayError):
    def __init__(self, branch: str, paths: Sequence[str], last_step: StepWithBase) -> None:
        cause = (
            f"{format_code(branch)} was rewritten, "
            f"and the change conflicts with it in {format_code_list(paths)}."
        )
        super().__init__(cause, base=last_step.base, head=last_step.step.content)
        self.paths = tuple(paths)


@dataclass(frozen=True)
class Rebaser:
    git: GitRepository
    branch: str  # The base branch.
    onto: str  # The current head of `branch`.

    async def stack_new_branch(self, start: str, steps: Sequence[Step]) -> CommitStack:
        """Replay `steps` from `start`, a current or former commit of the base branch."""
        if start == self.onto:
            return CommitStack(parent=start, steps=tuple(steps))
        stack = await self._replay([StepWithBase(step, start) for step in steps])
        replayed_tree = await get_tree_id(self.git, stack.steps[-1].content)
        if replayed_tree == await get_tree_id(self.git, self.onto):
            cause = f"{format_code(self.branch)} moved, and has this change already."
            raise ReplayError(cause, base=start, head=steps[-1].content)
        return stack

    async def stack_own_branch(
        self, commits: Sequence[GitCommit], steps: Sequence[Step], *, target_commit: str
    ) -> CommitStack:
        """Add `steps` to a branch of Janitor's own, and rebuild it if it has a removed commit.

        `commits` are the branch's first-parent history, oldest first. `target_commit` is the base
        branch's head when the job began.
        """
        head = commits[-1].sha
        base = commits[0].parents[0]
        based_steps = []
        for commit in commits:
            base = await self._merge_bases(base, commit.parents[1:])
            if len(commit.parents) == 1:
                step = Step(content=commit.sha, message=commit.message)
                based_steps.append(StepWithBase(step, base, is_published=True))
        for step in steps:
            base = await self._merge_bases(base, step.merges)
            # A release preparation derives its content from the base branch, not from `head`.
            builds_on_head = await self.git.is_ancestor(head, step.content)
            based_steps.append(StepWithBase(step, base if builds_on_head else target_commit))
        if await self.git.is_ancestor(base, self.onto):
            return CommitStack(parent=head, steps=tuple(steps))
        return await self._replay(based_steps)

    async def stack_shared_branch(self, head: str, steps: Sequence[Step]) -> CommitStack:
        """Add `steps` to a branch whose history must stay. Redo any merge of a removed commit."""
        index = next((index for index, step in enumerate(steps) if step.merges), None)
        if index is None or await self.git.is_ancestor(steps[index].merges[0], self.onto):
            return CommitStack(parent=head, steps=tuple(steps))
        stack = await self._replay(
            [StepWithBase(step, steps[index].merges[0]) for step in steps[index:]]
        )
        merge, *later_steps = stack.steps
        if not await self.git.is_ancestor(self.onto, head):
            merge = merge.replace(merges=(self.onto,))
        return stack.replace(parent=head, steps=(*steps[:index], merge, *later_steps))

    async def _merge_bases(self, base: str, merged_commits: Sequence[str]) -> str:
        """Return a descendant of `base` and `merged_commits`, which may have diverged."""
        for commit in merged_commits:
            if await self.git.is_ancestor(base, commit):
                base = commit
            elif not await self.git.is_ancestor(commit, base):
                base = (await self.git.merge(base, commit)).commit
        return base

    async def _replay(self, based_steps: Sequence[StepWithBase]) -> CommitStack:
        steps = []
        for based_step in based_steps:
            replay = await replay_change(
                self.git, base=based_step.base, head=based_step.step.content, onto=self.onto
            )
            if not replay.conflicts:
                steps.append(based_step.step.replace(content=replay.commit, merges=()))
            elif not based_step.is_published:
                raise ReplayConflictError(self.branch, replay.conflicts, based_steps[-1])
        return CommitStack(
            parent=self.onto,
            steps=tuple(steps),
            replayed_from=based_steps[-1].base,
            replayed_onto=self.onto,
        )
