"""Prints the progress of a local run, with a live status line on a terminal."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TextIO

from rich.console import Console
from rich.live import Live
from rich.padding import Padding
from rich.spinner import Spinner
from rich.text import Text

from app.agents.session import AgentActivity
from app.cli.output.markdown import render_inline, render_markdown
from app.core.outcome import Verdict
from app.local.runner import LocalRunResult
from app.store.tables.jobs import JobRow
from app.text.formatting import format_duration
from app.text.terminal import strip_control_characters

SYMBOLS_BY_VERDICT = {
    Verdict.DONE: ("✓", "green"),
    Verdict.ATTENTION: ("!", "yellow"),
    Verdict.STOPPED: ("■", "yellow"),
}
FAILURE_SYMBOL = ("✗", "red")
MAX_MESSAGE_LINES = 12  # For each agent message. The log has the full text.
MAX_MESSAGE_CHARACTERS = 1200
MAX_LINE_CHARACTERS = 300
SHELL_WRAPPER = re.compile(r"""^/bin/\w+ -l?c (['"]?)(.*)\1$""")


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Discard further output, so that the run continues after a reader like `head` exits."""
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


class TerminalReporter:
    def __init__(self, stream: TextIO) -> None:
        stream.reconfigure(errors="replace")  # type: ignore[attr-defined]
        # All output is printed as `Text`, so untrusted text is never parsed as markup.
        self._console = _Console(file=stream, markup=False, emoji=False, highlight=False)
        self._spinner = Spinner("dots", style="cyan")
        self._job: JobRow | None = None
        self._stage = "starting"
        self._has_printed = False
        self._current_activity = ""
        self._stage_start_time = time.monotonic()

    @contextmanager
    def show_live_status(self) -> Iterator[None]:
        if not self._console.is_interactive:
            yield
            return
        with Live(
            console=self._console,
            get_renderable=self._render_status,
            transient=True,
            refresh_per_second=8,
        ):
            yield

    def print_dry_run(self, heading: Sequence[str], stages: Sequence[str]) -> None:
        self._print_heading([strip_control_characters(line) for line in heading])
        for index, stage in enumerate(stages, 1):
            self._print_line(Text(f"{index:>3}. {stage}"))
        self._print_line(Text("\nThis was a dry run: nothing was started.", "dim"))

    def open(self, heading: Sequence[str], job: JobRow) -> None:
        self._job = job
        self._has_printed = True
        self._print_heading(heading)

    def begin_stage(self, stage: str) -> None:
        self._stage = stage
        self._current_activity = ""
        self._stage_start_time = time.monotonic()
        self._print_line(Text.assemble(("▸ ", "cyan"), (stage, "bold")))

    def finish_stage(self, stage: str, seconds: float | None) -> None:
        assert self._job
        self._current_activity = ""
        timing = (
            "finished earlier"
            if seconds is None
            else f"{format_duration(seconds)} · {self._job.cost.usage} so far"
        )
        self._print_line(Text.assemble(("✓ ", "green"), stage, (f" · {timing}", "dim")))

    def show_note(self, text: str) -> None:
        self._print_line(Text(text, "yellow"), indent=2)

    def observe(self, activity: AgentActivity) -> None:
        text = activity.text.strip()
        if activity.kind == "notice":
            self.show_note(text)
        elif activity.kind == "message":
            truncated = "\n".join(text[:MAX_MESSAGE_CHARACTERS].splitlines()[:MAX_MESSAGE_LINES])
            self._print_line(Text(truncated if truncated == text else f"{truncated} …"), indent=2)
        elif activity.kind == "edit":
            self._print_line(Text(f"edits {text[:MAX_MESSAGE_CHARACTERS]}", "dim"), indent=2)
        elif activity.kind != "output":
            line = " ".join(text[:MAX_LINE_CHARACTERS].split())
            self._current_activity = (
                "$ " + SHELL_WRAPPER.sub(r"\2", line) if activity.kind == "command" else line
            )

    def show_stopping(self) -> None:
        self._stage = "stopping"
        self._current_activity = ""

    def print_result(self, result: LocalRunResult, resume_command: str) -> None:
        outcome = result.outcome
        symbol, colour = SYMBOLS_BY_VERDICT.get(outcome.verdict, FAILURE_SYMBOL)
        # Details come first: they can be long, and only the end of the output stays visible.
        if outcome.details:
            self._print_paragraph(render_markdown(outcome.details))
        self._print_paragraph(
            Text.assemble(
                (f"{symbol} ", f"bold {colour}"), render_inline(outcome.headline, "bold")
            ),
            wrap=True,
        )
        for check in outcome.checks:
            self._print_line(Text(check), indent=2)
        if outcome.next_step:
            self._print_paragraph(
                render_inline(
                    "\n".join(line.strip() for line in outcome.next_step.strip().splitlines())
                )
            )
        if result.is_resumable:
            self._print_paragraph(
                Text.assemble("To resume from the last finished stage: ", (resume_command, "cyan"))
            )
        footer = f"{format_duration(result.seconds)} · {result.cost}"
        if result.earlier_usage.tokens:
            footer += f"\nBefore it was resumed: {result.earlier_usage}"
        self._print_paragraph(Text(f"{footer}\nLog: {result.log_path}", "dim"))

    def _print_heading(self, heading: Sequence[str]) -> None:
        for index, line in enumerate(heading):
            truncated = line[:MAX_LINE_CHARACTERS]
            if len(line) > MAX_LINE_CHARACTERS:
                truncated += "…"
            self._console.print(Text(truncated, "dim" if index else "bold"), soft_wrap=True)
        self._console.print()

    def _render_status(self) -> Text:
        now = time.monotonic()
        details = [
            format_duration(now - self._stage_start_time),
            str(self._job.cost.usage) if self._job else "",
            self._current_activity,
        ]
        frame = self._spinner.frames[int(now * 8) % len(self._spinner.frames)]
        suffix = " · ".join(["", *filter(None, details)])
        return Text.assemble(
            (f"{frame} ", "cyan"), self._stage, (suffix, "dim"), no_wrap=True, overflow="ellipsis"
        )

    def _print_paragraph(self, text: Text, *, wrap: bool = False) -> None:
        """Print `text` after a blank line.

        Unless `wrap` is set, no line breaks are inserted, so commands and paths can be copied.
        """
        if self._has_printed:
            self._console.print()
        self._has_printed = True
        self._console.print(text, soft_wrap=not (wrap and self._console.is_terminal))

    def _print_line(self, text: Text, indent: int = 0) -> None:
        if self._console.is_terminal:
            self._console.print(Padding(text, (0, 0, 0, indent), expand=False))
        else:
            for line in text.split(allow_blank=True):
                self._console.print(Text(" " * indent) + line, soft_wrap=True)
