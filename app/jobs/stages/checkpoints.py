"""Stores stage results by name, so that a resumed or retried job skips its finished stages."""

from collections.abc import Awaitable, Callable
from typing import Any, Literal

from pydantic import BaseModel

from app.core.errors import JobHeldError
from app.git.repository import GitRepository
from app.jobs.stages.git_object_store import GitObjectStore
from app.jobs.stages.progress_tracker import ProgressTracker
from app.jobs.stages.working_copy import WorkingCopy
from app.store.database import Database
from app.store.queries.checkpoints import CheckpointQueries
from app.store.tables.jobs import CheckpointRow

TurnKind = Literal["read", "edit"]

# How often a turn is restarted automatically after the service crashed during it.
MAX_RESTARTS: dict[TurnKind, int] = {"read": 1, "edit": 0}


class CheckpointStore:
    """The checkpoints of one job. A row whose `head` is None marks a turn that has only started."""

    def __init__(
        self,
        queries: CheckpointQueries,
        tracker: ProgressTracker,
        working_copy: WorkingCopy,
        rows_by_name: dict[str, CheckpointRow],
        object_store: GitObjectStore,
    ) -> None:
        self.object_store = object_store
        self._queries = queries
        self._tracker = tracker
        self._working_copy = working_copy
        self._rows_by_name = rows_by_name
        self._job = tracker.job

    @classmethod
    async def load(
        cls,
        database: Database,
        tracker: ProgressTracker,
        working_copy: WorkingCopy,
        git: GitRepository,
    ) -> CheckpointStore:
        queries = CheckpointQueries(database, tracker.job.work)
        rows_by_name = {row.name: row for row in await queries.list_checkpoints()}
        object_store = await GitObjectStore.restore(queries, git.run)
        return cls(queries, tracker, working_copy, rows_by_name, object_store)

    async def run_checkpointed[T: BaseModel](
        self, name: str, result_type: type[T], operation: Callable[[], Awaitable[T]]
    ) -> T:
        """Run `operation` once and store its result under `name`.

        A later call returns the stored result, and restores the head that `operation` left.
        """
        row = self._rows_by_name.get(name)
        if row and row.head is not None:
            self._working_copy.head = row.head
            return result_type.model_validate(row.result)
        result = await operation()
        await self.put(name, result)
        return result

    def get[T: BaseModel](self, name: str, result_type: type[T]) -> T | None:
        """Return the result stored under `name`, for a caller that may have to replace it."""
        row = self._rows_by_name.get(name)
        if row is None or row.head is None:
            return None
        return result_type.model_validate(row.result)

    async def put(self, name: str, result: BaseModel) -> None:
        await self._save_row(
            name, head=self._working_copy.head, result=result.model_dump(mode="json")
        )

    async def run_stage[T: BaseModel](
        self,
        name: str,
        result_type: type[T],
        operation: Callable[[], Awaitable[T]],
        turn_kind: TurnKind | None = None,
    ) -> T:
        """Like `run_checkpointed`, and report progress. `turn_kind` marks an agent turn."""

        async def run_with_progress() -> T:
            await self._tracker.begin_stage(name)
            if turn_kind:
                return await self._run_turn(name, turn_kind, operation)
            return await operation()

        result = await self.run_checkpointed(name, result_type, run_with_progress)
        await self._tracker.finish_stage(name)
        return result

    async def _run_turn[T: BaseModel](
        self, name: str, turn_kind: TurnKind, operation: Callable[[], Awaitable[T]]
    ) -> T:
        """Mark the turn as started, then run it.

        Only a crash leaves the marker behind, so no paid turn is repeated without notice.
        """
        marker = self._rows_by_name.get(name)
        crash_count = marker.starts if marker and marker.job_id == self._job.id else 0
        if crash_count > MAX_RESTARTS[turn_kind]:
            raise JobHeldError(
                f"The service crashed during `{name}`, so that turn's work is incomplete."
            )
        if crash_count:
            await self._tracker.add_note(
                f"The service crashed during `{name}`, which was started again."
            )
        await self._save_row(name, starts=crash_count + 1)
        try:
            return await operation()
        except BaseException:
            await self.delete(name)
            raise

    async def delete(self, name: str) -> None:
        self._rows_by_name.pop(name, None)
        await self._queries.delete_checkpoint(name)

    async def _save_row(self, name: str, **fields: Any) -> None:
        row = CheckpointRow(work=self._job.work, name=name, job_id=self._job.id, **fields)
        self._rows_by_name[name] = row
        objects = await self.object_store.collect_unstored_objects(self._working_copy.head)
        await self._queries.save_checkpoint(row, objects)
        self.object_store.mark_stored(objects)
