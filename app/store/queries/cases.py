"""Reads and writes cases and their timeline events."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import bindparam
from sqlmodel import Session, col, select
from sqlmodel.sql.expression import SelectOfScalar

from app.core.clock import now
from app.core.model import Model
from app.domain.cases import Case, CaseStage
from app.store.database import Database
from app.store.tables.cases import CaseRow, TimelineEventRow


class TimelineEvent(Model):
    who: str
    what: str
    why: str = ""


SELECT_CASE = select(CaseRow).filter_by(
    repository_id=bindparam("repository_id"), number=bindparam("number")
)


class CaseStore:
    """One repository's cases. Only the handler of `advance` saves them."""

    def __init__(self, database: Database, repository_id: int) -> None:
        self._database = database
        self._repository_id = repository_id

    async def get(self, number: int) -> Case | None:
        parameters = {"repository_id": self._repository_id, "number": number}
        row = await self._database.run(lambda db: db.exec(SELECT_CASE, params=parameters).first())
        return row.value if row else None

    async def list_in_stages(self, *stages: CaseStage) -> list[Case]:
        """Return the cases in any of `stages`, oldest first."""
        return await self._list_cases(self._base_query.where(col(CaseRow.stage).in_(stages)))

    async def list_linked_to(self, number: int) -> list[Case]:
        return await self._list_cases(self._base_query.filter_by(linked=number))

    async def list_merged(self, since: datetime, until: datetime) -> list[Case]:
        return await self._list_cases(
            self._base_query.where(col(CaseRow.merged_at) >= since, col(CaseRow.merged_at) < until)
        )

    async def save(self, case: Case, events: Sequence[TimelineEvent]) -> None:
        def transaction(db: Session) -> None:
            row = db.get(CaseRow, (self._repository_id, case.number))
            since = now()
            if row and (row.stage, row.owner) == (case.stage, case.owner):
                since = row.since
            db.merge(CaseRow.from_case(self._repository_id, case, since))
            db.add_all([self._create_event_row(case.number, event) for event in events])

        await self._database.run(transaction)

    async def log_event(self, event: TimelineEvent) -> None:
        """Log a repository-wide `event`, unless it equals the previous one."""
        query = select(TimelineEventRow).filter_by(
            repository_id=self._repository_id, number=None, cause=None
        )

        def transaction(db: Session) -> None:
            last_row = db.exec(query.order_by(col(TimelineEventRow.id).desc()).limit(1)).first()
            if (
                last_row is None
                or TimelineEvent.model_validate(last_row, from_attributes=True) != event
            ):
                db.add(self._create_event_row(None, event))

        await self._database.run(transaction)

    @property
    def _base_query(self) -> SelectOfScalar[CaseRow]:
        return select(CaseRow).filter_by(repository_id=self._repository_id)

    async def _list_cases(self, query: SelectOfScalar[CaseRow]) -> list[Case]:
        rows = await self._database.run(lambda db: db.exec(query).all())
        return sorted((row.value for row in rows), key=lambda case: case.number)

    def _create_event_row(self, number: int | None, event: TimelineEvent) -> TimelineEventRow:
        return TimelineEventRow(
            repository_id=self._repository_id, number=number, **event.model_dump()
        )
