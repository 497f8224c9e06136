"""Applies commands in the order in which they were given, whatever order they arrive in."""

from contextlib import AbstractAsyncContextManager
from typing import ClassVar

from app.core.errors import JanitorError
from app.core.outcome import Outcome, Verdict
from app.core.record import Record
from app.core.requests import CommandStamp, JobRequest
from app.store.queries.records import RecordStore
from app.store.tables.jobs import JobRow
from app.text.markdown import format_code


class OutdatedCommandError(JanitorError):
    """A command that was given later has already set the same state."""

    def __init__(self, request: JobRequest, newer: CommandStamp) -> None:
        super().__init__(
            f"A newer {format_code(newer.command)} by {format_code(newer.sender)} takes "
            f"precedence, so this {format_code(request.command)} changed nothing."
        )


class LatestCommand(Record, CommandStamp):
    """The newest command that has set a state. Keyed by the state's name."""

    KIND: ClassVar[str] = "latest command"


class StopCommand(Record, CommandStamp):
    """The newest `stop` or `decline` on a subject. Keyed by the subject's number."""

    KIND: ClassVar[str] = "stop"

    command: str = "stop"

    def is_after_request(self, request: JobRequest) -> bool:
        return self.is_after(request.stamp)

    @property
    def outcome(self) -> Outcome:
        """The outcome of the jobs that this command stops."""
        by_sender = f" by {format_code(self.sender)}" if self.sender else ""
        if self.command == "stop":
            return Outcome(verdict=Verdict.STOPPED, headline=f"Stopped{by_sender}.")
        return Outcome(
            verdict=Verdict.STOPPED,
            headline=f"Declined{by_sender}.",
            next_step="To continue, say `/janitor admit`, then `/janitor retry`.",
        )


class CommandOrder:
    """Compares one request with the other commands in its repository."""

    def __init__(self, records: RecordStore, request: JobRequest) -> None:
        self._records = records
        self._request = request

    def lock(self) -> AbstractAsyncContextManager[None]:
        """Make a claim and the write that follows it atomic. Do not call GitHub inside.

        Required for a state that several subjects share, or that a priority command sets.
        """
        return self._records.lock("command order")

    async def record_as_newest(self, state: str) -> None:
        """Record the request as the newest for `state`, or raise OutdatedCommandError."""
        if newer := await self.record_command(state):
            raise OutdatedCommandError(self._request, newer)

    async def record_command(self, state: str) -> CommandStamp | None:
        """Record the request as the newest for `state`, or return the newer command."""
        return await self._store_if_newest(LatestCommand, state)

    async def find_newer_command(self, state: str) -> CommandStamp | None:
        """Return the command that set `state` after the request was given, if any."""
        return await self._find_newer_record(LatestCommand, state)

    async def record_stop(self) -> None:
        """Keep every earlier request on the subject from starting work, whenever it arrives."""
        await self._store_if_newest(StopCommand, str(self._request.number))

    async def find_newer_stop(self) -> StopCommand | None:
        """Return the `stop` or `decline` given on the subject after the request, if any."""
        if self._request.number is None:
            return None
        return await self._find_newer_record(StopCommand, str(self._request.number))

    async def require_not_stopped(self) -> None:
        """Raise JanitorError if a `stop` or `decline` on the subject is newer than the request."""
        if stop := await self.find_newer_stop():
            raise JanitorError(
                f"This {format_code(self._request.command)} arrived after the "
                f"{format_code(stop.command)} that followed it, so it did not start."
            )

    def is_before_job(self, job: JobRow) -> bool:
        """Whether the request was given before the command or event that started `job`."""
        stamp = job.request.started_by or job.request.stamp
        # A follow-up continues earlier work, so its own time proves nothing.
        return stamp.origin != "service" and stamp.is_after(self._request.stamp)

    async def _find_newer_record[R: (LatestCommand, StopCommand)](
        self, record_class: type[R], key: str
    ) -> R | None:
        latest = await self._records.get(record_class, key)
        return latest if latest and latest.is_after(self._request.stamp) else None

    async def _store_if_newest[R: (LatestCommand, StopCommand)](
        self, record_class: type[R], key: str
    ) -> R | None:
        async with self._records.lock(f"{record_class.KIND} {key}"):
            newer = await self._find_newer_record(record_class, key)
            if newer is None:
                await self._records.put(record_class.from_request(self._request), key)
            return newer
