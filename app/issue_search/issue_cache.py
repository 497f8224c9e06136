"""Caches all of a repository's issues, starting at first use, and searches for similar ones."""

import asyncio
import json
import os
import sys
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from sqlmodel import Session

from app.core.errors import JanitorError
from app.core.record import Record
from app.core.requests import JobRequest
from app.github.reads.issues import is_issue_deleted, iter_issues_updated_since
from app.github.reads.repository import RepositoryApi
from app.store.database import Database
from app.store.queries.issues import (
    find_issue,
    list_issues,
    list_issues_after,
    mark_issue_deleted,
    upsert_issues,
)
from app.store.queries.records import RecordStore
from app.store.tables.issues import IssueRow

DEFAULT_CANDIDATE_COUNT = 30
BATCH_SIZE = 200  # The most issues that the service holds in memory at once.
SYNC_OVERLAP = timedelta(minutes=1)  # GitHub's issue list can lag behind a change.
RANKER_ARGV = (sys.executable, "-P", "-m", "app.issue_search.ranker_process")
STATES_BY_EVENT_TYPE = {"issues.closed": "closed", "issues.reopened": "open"}


class IssueSyncCursor(Record):
    KIND: ClassVar[str] = "issue copy"

    until: datetime | None = None  # The latest change that a completed sync saw.


class IssueCache:
    """One repository's cached issues. `sync_lock` serializes its syncs with GitHub."""

    def __init__(self, database: Database, github: RepositoryApi, sync_lock: asyncio.Lock) -> None:
        self._database = database
        self._github = github
        self._sync_lock = sync_lock
        self._repository_id = github.repository.id
        self._records = RecordStore(database, self._repository_id)

    async def find_similar(
        self,
        title: str,
        body: str,
        limit: int = DEFAULT_CANDIDATE_COUNT,
        *,
        exclude_number: int | None = None,
    ) -> list[IssueRow]:
        """Return the most likely duplicates first, without issue `exclude_number`."""
        [candidates] = await self.sync_and_find_similar_batch([(title, body)], limit + 1)
        return [issue for issue in candidates if issue.number != exclude_number][:limit]

    async def sync_and_find_similar_batch(
        self,
        queries: Sequence[tuple[str, str]],
        limit: int = DEFAULT_CANDIDATE_COUNT,
        *,
        export_path: Path | None = None,
    ) -> list[list[IssueRow]]:
        """Search for each (title, body) in `queries`, building the index only once.

        If `export_path` is given, every issue is written to it in a form that is safe for a prompt.
        """
        await self._sync()
        rankings = await self._run_ranker(
            {"queries": queries, "limit": limit, "export": export_path and str(export_path)}
        )
        issues = await self.get_issues({number for numbers in rankings for number in numbers})
        return [[issues[number] for number in numbers if number in issues] for numbers in rankings]

    async def get_issues(self, numbers: Collection[int]) -> dict[int, IssueRow]:
        """Return the cached issues among `numbers`. Unknown and invalid numbers are ignored."""
        issues = await self._database.run(partial(list_issues, self._repository_id, numbers))
        return {issue.number: issue for issue in issues}

    async def verify_issues_and_mark_deleted(self, numbers: Collection[int]) -> set[int]:
        """Return the `numbers` that still exist on GitHub. A sync cannot detect deletions."""
        existing = set(await self.get_issues(numbers))
        for number in sorted(existing):
            if await is_issue_deleted(self._github, number):
                await self._database.run(partial(mark_issue_deleted, self._repository_id, number))
                existing.remove(number)
        return existing

    async def handle_event(self, request: JobRequest) -> None:
        """Apply an issue event without calling GitHub. The next sync reads what it lacks."""
        subject = request.subject
        if subject is None or await self._records.get(IssueSyncCursor) is None:
            return

        def transaction(db: Session) -> None:
            row = find_issue(self._repository_id, subject.number, db)
            # GitHub's times are whole seconds, so an event with an equal time may be older.
            if row is None or row.updated_at < request.at:
                state = STATES_BY_EVENT_TYPE.get(request.event_type, row.state if row else "open")
                new_row = self._create_row(
                    subject.number, subject.title, subject.body, state, request.at
                )
                upsert_issues([new_row], db)

        if request.event_type in ("issues.deleted", "issues.transferred"):
            await self._database.run(
                partial(mark_issue_deleted, self._repository_id, subject.number)
            )
        elif subject.title:  # Janitor's own events may have only the number.
            await self._database.run(transaction)

    async def _sync(self) -> None:
        """Fetch the issues that have changed since the previous sync."""
        async with self._sync_lock:
            # The update creates the cursor, which makes `handle_event` apply events from now on.
            cursor = await self._records.update(IssueSyncCursor, "", lambda stored: stored)
            since = cursor.until - SYNC_OVERLAP if cursor.until else None
            newest_update = None
            batch = []
            async for issue in iter_issues_updated_since(self._github, since):
                newest_update = newest_update or issue.updated_at
                if issue.pull_request is None:
                    state: str = issue.state
                    if state == "closed" and issue.state_reason:
                        state = f"closed as {issue.state_reason.replace('_', ' ')}"
                    row = self._create_row(
                        issue.number, issue.title, issue.body, state, issue.updated_at
                    )
                    batch.append(row)
                if len(batch) == BATCH_SIZE:
                    await self._database.run(partial(upsert_issues, batch))
                    batch = []
            await self._database.run(partial(upsert_issues, batch))
            await self._records.put(IssueSyncCursor(until=newest_update or cursor.until))

    def _create_row(
        self, number: int, title: str, body: str, state: str, updated_at: datetime
    ) -> dict[str, Any]:
        return {
            "repository_id": self._repository_id,
            "number": number,
            "title": title,
            "body": body,
            "state": state,
            "updated_at": updated_at,
        }

    async def _run_ranker(self, parameters: dict[str, Any]) -> list[list[int]]:
        pipe = asyncio.subprocess.PIPE
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        ranker = await asyncio.create_subprocess_exec(
            *RANKER_ARGV, stdin=pipe, stdout=pipe, env=environment
        )
        assert ranker.stdin
        try:
            # A ConnectionError means that the ranker has exited. Its exit code is checked below.
            with suppress(ConnectionError):
                async for lines in self._iter_ranker_input(parameters):
                    ranker.stdin.write("".join(f"{json.dumps(line)}\n" for line in lines).encode())
                    await ranker.stdin.drain()
            ranker.stdin.close()
            output, _ = await ranker.communicate()
        finally:
            if ranker.returncode is None:
                ranker.kill()
        if ranker.returncode:
            raise JanitorError(
                "The search for similar issues ended early.",
                "The operator can find the cause in the log.",
            )
        rankings: list[list[int]] = json.loads(output)
        return rankings

    async def _iter_ranker_input(
        self, parameters: dict[str, Any]
    ) -> AsyncIterator[Sequence[object]]:
        yield [parameters]
        last_number = 0
        while issues := await self._database.run(
            partial(list_issues_after, self._repository_id, last_number, BATCH_SIZE)
        ):
            yield [(issue.number, issue.state, issue.title, issue.body) for issue in issues]
            last_number = issues[-1].number


class IssueCacheFactory:
    """Creates caches that share one lock per repository, so that concurrent jobs sync once."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._sync_locks: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)

    def create_cache(self, github: RepositoryApi) -> IssueCache:
        return IssueCache(self._database, github, self._sync_locks[github.repository.id])
