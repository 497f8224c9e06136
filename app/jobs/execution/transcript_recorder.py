"""Stores a job's transcript and diff in the background, so that no agent turn waits for them."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

import structlog

from app.agents.session import AgentActivity
from app.core.clock import now
from app.core.errors import JanitorError
from app.jobs.job import Job
from app.store.database import Database
from app.store.queries.execution import transcripts as transcript_queries
from app.store.tables.jobs import JobRow
from app.store.tables.transcripts import PatchRow, TranscriptRow
from app.text.terminal import strip_control_characters

MAX_TRANSCRIPT_ENTRIES = 1000  # The latest entries of each job are kept.
MAX_ENTRY_CHARACTERS = 4000
MAX_OUTPUT_CHARACTERS = 2000  # Of one command. Its middle is omitted.
MAX_PATCH_CHARACTERS = 1_000_000
BATCH_WINDOW_SECONDS = 0.05  # Entries that arrive within this time share one transaction.
TRUNCATION_SUFFIX = "\n… (cut to fit)"

log = structlog.get_logger()


class TranscriptRecorder:
    def __init__(self, database: Database, row: JobRow, redact: Callable[[str], str]) -> None:
        self.job: Job | None = None  # The job whose diff is stored, once it has been created.
        self._database = database
        self._row = row
        self._redact = redact
        self._unsaved_entries: deque[TranscriptRow] = deque(maxlen=MAX_TRANSCRIPT_ENTRIES)
        self._saved_head = ""
        self._flush_requested = asyncio.Event()
        self._stopped = asyncio.Event()

    def record_activity(self, activity: AgentActivity) -> None:
        if activity.text.strip():
            stage = self._row.progress.current
            if activity.kind != "output":  # It is unbounded, and may be any file's content.
                log.debug("agent activity", stage=stage, **dict(activity))
            self._unsaved_entries.append(
                TranscriptRow(job_id=self._row.id, at=now(), stage=stage, **dict(activity))
            )
            self.request_flush()

    def request_flush(self) -> None:
        self._flush_requested.set()

    @asynccontextmanager
    async def record_in_background(self) -> AsyncIterator[None]:
        """Flush while the context is open, and once more on exit, even after an error."""
        flush_task = asyncio.create_task(self._flush_until_stopped())
        try:
            yield
        finally:
            self._stopped.set()
            self.request_flush()
            await flush_task

    async def _flush_until_stopped(self) -> None:
        while not self._stopped.is_set():
            await self._flush_requested.wait()
            self._flush_requested.clear()
            await self._flush_changes()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopped.wait(), BATCH_WINDOW_SECONDS)
        await self._flush_changes()

    async def _flush_changes(self) -> None:
        if entries := list(self._unsaved_entries):
            self._unsaved_entries.clear()
            await asyncio.to_thread(self._sanitize_entries, entries)
            await self._database.run(
                partial(
                    transcript_queries.append_and_trim_entries,
                    self._row.id,
                    entries,
                    MAX_TRANSCRIPT_ENTRIES,
                )
            )
        if self.job and self.job.head not in ("", self._saved_head):
            with suppress(JanitorError):  # The diff is optional, and must not fail the job.
                await self._save_patch(self.job, self.job.head)

    async def _save_patch(self, job: Job, head: str) -> None:
        previous_head = self._saved_head
        self._saved_head = head
        base = job.start.commit
        is_subject_diff = False
        if head == base and job.start.merge_base and not job.request.refusal:
            base = job.start.merge_base
            is_subject_diff = True
        if not previous_head and head == base:
            return
        diff = await job.git.diff(base, head)
        text = await asyncio.to_thread(lambda: self._sanitize_text(diff.text, MAX_PATCH_CHARACTERS))
        patch = PatchRow(
            job_id=self._row.id,
            added=diff.added_line_count,
            removed=diff.removed_line_count,
            text=text,
            head=head,
            is_subject_diff=is_subject_diff,
        )
        await self._database.run(partial(transcript_queries.save_patch, patch))

    def _sanitize_entries(self, entries: list[TranscriptRow]) -> None:
        for entry in entries:
            if entry.kind == "output":
                entry.text = self._sanitize_output(entry.text)
            else:
                entry.text = self._sanitize_text(entry.text, MAX_ENTRY_CHARACTERS)

    def _sanitize_output(self, output: str) -> str:
        """Escape codes are removed first, because one could split a secret."""
        text = self._redact(strip_control_characters(output)).strip("\n")
        omitted_count = len(text) - MAX_OUTPUT_CHARACTERS
        if omitted_count <= 0:
            return text
        kept_count = MAX_OUTPUT_CHARACTERS // 2
        return (
            f"{text[:kept_count]}\n… ({omitted_count:,} characters omitted)\n{text[-kept_count:]}"
        )

    def _sanitize_text(self, text: str, max_length: int) -> str:
        """Redact `text` before truncating it, because a partial secret would not be recognized."""
        text = self._redact(text.encode(errors="replace").decode())
        return text if len(text) <= max_length else text[:max_length] + TRUNCATION_SUFFIX
