"""Queries on the dashboard's commands that are stored but have not run yet."""

from sqlmodel import Session, col, select

from app.core.requests import JobRequest
from app.store.queries.dashboard.jobs import build_key_prefix_condition
from app.store.tables.inbox import InboxRow

CONTROL_KEY_PREFIX = "dashboard "  # Of the keys that `submit_dashboard_request` creates.


def list_pending_controls(db: Session) -> list[JobRequest]:
    """Return the requests oldest first."""
    is_control = build_key_prefix_condition(CONTROL_KEY_PREFIX)
    query = select(InboxRow).filter_by(handled=False).where(is_control)
    rows = db.exec(query.order_by(col(InboxRow.id)))
    return [row.request for row in rows if isinstance(row.request, JobRequest)]
