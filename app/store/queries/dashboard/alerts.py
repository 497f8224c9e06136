"""Queries on everything that waits for a person: open alerts, and cases with `needs_person`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from sqlalchemy import ColumnElement, Select, Subquery, literal, tuple_, union_all
from sqlmodel import Session, col, func, select

from app.domain.records.repository_state import RepositoryState
from app.store.tables.cases import CaseRow
from app.store.tables.deferred import CASE_ALERT_PREFIX, HELD_ALERT_PREFIX, AlertRow


@dataclass(frozen=True)
class AlertQuery:
    """The one list behind the pages, the API, the metrics and the assistant's summary."""

    db: Session
    excluded_repository_ids: Sequence[int] = ()
    repository_id: int | None = None  # None selects all repositories.

    @classmethod
    def for_served_repositories(
        cls, db: Session, states: Iterable[RepositoryState], repository_id: int | None = None
    ) -> Self:
        excluded_ids = [state.repository.id for state in states if not state.is_served]
        return cls(db, excluded_ids, repository_id)

    def count_cases(self) -> int:
        query = select(func.count()).select_from(self._select_cases().subquery())
        return self.db.exec(query).one()

    def list_subject_alerts(self, number: int) -> list[AlertRow]:
        """Return the alerts on issue or pull request `number`, other than its case's own."""
        rows = self.db.connection().execute(self._select_alerts().filter_by(number=number)).all()
        return [self.db.get_one(AlertRow, (row.repository_id, row.key)) for row in rows]

    def count_snoozed_cases(self) -> int:
        query = select(func.count()).select_from(CaseRow).where(*self._get_snooze_conditions())
        return self.db.exec(query).one()

    def list_snoozed_cases(self, page: int, page_size: int) -> Sequence[CaseRow]:
        """Return the rows of the 1-based `page`, the first to wake first."""
        query = select(CaseRow).where(*self._get_snooze_conditions())
        query = query.order_by(col(CaseRow.snoozed_until), col(CaseRow.number))
        return self.db.exec(query.offset((page - 1) * page_size).limit(page_size)).all()

    def count_rows(self) -> int:
        return self.db.exec(select(func.count()).select_from(self._build_union())).one()

    def list_rows(self, page: int, page_size: int) -> list[AlertRow | CaseRow]:
        """Return the rows of the 1-based `page`, oldest first."""
        union = self._build_union()
        query = union.select().order_by(union.c.since)
        query = query.offset((page - 1) * page_size).limit(page_size)
        keys = self.db.connection().execute(query).all()
        # The primary key's index is used only if each column has its own condition.
        cases = select(CaseRow).where(
            col(CaseRow.repository_id).in_({key.repository_id for key in keys}),
            col(CaseRow.number).in_({key.number for key in keys}),
            tuple_(col(CaseRow.repository_id), col(CaseRow.number)).in_([key[:2] for key in keys]),
        )
        cases_by_key = {(row.repository_id, row.number): row for row in self.db.exec(cases)}
        rows: list[AlertRow | CaseRow] = []
        for repository_id, number, alert_key, _ in keys:
            if alert_key:
                rows.append(self.db.get_one(AlertRow, (repository_id, alert_key)))
            else:
                rows.append(cases_by_key[repository_id, number])
        return rows

    def _build_union(self) -> Subquery:
        """Select the repository ID, number, alert key (empty for a case) and start time."""
        return union_all(self._select_cases(), self._select_alerts()).subquery()

    def _select_cases(self) -> Select[int, int, str, datetime]:
        query: Select[int, int, str, datetime] = select(
            col(CaseRow.repository_id),
            col(CaseRow.number),
            literal(""),
            col(CaseRow.since).label("since"),
        )
        return query.filter_by(needs_person=True).where(self._is_in_scope(CaseRow))

    def _select_alerts(self) -> Select[int, int | None, str, datetime]:
        """A held job's alert is omitted if its case is listed, or snoozed."""
        listed_case = (
            select(CaseRow.number)
            .filter_by(repository_id=AlertRow.repository_id, number=AlertRow.number)
            .where(col(CaseRow.needs_person) | col(CaseRow.snoozed_until).is_not(None))
        )
        key = col(AlertRow.key)
        return (
            select(col(AlertRow.repository_id), col(AlertRow.number), key, col(AlertRow.created_at))
            .filter_by(met_at=None)
            .where(~key.startswith(CASE_ALERT_PREFIX))
            .where(~(key.startswith(HELD_ALERT_PREFIX) & listed_case.exists()))
            .where(self._is_in_scope(AlertRow))
        )

    def _get_snooze_conditions(self) -> tuple[ColumnElement[bool], ...]:
        return col(CaseRow.snoozed_until).is_not(None), self._is_in_scope(CaseRow)

    def _is_in_scope(self, table: type[CaseRow | AlertRow]) -> ColumnElement[bool]:
        column = col(table.repository_id)
        is_served = column.not_in(self.excluded_repository_ids)
        if self.repository_id is None:
            return is_served
        return is_served & (column == self.repository_id)
