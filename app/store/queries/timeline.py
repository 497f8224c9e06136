"""Logs a request's timeline events: its job, its shadow-mode writes and its reply."""

from dataclasses import dataclass

from sqlmodel import Session

from app.core.clock import now
from app.core.requests import JobRequest
from app.store.database import Database
from app.store.dialects import upsert_rows
from app.store.queries.cases import TimelineEvent
from app.store.tables.cases import TimelineEventRow

SHADOW_WRITE_EVENT = "would write"
MAX_REASON_CHARACTERS = 2000


@dataclass(frozen=True)
class RequestTimeline:
    database: Database
    request: JobRequest
    cause: str  # The request's key, which is also its job's key.

    async def log_event(self, name: str, event: TimelineEvent) -> None:
        """Log `event`, once for each `name` within this request."""
        await self.database.run(lambda db: self.add_event(db, name, event))

    async def log_shadow_write(self, bot: str, write_key: str, kind: str) -> None:
        """Log an unsent write under its outbox key, so that its content can be looked up."""
        event = TimelineEvent(who=bot, what=SHADOW_WRITE_EVENT, why=kind)
        await self.database.run(lambda db: self._insert(db, write_key, event))

    def add_event(self, db: Session, name: str, event: TimelineEvent) -> None:
        self._insert(db, f"{self.cause} {name}", event)

    def _insert(self, db: Session, key: str, event: TimelineEvent) -> None:
        row = {
            "repository_id": self.request.repository.id,
            "number": self.request.number,
            "cause": self.cause,
            "at": now(),
            "key": key,
            "who": event.who,
            "what": event.what,
            "why": event.why[:MAX_REASON_CHARACTERS],
        }
        upsert_rows(db, TimelineEventRow, [row], overwrite=False)
