"""Decides whether an event happened before the bot that would handle it was enabled."""

from collections.abc import Collection
from datetime import datetime
from typing import ClassVar

from app.core.clock import now
from app.core.record import Record
from app.jobs.context.request_context import RequestContext
from app.jobs.ingest.cutoff import BacklogCutoff, read_cutoff
from app.jobs.ingest.polling.cursor import PollCursor
from app.settings.operator_store import SettingsChange


class AutomaticBots(Record):
    """The bots that act automatically in a repository, and when each was enabled."""

    KIND: ClassVar[str] = "automatic bots"

    cutoffs: dict[str, BacklogCutoff | None]  # None for a bot that was enabled before this record.


class BacklogFilter:
    def __init__(self, context: RequestContext) -> None:
        self._context = context

    async def is_backlog_event(self, bots: Collection[str]) -> bool:
        """Return whether the request's event is older than every enabled bot in `bots`."""
        request = self._context.request
        if request.number is None:
            return False
        # A delivery from the cutoff's second is new, but polling also finds older events.
        is_polled = request.occurred_at is not None
        return await self._is_before_cutoffs(
            bots, request.occurred_at or request.at, request.number, within_second=is_polled
        )

    async def is_backlog_subject(
        self, bots: Collection[str], number: int, opened_at: datetime
    ) -> bool:
        """Return whether `number` predates the installation, or every enabled bot in `bots`."""
        cursor = await self._context.records.get(PollCursor)
        if cursor and cursor.cutoff and cursor.cutoff.is_after(opened_at, number):
            return True
        return await self._is_before_cutoffs(bots, opened_at, number, within_second=True)

    async def sync_with_settings(self) -> AutomaticBots:
        """Record a cutoff for each bot that the settings have enabled since the last call."""
        context = self._context
        keys = [
            bot.key
            for bot in context.registry.bots
            if bot.settings and context.settings.get_section(bot.key).is_automatic
        ]
        stored = await context.records.get(AutomaticBots)
        if context.settings_error:  # Every bot would appear to be disabled.
            return stored or AutomaticBots(cutoffs={})
        if stored and stored.cutoffs.keys() == set(keys):
            return stored
        async with context.records.lock(AutomaticBots.KIND):
            stored = await context.records.get(AutomaticBots)
            known_cutoffs = stored.cutoffs if stored else dict.fromkeys(keys)
            cutoff = await self._read_change_cutoff() if set(keys) - known_cutoffs.keys() else None
            automatic = AutomaticBots(cutoffs={key: known_cutoffs.get(key, cutoff) for key in keys})
            await context.records.put(automatic)
            return automatic

    async def _is_before_cutoffs(
        self, bots: Collection[str], at: datetime, number: int, *, within_second: bool
    ) -> bool:
        cutoffs = [
            cutoff
            for key, cutoff in (await self.sync_with_settings()).cutoffs.items()
            if key in bots
        ]
        return bool(cutoffs) and all(
            cutoff is not None and cutoff.is_after(at, number, within_second=within_second)
            for cutoff in cutoffs
        )

    async def _read_change_cutoff(self) -> BacklogCutoff:
        """Return the latest time at which a push or the operator can have changed the settings."""
        github = self._context.github
        pushed_at = (await github.read_client.getitem(github.get_api_path())).get("pushed_at")
        times = [
            change.at
            for change in await self._context.records.get_service_record_store().list_latest(
                SettingsChange, 1
            )
        ]
        times.append(datetime.fromisoformat(pushed_at) if pushed_at else now())
        return await read_cutoff(github, max(times))
