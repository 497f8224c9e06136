"""The write that the health check uses to test the database."""

from sqlmodel import Session

from app.store.queries.records import RecordStore
from app.store.tables.records import RecordRow

HEARTBEAT_RECORD_KIND = "pulse"


def write_heartbeat(db: Session) -> None:
    service_id = RecordStore.SERVICE_ID
    db.merge(RecordRow(repository_id=service_id, kind=HEARTBEAT_RECORD_KIND, key="", value={}))
