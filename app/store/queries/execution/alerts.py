"""Queries on the alerts for the operator."""

from datetime import datetime

from sqlmodel import Session, col, select, update

from app.core.clock import now
from app.store.tables.deferred import FAILED_ALERT_PREFIX, HELD_ALERT_PREFIX, AlertRow


def insert_if_absent(alert: AlertRow, db: Session) -> None:
    if db.get(AlertRow, (alert.repository_id, alert.key)) is None:
        db.merge(alert)


def mark_resolved(repository_id: int, key: str, db: Session) -> None:
    """Resolve the open alert `key`, and those whose keys start with `key` and a slash."""
    matches_key = (col(AlertRow.key) == key) | col(AlertRow.key).startswith(
        f"{key}/", autoescape=True
    )
    statement = (
        update(AlertRow).filter_by(repository_id=repository_id, met_at=None).where(matches_key)
    )
    db.exec(statement.values(met_at=now(), call_at=None))


def find_next_to_send(db: Session) -> AlertRow | None:
    query = (
        select(AlertRow).where(col(AlertRow.call_at).is_not(None)).order_by(col(AlertRow.call_at))
    )
    return db.exec(query.limit(1)).first()


def record_send_attempt(
    alert: AlertRow, call_count: int, retry_at: datetime | None, error: str, db: Session
) -> None:
    """Store the result of a hook call, unless `alert` was resolved during the call."""
    statement = update(AlertRow).filter_by(
        repository_id=alert.repository_id, key=alert.key, met_at=None
    )
    db.exec(statement.values(calls=call_count, call_at=retry_at, trouble=error))


def mark_job_alerts_resolved(repository_id: int, number: int | None, db: Session) -> None:
    """Resolve the alerts for the held and failed jobs on issue or pull request `number`."""
    key = col(AlertRow.key)
    statement = (
        update(AlertRow)
        .filter_by(repository_id=repository_id, number=number, met_at=None)
        .where(key.startswith(f"{HELD_ALERT_PREFIX}/") | key.startswith(f"{FAILED_ALERT_PREFIX}/"))
    )
    db.exec(statement.values(met_at=now(), call_at=None))


def has_open_alert(repository_id: int, bot: str, number: int | None, db: Session) -> bool:
    query = select(AlertRow.key).filter_by(
        repository_id=repository_id, bot=bot, number=number, met_at=None
    )
    return db.exec(query.limit(1)).first() is not None
