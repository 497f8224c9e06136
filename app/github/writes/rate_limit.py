"""Keeps an installation's writes below GitHub's secondary rate limits, across all workers."""

import asyncio
import time
from datetime import UTC, datetime
from typing import ClassVar, Self

from pydantic import Field

from app.core.record import Record
from app.github.errors import GitHubRateLimitedError
from app.github.reads.repository import RepositoryApi
from app.store.database import Database
from app.store.queries.records import RecordStore

WINDOW_SECONDS = 60
MAX_WRITES_PER_WINDOW = 75  # GitHub allows 80.
HOUR_SECONDS = 3600
MAX_WRITES_PER_HOUR = 460  # GitHub allows 500. The rest is for reactions and merges.
MAX_AUTOMATIC_WRITES_PER_HOUR = 380  # The rest is reserved for users' commands.


class WriteRateLimit(Record):
    """The reserved send times of the last hour's writes. Some may be in the future."""

    KIND: ClassVar[str] = "pace"

    send_times: tuple[float, ...] = Field(default=(), alias="turns")

    def with_reservation(self, now: float, max_hourly_count: int = MAX_WRITES_PER_HOUR) -> Self:
        """Return a copy that also reserves the earliest permitted send time from `now` on.

        Raises GitHubRateLimitedError if the last hour already has `max_hourly_count` writes.
        """
        send_times = [sent_at for sent_at in self.send_times if sent_at > now - HOUR_SECONDS]
        if len(send_times) >= max_hourly_count:
            until = datetime.fromtimestamp(send_times[-max_hourly_count] + HOUR_SECONDS, UTC)
            raise GitHubRateLimitedError(until, is_write_limit=True)
        send_time = now
        if len(send_times) >= MAX_WRITES_PER_WINDOW:
            send_time = max(now, send_times[-MAX_WRITES_PER_WINDOW] + WINDOW_SECONDS)
        return self.replace(send_times=(*send_times, send_time))


async def wait_for_write_slot(
    database: Database, github: RepositoryApi, *, is_automatic: bool
) -> None:
    """Wait for the per-minute limit. The hourly limit raises GitHubRateLimitedError instead."""
    rate_limit_state = github.write_client.rate_limit_state
    await rate_limit_state.wait_until_allowed(is_write=True)  # A blocked write reserves no slot.
    max_hourly_count = MAX_AUTOMATIC_WRITES_PER_HOUR if is_automatic else MAX_WRITES_PER_HOUR
    try:
        rate_limit = await RecordStore(database, RecordStore.SERVICE_ID).update(
            WriteRateLimit,
            github.installation_id,
            lambda current: current.with_reservation(time.time(), max_hourly_count),
        )
    except GitHubRateLimitedError as error:
        await rate_limit_state.report_limit(error)
        raise
    await asyncio.sleep(rate_limit.send_times[-1] - time.time())
