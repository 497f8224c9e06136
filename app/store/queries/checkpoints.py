"""Queries on the checkpoints and the git objects of one unit of work, shared by all its jobs."""

from collections.abc import Sequence

from sqlmodel import Session, col, delete, select

from app.store.database import Database
from app.store.dialects import upsert_rows
from app.store.tables.jobs import CheckpointRow, GitObjectRow


class CheckpointQueries:
    def __init__(self, database: Database, work_id: str) -> None:
        self.work_id = work_id
        self._database = database

    async def list_checkpoints(self) -> Sequence[CheckpointRow]:
        query = select(CheckpointRow).filter_by(work=self.work_id)
        return await self._database.run(lambda db: db.exec(query).all())

    async def save_checkpoint(self, row: CheckpointRow, objects: Sequence[GitObjectRow]) -> None:
        """Store `row` and the git `objects` that its head needs, in one transaction."""

        def save_rows(db: Session) -> None:
            db.merge(row)
            values = [git_object.model_dump() for git_object in objects]
            upsert_rows(db, GitObjectRow, values, overwrite=False)

        await self._database.run(save_rows)

    async def delete_checkpoint(self, name: str) -> None:
        statement = delete(CheckpointRow).filter_by(work=self.work_id, name=name)
        await self._database.run(lambda db: db.exec(statement))

    async def list_object_names(self) -> Sequence[str]:
        query = select(GitObjectRow.name).filter_by(work=self.work_id)
        return await self._database.run(lambda db: db.exec(query).all())

    async def list_object_files(self) -> Sequence[GitObjectRow]:
        """Return the rows that have content. The others only name a fetched commit."""
        query = (
            select(GitObjectRow)
            .filter_by(work=self.work_id)
            .where(col(GitObjectRow.content).is_not(None))
        )
        return await self._database.run(lambda db: db.exec(query).all())
