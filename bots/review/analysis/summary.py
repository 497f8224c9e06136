"""Formats the reviewer's summary of a change for the check run."""

from collections.abc import Sequence

from app.jobs.job import Job
from app.text.formatting import collapse_whitespace
from app.text.markdown import join_paragraphs
from bots.review.analysis.answers import InvestigationAnswer

MAX_SUMMARY_BYTES = 700
MAX_LOCATION_BYTES = 250
MAX_LOCATIONS = 3


def format_summary(job: Job, answers: Sequence[InvestigationAnswer]) -> str:
    """Return a few lines of Markdown from `answers`, one for each part of the diff."""

    def sanitize_line(text: str, max_bytes: int) -> str:
        return collapse_whitespace(job.sanitize_markdown(collapse_whitespace(text), max_bytes))

    summaries = dict.fromkeys(answer.summary or "" for answer in answers)
    summary = sanitize_line(" ".join(summaries), MAX_SUMMARY_BYTES)
    locations = [text for answer in answers for text in answer.look_at if text.strip()]
    bullets = "\n".join(
        f"- {sanitize_line(text, MAX_LOCATION_BYTES)}" for text in locations[:MAX_LOCATIONS]
    )
    return join_paragraphs(
        f"**The reviewer's summary.** {summary}" if summary else "",
        f"**Where to look:**\n\n{bullets}" if bullets else "",
    )
