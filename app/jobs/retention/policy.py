"""The retention periods, and deletion of expired rows. ArtifactCollector deletes large data."""

from datetime import datetime, timedelta
from functools import partial

from app.store.database import Database
from app.store.queries.retention.expired_rows import build_expiry_statements, execute_statement

# How long a retry can resume a job, and how long its artifacts outlive its case.
WORK_RETENTION = timedelta(days=7)
UNUSED_CACHE_RETENTION = timedelta(days=30)  # For dependency caches and git mirrors.
CONTENT_RETENTION = timedelta(days=30)  # GitHub redelivers for 3 days, and Enterprise Server for 7.
HISTORY_RETENTION = timedelta(days=400)  # For a year of statistics, and for idempotency keys.


async def delete_expired_rows(database: Database, timestamp: datetime) -> None:
    """Delete what has expired at `timestamp`, in short transactions that delay no delivery."""
    statements = build_expiry_statements(
        work_cutoff=timestamp - WORK_RETENTION,
        content_cutoff=timestamp - CONTENT_RETENTION,
        history_cutoff=timestamp - HISTORY_RETENTION,
    )
    for statement in statements:
        await database.run(partial(execute_statement, statement))
