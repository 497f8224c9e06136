"""The history of one kind of scan, which determines when the next one runs and what it reads."""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timedelta
from typing import ClassVar, Self

from pydantic import Field

from app.core.model import Model
from app.core.record import Record
from app.workspace.path_patterns import is_code, is_package_output, is_test_side
from bots.scan.candidates import CandidateDisposition, IssueCandidate

MAX_BACKOFF_DOUBLINGS = 3
MAX_STORED_CANDIDATES = 60
MAX_PROMPT_DIRECTORIES = 15
MAX_FILES_PER_DIRECTORY = 8
MAX_REREAD_FILES = 30


class PastCandidate(Model):
    """A candidate of an earlier scan, which later scans' prompts exclude."""

    title: str
    disposition: CandidateDisposition = Field(alias="fate")


class ScanHistory(Record):
    KIND: ClassVar[str] = "survey"

    at: datetime | None = None  # When the last scan started.
    # The head that the last scan started for, so that a failed scan is not repeated.
    attempted_head: str = Field(default="", alias="tried")
    commit: str = ""  # The commit of the last finished scan.
    empty_scan_count: int = Field(default=0, alias="empty")  # Consecutive scans that filed nothing.
    explored: dict[str, datetime] = {}  # noqa: RUF012 - pydantic copies it
    past_candidates: tuple[PastCandidate, ...] = Field(default=(), alias="leads")
    private_finding_paths: dict[str, tuple[str, ...]] = Field(default={}, alias="held")
    last_job: str = ""

    def get_next_scan_time(self, interval: timedelta) -> datetime | None:
        if self.at is None:
            return None
        backoff_factor = 1 << min(self.empty_scan_count, MAX_BACKOFF_DOUBLINGS)
        return self.at + interval * backoff_factor

    def group_unexplored_files(self, files: Iterable[str]) -> dict[str, list[str]]:
        """Group the unread source files by directory, or if none, the least recently read ones."""
        sources = [
            path
            for path in files
            if is_code(path) and not (is_test_side(path) or is_package_output(path))
        ]
        paths = [path for path in sources if path not in self.explored]
        if not paths:
            paths = sorted(sources, key=self.explored.__getitem__)[:MAX_REREAD_FILES]
        paths_by_directory: defaultdict[str, list[str]] = defaultdict(list)
        for path in paths:
            paths_by_directory[posixpath.dirname(path)].append(path)
        largest_first = sorted(paths_by_directory.items(), key=lambda item: -len(item[1]))
        return dict(largest_first[:MAX_PROMPT_DIRECTORIES])

    def with_examined_files(
        self,
        examined: Iterable[str],
        at: datetime,
        *,
        files: Collection[str],
        changed: Collection[str],
    ) -> Self:
        """Mark `examined` as read. Other files in `changed` count as unread again."""
        explored = {path: read_at for path, read_at in self.explored.items() if path not in changed}
        explored |= dict.fromkeys(examined, at)
        return self.replace(
            explored={path: read_at for path, read_at in explored.items() if path in files}
        )

    def with_candidates(self, candidates: Sequence[IssueCandidate]) -> Self:
        """Store `candidates`, except the undecided and over-limit ones, which may be repeated."""
        past_candidates = list(self.past_candidates)
        for candidate in candidates:
            disposition = candidate.disposition
            if disposition in (CandidateDisposition.OVER_LIMIT, CandidateDisposition.UNDECIDED):
                continue
            is_private = disposition == CandidateDisposition.PRIVATE
            title = f"something in {candidate.files[0]}" if is_private else candidate.title
            past_candidates.append(PastCandidate(title=title, disposition=disposition))
        return self.replace(past_candidates=tuple(past_candidates[-MAX_STORED_CANDIDATES:]))

    def with_scanned_commit(
        self, commit: str, at: datetime, candidates: Sequence[IssueCandidate]
    ) -> Self:
        reported = (CandidateDisposition.FILED, CandidateDisposition.PRIVATE)
        has_results = any(candidate.disposition in reported for candidate in candidates)
        empty_scan_count = 0 if has_results else self.empty_scan_count + 1
        return self.replace(commit=commit, at=at, empty_scan_count=empty_scan_count)
