"""An agent session in which each turn is a stage, so that a finished turn is never repeated."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from contextlib import AbstractAsyncContextManager

from pydantic import BaseModel, Field

from app.agents.session import AgentSession
from app.core.model import Model
from app.domain.changes.exclusions import Exclusion
from app.jobs.stages.checkpoints import CheckpointStore
from app.jobs.stages.progress_tracker import ProgressTracker
from app.jobs.stages.working_copy import WithheldEdit, WorkingCopy
from app.system import disk_space
from app.system.tasks import cancel_and_wait, wait_until_any_done
from app.workspace.lock_files.updater import LockUpdateFailure


class EditResult[T: BaseModel](Model):
    answer: T  # The agent's own report.
    changed: bool  # Whether the service observed a change to the job's head.
    withheld: tuple[WithheldEdit, ...]
    exclusions: tuple[Exclusion, ...] = ()
    lock_failures: dict[str, LockUpdateFailure] = Field(default_factory=dict)


class InspectionResult[T: BaseModel](Model):
    answer: T
    edited: tuple[str, ...]  # Existing files that the read-only turn changed or removed.


class AgentStartup:
    """Starts an agent in the background and keeps it running until `close`. It spends no tokens."""

    def __init__(self, session_manager: AbstractAsyncContextManager[AgentSession]) -> None:
        self._session: asyncio.Future[AgentSession] = asyncio.get_running_loop().create_future()
        self._task = asyncio.create_task(self._keep_session_open(session_manager))

    async def _keep_session_open(
        self, session_manager: AbstractAsyncContextManager[AgentSession]
    ) -> None:
        async with session_manager as session:
            self._session.set_result(session)
            await asyncio.Future()

    async def wait_for_session(self) -> AgentSession:
        """Return the started session, or raise the error that ended it."""
        await wait_until_any_done(self._session, self._task)
        if self._task.done():
            self._task.result()
        return self._session.result()

    async def close(self) -> None:
        await cancel_and_wait(self._task)


class CheckpointedSession:
    """Each turn takes a stage name, a prompt template, the answer's model and the variables."""

    def __init__(
        self,
        start_agent: Callable[[], AgentStartup],
        render_prompt: Callable[[str, dict[str, object]], Awaitable[str]],
        checkpoints: CheckpointStore,
        working_copy: WorkingCopy,
        tracker: ProgressTracker,
    ) -> None:
        self._start_agent = start_agent
        self._render_prompt = render_prompt
        self._checkpoints = checkpoints
        self._working_copy = working_copy
        self._tracker = tracker
        self._agent: AgentStartup | None = None

    async def read[T: BaseModel](
        self, stage: str, template: str, answer_type: type[T], /, **variables: object
    ) -> T:
        """Run a turn in which the agent may build and run code, and discard its edits."""
        return await self._checkpoints.run_stage(
            stage, answer_type, lambda: self._run_turn(template, answer_type, variables), "read"
        )

    async def inspect[T: BaseModel](
        self,
        stage: str,
        template: str,
        answer_type: type[T],
        watched_paths: Collection[str] | None = None,
        /,
        **variables: object,
    ) -> InspectionResult[T]:
        """Like `read`, and report which of `watched_paths` (by default all) the agent modified."""
        result_type: type[InspectionResult[T]]
        result_type = InspectionResult[answer_type]  # type: ignore[valid-type]

        async def run_inspection() -> InspectionResult[T]:
            answer = await self._run_turn(template, answer_type, variables)
            modified_paths = await self._working_copy.list_modified_paths(watched_paths)
            return result_type(answer=answer, edited=modified_paths)

        return await self._checkpoints.run_stage(stage, result_type, run_inspection, "read")

    async def edit[T: BaseModel](
        self, stage: str, template: str, answer_type: type[T], /, **variables: object
    ) -> EditResult[T]:
        """Run a turn whose edits move the job's `head`."""
        result_type: type[EditResult[T]] = EditResult[answer_type]  # type: ignore[valid-type]
        working_copy = self._working_copy
        lock_files = working_copy.workspace.lock_files

        async def run_edit() -> EditResult[T]:
            previous_head = working_copy.head
            answer = await self._run_turn(template, answer_type, variables)
            withheld, exclusions = await self._retry_on_full_disk(working_copy.commit_allowed_edits)
            changed = working_copy.head != previous_head
            return result_type(
                answer=answer,
                changed=changed,
                withheld=withheld,
                exclusions=exclusions,
                lock_failures=dict(lock_files.failures),
            )

        result = await self._checkpoints.run_stage(stage, result_type, run_edit, "edit")
        lock_files.failures = dict(result.lock_failures)
        working_copy.withheld |= {edit.path: edit for edit in result.withheld}
        working_copy.exclusions |= {exclusion.path: exclusion for exclusion in result.exclusions}
        return result

    async def _run_turn[T: BaseModel](
        self, template: str, answer_type: type[T], variables: dict[str, object]
    ) -> T:
        # A resumed job has a new session, so any prompt may have to repeat the task.
        is_first_turn = self._agent is None
        disk_space.require_free_space(self._working_copy.directory)
        if self._agent is None:
            self._agent = self._start_agent()
        agent = self._agent
        await self._working_copy.reset_for_turn()
        task_prompt = await self._render_prompt(template, {"fresh": is_first_turn, **variables})
        is_retry = False

        async def send_prompt() -> T:
            nonlocal is_retry
            prompt = task_prompt
            if is_retry:
                prompt = await self._render_prompt("shared/disk_was_full", {"task": task_prompt})
            is_retry = True
            async with self._tracker.track_turn(agent):
                session = await agent.wait_for_session()
                return await session.run_turn(prompt, answer_type)

        return await self._retry_on_full_disk(send_prompt)

    async def _retry_on_full_disk[R](self, operation: Callable[[], Awaitable[R]]) -> R:
        """Wait for disk space in place: until the checkpoint, only the worktree has the edits."""
        return await disk_space.retry_on_full_disk(
            self._working_copy.directory,
            operation,
            lambda: self._tracker.report_outage(disk_space.DiskFullError()),
        )

    async def aclose(self) -> None:
        if self._agent:
            await self._agent.close()
