"""Stores whether events arrive by polling, for processes other than the poller's."""

from typing import ClassVar

from sqlmodel import Session

from app.core.record import Record
from app.store.queries.execution.repositories import find_service_record_row


class IngestMode(Record):
    KIND: ClassVar[str] = "polling"

    polling: bool


def is_polling(db: Session) -> bool:
    row = find_service_record_row(IngestMode.KIND, db)
    return row is not None and IngestMode.model_validate(row.value).polling
