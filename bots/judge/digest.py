"""Writes the daily digest. A timer requests it once, at the end of each day that had a merge."""

import re
from collections.abc import Collection, Sequence
from datetime import UTC, datetime, time, timedelta

from pydantic import Field

from app.core.model import Strict
from app.core.outcome import Outcome, Verdict
from app.domain.records.digest import DailyDigest, DigestEntry
from app.jobs.delivery.github_job import GitHubJob
from app.jobs.execution.invocation import Invocation
from app.store.queries.cases import TimelineEvent
from app.text.formatting import format_count
from bots.judge.settings import JudgeSettings
from bots.shared.assessment import MAX_SUMMARY_BYTES, truncate_line

MAX_PULLS = 200
MAX_ENTRIES = 20
PULL_NUMBER_PATTERN = re.compile(r"(?:#|/pull/|\bPR )(\d{1,9})", re.IGNORECASE)


class DigestDraft(Strict):
    entries: list[DigestEntry] = Field(
        description="The most important first. Empty if nothing concerns users."
    )


async def handle_digest_timer(invocation: Invocation) -> None:
    settings = invocation.context.settings.get_section_as("judge", JudgeSettings)
    if not (settings.auto and settings.digest):
        return
    if await invocation.context.cases.list_merged(*_parse_day_bounds(invocation.request.text)):
        await invocation.enqueue_job()


async def write_digest(job: GitHubJob) -> Outcome:
    day = job.request.text
    since, until = _parse_day_bounds(day)
    merged_cases = (await job.context.cases.list_merged(since, until))[-MAX_PULLS:]
    numbers = tuple(case.number for case in merged_cases)
    await job.begin(needs_setup=False)
    async with job.conversation() as agent:
        draft = await agent.read("Digest", "judge/digest", DigestDraft, merged_cases=merged_cases)
    entries = []
    lines = []
    for entry in filter_entries_by_pulls(draft.entries, numbers)[:MAX_ENTRIES]:
        text = job.sanitize_markdown(truncate_line(entry.text), MAX_SUMMARY_BYTES)
        entries.append(DigestEntry(text=text, pulls=entry.pulls))
        references = ", ".join(f"#{number}" for number in entry.pulls)
        lines.append(f"{text} ({references})")
    digest = DailyDigest(since=since, until=until, pulls=numbers, entries=tuple(entries))
    await job.records.put(digest, day)
    summary = "\n".join(lines) or f"Nothing on {day} concerns users."
    await job.context.cases.log_event(TimelineEvent(who="judge", what="digest", why=summary))
    headline = f"Wrote the digest of {format_count(len(numbers), 'merge')} on {day}."
    return Outcome(verdict=Verdict.DONE, headline=headline)


def filter_entries_by_pulls(
    entries: Sequence[DigestEntry], merged_numbers: Collection[int]
) -> list[DigestEntry]:
    """Keep the entries that cite at least one pull request, and only `merged_numbers`."""
    valid_entries = []
    for entry in entries:
        cited_numbers = {*entry.pulls, *map(int, PULL_NUMBER_PATTERN.findall(entry.text))}
        if entry.pulls and cited_numbers.issubset(merged_numbers):
            valid_entries.append(entry)
    return valid_entries


def _parse_day_bounds(iso_date: str) -> tuple[datetime, datetime]:
    start = datetime.combine(datetime.fromisoformat(iso_date).date(), time(), UTC)
    return start, start + timedelta(days=1)
