"""The outbox, through which every write to GitHub passes: record the intent, send, confirm."""

from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Protocol

import structlog
from sqlmodel import Session
from tenacity import AsyncRetrying, retry_if_exception, stop_after_attempt, wait_exponential

from app.core.clock import now
from app.github.errors import GitHubRateLimitedError, GitHubUnavailableError
from app.github.reads.repository import RepositoryApi
from app.github.sanitize.sanitizer import TextSanitizer
from app.github.writes.base import GitHubWrite, WriteContext, WriteResult, compute_marker_id
from app.github.writes.rate_limit import wait_for_write_slot
from app.store.database import Database
from app.store.queries.outbox import find_outbox_row, save_outbox_row
from app.store.tables.outbox import OutboxRow

MAX_WRITE_ATTEMPTS = 4
RETRY_DELAY_SECONDS = 1  # A write that timed out may still be in progress on GitHub.
MAX_CLOCK_SKEW = timedelta(minutes=10)


log = structlog.get_logger()


class WriteThrottle(Protocol):
    async def enforce_creation_rate_limit(self, write: str) -> None:
        """Count an issue or pull request before it is opened. Raise to reject the write."""

    async def record_opened_pull(self, scope: str, number: int) -> None: ...


class Outbox:
    def __init__(self, database: Database, sanitizer: TextSanitizer) -> None:
        self.sanitizer = sanitizer
        self.started_at = now().replace(microsecond=0)  # GitHub's timestamps have whole seconds.
        self._database = database

    async def send(
        self,
        github: RepositoryApi,
        key: str,
        write: GitHubWrite,
        throttle: WriteThrottle,
        *,
        shadow: bool,
        revise: bool,
        unrecorded_since: datetime | None = None,
        is_automatic: bool = False,
    ) -> WriteResult:
        """Send `write` once for `key`, or with `revise`, whenever its content differs.

        With `unrecorded_since`, it may have been sent since that time even if it has no record.
        """
        write = type(write).model_validate(write, context=self.sanitizer)
        intent = OutboxRow(
            key=key,
            repository_id=github.repository.id,
            kind=write.KIND,
            content=write.model_dump(mode="json"),
        )
        async with self._database.locks.hold(f"write {key}"):
            previous_row = await self._database.run(
                lambda db: _record_intent(db, intent, shadow=shadow, revise=revise)
            )
            if previous_row and previous_row.receipt is not None:
                return WriteResult.model_validate(previous_row.receipt)
            if shadow:
                log.info(
                    "would write",
                    repository=github.repository.full_name,
                    kind=intent.kind,
                    write=intent.content,
                )
                result = WriteResult(shadowed=True)
            else:
                if write.opened_subject_kind:
                    await throttle.enforce_creation_rate_limit(key)
                may_have_been_sent = previous_row is not None
                earliest_time = (previous_row or intent).created_at
                if unrecorded_since and write.has_marker:
                    may_have_been_sent = True
                    earliest_time = min(earliest_time, unrecorded_since)
                context = WriteContext(
                    github, compute_marker_id(key), not_before=earliest_time - MAX_CLOCK_SKEW
                )
                result = await self._deliver(
                    write, context, may_have_been_sent=may_have_been_sent, is_automatic=is_automatic
                )
            intent.receipt = result.model_dump(mode="json")
            await self._database.run(lambda db: save_outbox_row(db, intent))
            return result

    async def get_result(self, key: str) -> WriteResult | None:
        """Return the result of the write with `key`, if it is known to have reached GitHub."""
        row = await self._database.run(lambda db: find_outbox_row(db, key))
        if row is None or row.receipt is None:
            return None
        result = WriteResult.model_validate(row.receipt)
        return None if result.shadowed else result

    async def is_recorded(self, key: str) -> bool:
        return await self._database.run(lambda db: find_outbox_row(db, key)) is not None

    async def _deliver(
        self,
        write: GitHubWrite,
        context: WriteContext,
        *,
        may_have_been_sent: bool,
        is_automatic: bool,
    ) -> WriteResult:
        async def send_attempt() -> WriteResult:
            nonlocal may_have_been_sent
            if may_have_been_sent and (
                previous_result := await write.find_previous_result(context)
            ):
                return previous_result
            may_have_been_sent = True
            if write.is_rate_limited:
                await wait_for_write_slot(self._database, context.github, is_automatic=is_automatic)
            lock_key = f"{context.github.repository.id} {write.lock_name}"
            async with self._database.locks.hold(lock_key) if write.lock_name else nullcontext():
                self._database.require_lease()
                return await write.send(context)

        retrying = AsyncRetrying(
            retry=retry_if_exception(_is_outage),
            stop=stop_after_attempt(MAX_WRITE_ATTEMPTS),
            wait=wait_exponential(multiplier=RETRY_DELAY_SECONDS),
            reraise=True,
        )
        return await retrying(send_attempt)


def _is_outage(error: BaseException) -> bool:
    """A rate limit is no outage. The client has already waited for it if it was brief."""
    is_rate_limit = isinstance(error, GitHubRateLimitedError)
    return isinstance(error, GitHubUnavailableError) and not is_rate_limit


def _record_intent(
    db: Session, intent: OutboxRow, *, shadow: bool, revise: bool
) -> OutboxRow | None:
    """Store `intent`, unless a valid record of the write exists. Return that record, if any."""
    previous_row = find_outbox_row(db, intent.key)
    if previous_row:
        was_shadowed = (
            previous_row.receipt is not None
            and WriteResult.model_validate(previous_row.receipt).shadowed
        )
        is_outdated = (revise and previous_row.content != intent.content) or (
            was_shadowed and not shadow
        )
        if not is_outdated:
            return previous_row
    save_outbox_row(db, intent)
    return None


@dataclass(frozen=True)
class OutboxWriter:
    """The outbox, bound to one request's repository, shadow mode and key scope."""

    outbox: Outbox
    github: RepositoryApi
    throttle: WriteThrottle
    scope: str
    shadow: bool
    requested_at: datetime
    # Called with the key and the kind of each write that shadow mode suppresses.
    on_shadowed: Callable[[str, str], Awaitable[None]] | None = None
    is_automatic: bool = False  # Automatic work cannot use all of the hourly write allowance.

    @property
    def may_lack_records(self) -> bool:
        """Whether an earlier process may have made writes that a restored database lacks."""
        return not self.shadow and self.requested_at < self.outbox.started_at

    async def send(self, name: str, write: GitHubWrite, *, revise: bool = False) -> WriteResult:
        key = self._get_key(name)
        result = await self.outbox.send(
            self.github,
            key,
            write,
            self.throttle,
            shadow=self.shadow,
            revise=revise,
            unrecorded_since=self.requested_at if self.may_lack_records else None,
            is_automatic=self.is_automatic,
        )
        if result.shadowed and self.on_shadowed:
            await self.on_shadowed(key, write.KIND)
        if write.opened_subject_kind == "pull" and not result.shadowed:
            await self.throttle.record_opened_pull(self.scope, result.number)
        return result

    async def get_result(self, name: str) -> WriteResult | None:
        return await self.outbox.get_result(self._get_key(name))

    async def is_recorded(self, name: str) -> bool:
        return await self.outbox.is_recorded(self._get_key(name))

    def create_lookup_context(self, name: str) -> WriteContext:
        """Return the context that finds the write `name` on GitHub by its marker."""
        marker_id = compute_marker_id(self._get_key(name))
        return WriteContext(self.github, marker_id, not_before=self.requested_at - MAX_CLOCK_SKEW)

    def _get_key(self, name: str) -> str:
        return f"{self.github.repository.id}/{self.scope}/{name}"

    def with_scope(self, scope: str) -> OutboxWriter:
        """Return a writer whose keys are in `scope`.

        Use it for a write that must happen once across requests, such as one notice per pull
        request.
        """
        return replace(self, scope=scope)
