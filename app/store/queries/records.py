"""A typed key-value store for state that outlives a job."""

from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, ClassVar

from sqlalchemy import bindparam
from sqlmodel import Session, col, delete, select

from app.core.clock import now
from app.core.record import Record
from app.store.database import Database
from app.store.dialects import upsert_rows
from app.store.tables.records import RecordRow

# Built once, because it is the most frequent query and building it takes several times as long as
# running it.
SELECT_RECORD_VALUE = select(RecordRow.value).filter_by(
    **{name: bindparam(name) for name in ("repository_id", "kind", "key")}
)


class RecordStore:
    """One repository's records."""

    SERVICE_ID: ClassVar[int] = 0  # The repository id of service-wide records.

    def __init__(self, database: Database, repository_id: int) -> None:
        self._database = database
        self._repository_id = repository_id

    def get_service_record_store(self) -> RecordStore:
        return RecordStore(self._database, self.SERVICE_ID)

    def lock(self, name: str) -> AbstractAsyncContextManager[None]:
        """Hold this repository's lock `name`, across all workers. It is not reentrant."""
        return self._database.locks.hold(f"records {self._repository_id} {name}")

    async def get[R: Record](self, record_type: type[R], key: str | int = "") -> R | None:
        value = await self._database.run(
            lambda db: db.connection().scalar(
                SELECT_RECORD_VALUE, self._get_primary_key(record_type, key)
            )
        )
        return None if value is None else record_type.model_validate(value)

    async def list_latest[R: Record](self, record_type: type[R], limit: int) -> list[R]:
        """Return up to `limit` records, most recently changed first."""
        query = (
            select(RecordRow)
            .filter_by(repository_id=self._repository_id, kind=record_type.KIND)
            .order_by(col(RecordRow.updated_at).desc())
            .limit(limit)
        )
        rows = await self._database.run(lambda db: db.exec(query).all())
        return [record_type.model_validate(row.value) for row in rows]

    async def put(self, record: Record, key: str | int = "") -> None:
        await self.put_many({str(key): record})

    async def put_many(self, records: Mapping[str, Record]) -> None:
        """Store `records`, which are given by key, in one transaction."""
        rows = [self._create_row(record, key) for key, record in records.items()]
        await self._database.run(lambda db: upsert_rows(db, RecordRow, rows))

    async def update[R: Record](
        self, record_type: type[R], key: str | int, change: Callable[[R], R]
    ) -> R:
        """Apply `change` in one transaction. A missing record starts from its defaults."""

        def transaction(db: Session) -> R:
            value = db.connection().scalar(
                SELECT_RECORD_VALUE, self._get_primary_key(record_type, key)
            )
            record = change(record_type.model_validate(value or {}))
            upsert_rows(db, RecordRow, [self._create_row(record, key)])
            return record

        return await self._database.run(transaction)

    async def remove(self, record_type: type[Record], key: str | int = "") -> None:
        query = delete(RecordRow).filter_by(**self._get_primary_key(record_type, key))
        await self._database.run(lambda db: db.exec(query))

    def _get_primary_key(self, record_type: type[Record], key: str | int) -> dict[str, Any]:
        return {"repository_id": self._repository_id, "kind": record_type.KIND, "key": str(key)}

    def _create_row(self, record: Record, key: str | int) -> dict[str, Any]:
        return self._get_primary_key(type(record), key) | {
            "value": record.model_dump(mode="json"),
            "updated_at": now(),
        }
