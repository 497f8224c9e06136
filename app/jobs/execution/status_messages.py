"""Formats a job's state for its status comment or check run."""

from collections.abc import Mapping, Sequence
from typing import Any

from app.core.outcome import Outcome, Verdict
from app.settings.flags import format_flag
from app.store.tables.jobs import JobRow
from app.text.formatting import format_duration
from app.text.markdown import format_code

VERDICT_ICONS = {
    Verdict.DONE: "✅",
    Verdict.ATTENTION: "⚠️",
    Verdict.FAILED: "❌",
    Verdict.STOPPED: "⏹️",
    Verdict.HELD: "⏸️",
    Verdict.SUPERSEDED: "↪️",
}
MAX_SHOWN_STAGES = 12  # The latest stages are shown.
VERDICT_LABELS = {
    Verdict.DONE: "finished",
    Verdict.ATTENTION: "needs attention",
    Verdict.FAILED: "failed",
    Verdict.STOPPED: "stopped",
    Verdict.HELD: "on hold",
    Verdict.SUPERSEDED: "superseded",
}
MAX_QUOTED_CHARACTERS = 200  # Of the command's free text.


def format_headline(job: JobRow) -> str:
    if job.outcome:
        return f"{VERDICT_ICONS[job.outcome.verdict]} {job.outcome.headline}"
    if job.state == "waiting":
        return f"⏸️ Waiting. {job.progress.current}"
    return f"⏳ {job.progress.current or 'Working'}" if job.state == "running" else "⏳ Queued"


def format_status_comment(job: JobRow, options: Mapping[str, Any]) -> str:
    return f"**{job.request.command}** · {format_headline(job)}\n\n{format_report(job, options)}"


def format_report(job: JobRow, options: Mapping[str, Any]) -> str:
    """Return everything except the headline, with the most useful information first."""
    outcome = job.outcome
    facts = [*(outcome.checks if outcome else ()), *job.progress.notes]
    footer_lines = [
        _format_command_line(job, options),
        _format_stages(job.progress.finished),
        _format_spending(job),
    ]
    paragraphs = [
        _format_current_next_step(job),
        "\n".join(f"- {fact}" for fact in facts),
        outcome.details if outcome else "",
        "<sub>" + "<br>".join(filter(None, footer_lines)) + "</sub>",
    ]
    return "\n\n".join(filter(None, paragraphs))


def format_next_step(outcome: Outcome) -> str:
    retry_hint = (
        "`/janitor retry` resumes from the last finished stage."
        if outcome.verdict.is_resumable
        else ""
    )
    return f"{outcome.next_step} {retry_hint}".strip()


def _format_current_next_step(job: JobRow) -> str:
    if job.progress.retried_by:
        return "It was run again, and a later comment has the result."
    return format_next_step(job.outcome) if job.outcome else ""


def _format_stages(finished_stages: Sequence[str]) -> str:
    stages = list(finished_stages[-MAX_SHOWN_STAGES:])
    if len(finished_stages) > MAX_SHOWN_STAGES:
        stages.insert(0, "…")
    return " → ".join(stages)


def _format_command_line(job: JobRow, options: Mapping[str, Any]) -> str:
    flags = [
        format_flag(name) + ("" if value is True else f" {value}")
        for name, value in options.items()
        if value is not None and value is not False
    ]
    text = " ".join(job.request.text.split())
    if len(text) > MAX_QUOTED_CHARACTERS:
        text = text[:MAX_QUOTED_CHARACTERS] + "…"
    return format_code(" ".join(filter(None, [job.request.command, *flags, text])))


def _format_spending(job: JobRow) -> str:
    if not (job.started_at and job.cost.turns):
        return ""
    elapsed = (
        f"{format_duration((job.ended_at - job.started_at).total_seconds())} · "
        if job.ended_at
        else ""
    )
    return f"{elapsed}{job.cost}"
