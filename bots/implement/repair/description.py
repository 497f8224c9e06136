"""Brings the description of Janitor's own pull request up to date after requested changes."""

import re
from collections.abc import Sequence

from app.github.errors import GitHubRefusedError
from app.github.writes.descriptions import ReplaceInPullBody, TextReplacement
from app.jobs.delivery.github_job import GitHubJob
from app.text.description_notice import remove_notice
from app.text.own_posts import EVIDENCE_HEADING
from bots.description import DeliveryContents, format_contents
from bots.implement.repair import report
from bots.implement.repair.evaluation import RepairResult

MAX_SUMMARY_BYTES = 10_000
FILE_LIST_PATTERN = re.compile(r"^### Files changed\n(?:\n- .*)+", re.MULTILINE)
LEADING_ALERTS_PATTERN = re.compile(r"\A(?:\s*> \[!\w+\]\n(?:>.*\n)*)*\s*")


def find_summary(body: str) -> str:
    """Return the agent's part of a description: between the alerts and the list of files."""
    body = remove_notice(body.replace("\r\n", "\n"))
    file_list = FILE_LIST_PATTERN.search(body)
    return LEADING_ALERTS_PATTERN.sub("", body[: file_list.start()]).strip() if file_list else ""


def build_replacements(
    body: str, *, summary: str, file_list: str, evidence: str, head: str
) -> tuple[TextReplacement, ...]:
    """Return the edits to `body`. The earlier evidence stays, marked as older than `head`."""
    replacements = []
    old_summary = find_summary(body)
    if summary and old_summary:
        replacements.append(TextReplacement(old=old_summary, new=summary))
    if old_file_list := FILE_LIST_PATTERN.search(body.replace("\r\n", "\n")):
        replacements.append(TextReplacement(old=old_file_list[0], new=file_list))
    if EVIDENCE_HEADING in body:
        section = (
            f"{EVIDENCE_HEADING}\n\nThe requested changes are in {head}. {evidence}\n\n"
            f"#### Before {head[:7]}"
        )
        replacements.append(TextReplacement(old=EVIDENCE_HEADING, new=section))
    return tuple(replacements)


async def update_description(job: GitHubJob, repairs: Sequence[RepairResult], head: str) -> None:
    """Describe `head`, which is the result of pushing `repairs`."""
    subject = job.request.subject
    assert subject, "request.subject is the repaired pull request"
    # The push may have replayed the commits on a newer base.
    base_ref = f"refs/heads/{job.start.base}"
    base = (await job.fetch_refs(base_ref, head)).get(base_ref)
    merge_base = await job.git.find_merge_base(base, head) if base else None
    if merge_base is None:  # The base branch is gone, which closes the pull request.
        return
    diff = await job.git.diff(merge_base, head)
    last_repair = next(repair for repair in reversed(repairs) if repair.step)
    replacements = build_replacements(
        subject.body,
        summary=job.sanitize_markdown(last_repair.summary.strip(), MAX_SUMMARY_BYTES),
        file_list=format_contents(DeliveryContents(diff.files)),
        evidence=report.summarize_tests(job, last_repair),
        head=head,
    )
    if not replacements:
        return
    write = ReplaceInPullBody(number=subject.number, replacements=replacements)
    try:
        await job.writer.send("description update", write)
    except GitHubRefusedError as error:  # The commits are pushed, so the round continues.
        await job.add_note(f"The description was not updated. {error.cause}")
