"""Reports a local run as it happens: briefly to a display, and in full to a log file."""

import itertools
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol, TextIO

from app.agents.session import AgentActivity
from app.core.outcome import JobProgress, Outcome
from app.sandbox.sandbox import CompletedCommand
from app.store.tables.jobs import JobRow
from app.text.formatting import format_duration
from app.text.terminal import strip_control_characters


class RunDisplay(Protocol):
    """Shows a run's progress. All text that it receives is printable and redacted."""

    def open(self, heading: Sequence[str], job: JobRow) -> None:
        """Start the display. `job.cost` is updated in place during the run."""

    def begin_stage(self, stage: str) -> None: ...

    def finish_stage(self, stage: str, seconds: float | None) -> None:
        """Show `stage` as finished. `seconds` is None if an earlier attempt finished it."""

    def show_note(self, text: str) -> None: ...

    def observe(self, activity: AgentActivity) -> None: ...


class RunLog:
    def __init__(
        self,
        job: JobRow,
        heading: Sequence[str],
        display: RunDisplay,
        log_file: TextIO,
        redact: Callable[[str], str],
    ) -> None:
        # The display opens at the first progress, so that an early error is the only output.
        self.is_display_open = False
        self._job = job
        self._display = display
        self._log_file = log_file
        self._redact = redact
        self._heading = [self.sanitize_text(line) for line in heading]
        self._reported_progress = JobProgress()
        self._stage_started_at: dict[str, float] = {}
        self.write_entry("\n".join(heading))

    def sanitize_text(self, text: str) -> str:
        return self._redact(strip_control_characters(text))

    def write_entry(self, title: str, body: str = "") -> None:
        lines = self.sanitize_text(title).splitlines()
        lines += [f"| {line}" for line in self.sanitize_text(body).splitlines()]
        timestamp = f"{datetime.now(UTC):%H:%M:%S}"
        print(timestamp, "\n         ".join(lines), file=self._log_file, flush=True)

    def on_progress(self) -> None:
        """Report the notes and stages that are new since the previous call."""
        previous = self._reported_progress
        progress = self._job.progress
        self._reported_progress = progress
        if not self.is_display_open:
            self.is_display_open = True
            self._display.open(self._heading, self._job)
        for note in progress.notes[len(previous.notes) :]:
            self.write_entry(f"note: {note}")
            self._display.show_note(self.sanitize_text(note))
        for stage in progress.finished[len(previous.finished) :]:
            self._report_finished_stage(stage)
        if progress.current and progress.current not in self._stage_started_at:
            self._stage_started_at[progress.current] = time.monotonic()
            self.write_entry(f"stage {progress.current}: begun")
            self._display.begin_stage(self.sanitize_text(progress.current))

    def _report_finished_stage(self, stage: str) -> None:
        seconds = None
        timing = "earlier"
        if stage in self._stage_started_at:
            seconds = time.monotonic() - self._stage_started_at[stage]
            timing = f"in {format_duration(seconds)}; {self._job.cost}"
        self.write_entry(f"stage {stage}: finished {timing}")
        self._display.finish_stage(self.sanitize_text(stage), seconds)

    def observe(self, activity: AgentActivity) -> None:
        self.write_entry(f"agent's {activity.kind}", activity.text)
        text = self.sanitize_text(activity.text)
        self._display.observe(AgentActivity(kind=activity.kind, text=text))

    def on_command_start(self, command: str) -> None:
        self.write_entry(f"$ {command}")
        self._display.observe(AgentActivity(kind="command", text=self.sanitize_text(command)))

    def on_command_end(self, completed: CompletedCommand) -> None:
        status = f"exit code {completed.exit_code}"
        if completed.limit:
            status = f"stopped at the {completed.limit} limit"
        self.write_entry(f"{status} after {completed.seconds:.1f} s", completed.output)

    def record_outcome(self, outcome: Outcome) -> Outcome:
        """Log `outcome`, and return a sanitized copy for display."""
        body = "\n".join(filter(None, (*outcome.checks, outcome.details, outcome.next_step)))
        self.write_entry(f"{outcome.verdict.value}: {outcome.headline} ({self._job.cost})", body)
        return outcome.replace(
            headline=self.sanitize_text(outcome.headline),
            details=self.sanitize_text(outcome.details),
            next_step=self.sanitize_text(outcome.next_step),
            checks=tuple(map(self.sanitize_text, outcome.checks)),
        )


def create_log_file(directory: Path, repository_name: str) -> Path:
    """Create a file that only the user can read. Runs within one second get a numeric suffix."""
    stem = f"{repository_name[:50]}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
    path = directory / f"{stem}.log"
    numbers = itertools.count(2)
    while not _try_create_file(path):
        path = directory / f"{stem}-{next(numbers)}.log"
    return path


def _try_create_file(path: Path) -> bool:
    try:
        path.touch(mode=0o600, exist_ok=False)
    except FileExistsError:
        return False
    return True
