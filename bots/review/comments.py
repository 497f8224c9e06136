"""Formats findings as one pull request review that GitHub accepts, without omitting any."""

from collections.abc import Sequence
from enum import IntEnum
from pathlib import PurePosixPath
from urllib.parse import quote

from app.core.paths import encode_path
from app.domain.changes.diff import Diff
from app.domain.records.pulls.review import ReviewFinding
from app.github.errors import GitHubRefusedError
from app.github.writes.outbox import OutboxWriter
from app.github.writes.posts import CreateReview, InlineReviewComment
from app.text.formatting import format_code_list, format_count
from app.text.markdown import format_code, format_code_block, format_details, join_paragraphs

MAX_BODY_BYTES = 60_000
MAX_REPRODUCTION_CHARACTERS = 6000  # For all files of one reproduction.
MAX_PATH_CHARACTERS = 300
UNANCHORED_WRITE_NAME = "review without anchors"


class _DetailLevel(IntEnum):
    HEADING = 0
    BODY = 1
    EVIDENCE = 2


async def post_review(
    writer: OutboxWriter,
    write_name: str,
    number: int,
    head: str,
    findings: Sequence[ReviewFinding],
    diff: Diff,
    max_comments: int,
) -> None:
    """Post `findings`, which are sorted by severity.

    The first `max_comments` are shown in full, as inline comments where GitHub allows it.
    """
    web_url = writer.github.web_url
    review = build_review(number, head, findings, diff, max_comments, web_url)
    try:
        await writer.send(write_name, review)
    except GitHubRefusedError as error:
        if error.status != 422 or not review.comments:
            raise
        # GitHub's diff can differ from git's, and the error does not identify the rejected line.
        review = build_review(number, head, findings, Diff(), max_comments, web_url)
        await writer.send(UNANCHORED_WRITE_NAME, review)


def build_review(
    number: int,
    head: str,
    findings: Sequence[ReviewFinding],
    diff: Diff,
    max_comments: int,
    web_url: str,
) -> CreateReview:
    comments = []
    unanchored = []
    for finding in findings[:max_comments]:
        is_in_head = finding.commit == head and finding.source is not None
        if is_in_head and (
            anchor := diff.find_anchor(finding.path, finding.line, finding.end_line)
        ):
            body = join_paragraphs(
                format_heading(finding),
                finding.body,
                _format_fix(finding, as_suggestion=anchor.exact),
                _format_reproduction(finding),
            )
            comments.append(
                InlineReviewComment(
                    path=anchor.path, line=anchor.line, start_line=anchor.start_line, body=body
                )
            )
        else:
            unanchored.append(finding)
    overflow = findings[max_comments:]
    body = join_paragraphs(
        f"{format_count(len(findings), 'new finding')} in {head[:7]}.",
        format_finding_list(unanchored, overflow, web_url),
        _format_command_hint(unanchored or overflow),
    )
    return CreateReview(number=number, commit=head, body=body, comments=tuple(comments))


def format_finding_list(
    findings: Sequence[ReviewFinding], overflow: Sequence[ReviewFinding], web_url: str | None
) -> str:
    """Use the highest detail level that fits `MAX_BODY_BYTES`, so that no finding is truncated."""
    for level in (_DetailLevel.EVIDENCE, _DetailLevel.BODY):
        text = _format_entries(findings, overflow, web_url, level)
        if len(text.encode()) <= MAX_BODY_BYTES:
            return text
    return _format_entries(findings, overflow, web_url, _DetailLevel.HEADING)


def format_finding(finding: ReviewFinding, web_url: str | None = None) -> str:
    return _format_entry(finding, web_url, _DetailLevel.EVIDENCE)


def format_heading(finding: ReviewFinding) -> str:
    evidence = "reproduced" if finding.proof or finding.broken_tests else "confirmed"
    return f"**{finding.id} · {finding.severity} · {evidence}** {finding.title}"


def format_location(finding: ReviewFinding, web_url: str | None) -> str:
    """Return `path:line`, as a permalink if `web_url` is given and the line exists."""
    if not finding.path:
        return ""
    label = format_code(f"{finding.path[:MAX_PATH_CHARACTERS]}:{finding.line}")
    if web_url is None or finding.source is None:
        return label
    fragment = f"L{finding.line}"
    if finding.end_line > finding.line:
        fragment += f"-L{finding.end_line}"
    path = quote(encode_path(finding.path))
    return f"[{label}]({web_url}/blob/{finding.commit}/{path}#{fragment})"


def _format_entries(
    findings: Sequence[ReviewFinding],
    overflow: Sequence[ReviewFinding],
    web_url: str | None,
    level: _DetailLevel,
) -> str:
    entries = [_format_entry(finding, web_url, level) for finding in findings]
    overflow_level = min(level, _DetailLevel.BODY)
    overflow_entries = [_format_entry(finding, web_url, overflow_level) for finding in overflow]
    if overflow_entries:
        summary = f"{len(overflow):,} more, which also count"
        entries.append(format_details(summary, join_paragraphs(*overflow_entries)))
    return join_paragraphs(*entries)


def _format_entry(finding: ReviewFinding, web_url: str | None, level: _DetailLevel) -> str:
    heading = format_heading(finding)
    location = format_location(finding, web_url if level >= _DetailLevel.BODY else None)
    sections = [f"{heading} ({location})" if location else heading]
    if level >= _DetailLevel.BODY:
        sections.append(finding.body)
    if level >= _DetailLevel.EVIDENCE:
        sections += [_format_fix(finding, as_suggestion=False), _format_reproduction(finding)]
    return join_paragraphs(*sections)


def _format_fix(finding: ReviewFinding, *, as_suggestion: bool) -> str:
    if finding.suggestion is None:
        return ""
    if as_suggestion and not finding.is_suggestion_untested:
        return format_code_block(finding.suggestion, "suggestion")
    if finding.end_line > finding.line:
        lines = f"lines {finding.line}–{finding.end_line}"
    else:
        lines = f"line {finding.line}"
    opening = "A possible fix, not tested:" if finding.is_suggestion_untested else "To fix it,"
    if not finding.suggestion:
        return f"{opening} remove {lines}."
    return f"{opening} replace {lines} with:\n\n{_format_source(finding.path, finding.suggestion)}"


def _format_reproduction(finding: ReviewFinding) -> str:
    proof = finding.proof
    if not proof:
        return ""
    sections = []
    if proof.existing_path:
        sections.append(f"An existing test shows it: {format_code_list(proof.tests)}.")
    for path, text in finding.reproduction.items():
        max_characters = MAX_REPRODUCTION_CHARACTERS // len(finding.reproduction)
        sections += [format_code(path), _format_source(path, text[:max_characters])]
    sections += [
        f"{format_code(proof.command)} fails on this commit:",
        format_code_block(proof.failing),
        "It passes with the fix, or before this change:",
        format_code_block(proof.passing),
    ]
    return format_details("Reproduction", join_paragraphs(*sections))


def _format_source(path: str, text: str) -> str:
    # A file extension must not turn the block into a suggested change.
    language = PurePosixPath(path).suffix[1:].removeprefix("suggestion")
    return format_code_block(text, language)


def _format_command_hint(findings_without_thread: Sequence[ReviewFinding]) -> str:
    hint = (
        "`/janitor fix` repairs. Reply under a finding to question it. "
        "To override it, reply `/janitor dismiss REASON`"
    )
    if findings_without_thread:
        hint += f", or `/janitor dismiss {findings_without_thread[0].id} REASON` here"
    return f"<sub>{hint}.</sub>"
