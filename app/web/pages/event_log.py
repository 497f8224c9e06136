"""The Radio page: the event log, newest first. Case and job pages show a filtered log."""

import re
from collections.abc import Sequence
from datetime import datetime

from app.core.model import Model
from app.store.queries.dashboard.events import list_outbox_writes, list_recent_events
from app.store.queries.dashboard.jobs import get_job_ids_by_key
from app.store.queries.timeline import SHADOW_WRITE_EVENT
from app.store.tables.cases import TimelineEventRow
from app.web.views.json_outline import OutlineLine, build_outline
from app.web.views.view import DatabaseId, View, ViewContext

PAGE_SIZE = 50
MAX_REASON_CHARACTERS = 1000
MAX_SHADOW_WRITE_CHARACTERS = 60_000  # Divided among the writes on a page.


class EventLogParameters(Model):
    before: DatabaseId | None = None


class EventLogEntry(Model):
    id: int
    at: datetime
    repository: str
    number: int | None
    job: int | None
    who: str
    who_title: str
    what: str
    why: str
    write: list[OutlineLine]  # The write that shadow mode suppressed.


class EventLogPage(Model):
    events: list[EventLogEntry]
    older: int | None  # The `before` parameter of the next page.


def read_event_log(context: ViewContext, **filters: int | str) -> EventLogPage:
    """Read one page of the events whose columns equal `filters`."""
    before_id = context.parse_parameters(EventLogParameters).before
    rows = list_recent_events(context.db, filters, before_id, PAGE_SIZE + 1)
    page_rows = rows[:PAGE_SIZE]
    job_ids = get_job_ids_by_key(context.db, {row.cause for row in page_rows})
    shadow_writes = _read_shadow_writes(context, page_rows)
    events = [
        EventLogEntry(
            id=row.id,
            at=row.at,
            repository=context.get_repository_name(row.repository_id),
            number=row.number,
            job=job_ids.get(row.cause or ""),
            who=row.who,
            who_title=context.get_bot_title(row.who),
            what=row.what,
            why=_format_reason(row),
            write=shadow_writes.get(row.key or "", []),
        )
        for row in page_rows
    ]
    return EventLogPage(events=events, older=events[-1].id if len(rows) > PAGE_SIZE else None)


def _format_reason(row: TimelineEventRow) -> str:
    if row.what == SHADOW_WRITE_EVENT:
        # `why` is the kind of the write in CamelCase. Split it into words.
        return re.sub(r"\B([A-Z])", r" \1", row.why).capitalize()
    return row.why[:MAX_REASON_CHARACTERS]


def _read_shadow_writes(
    context: ViewContext, rows: Sequence[TimelineEventRow]
) -> dict[str, list[OutlineLine]]:
    keys = [row.key for row in rows if row.what == SHADOW_WRITE_EVENT]
    return {
        write.key: build_outline(write.content, MAX_SHADOW_WRITE_CHARACTERS // len(keys))
        for write in list_outbox_writes(context.db, keys)
    }


VIEW = View("/radio", "event_log.html", lambda context: read_event_log(context, **context.scope))
