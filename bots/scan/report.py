"""Formats the issues that a scan files, its private findings and its outcome."""

from collections.abc import Iterable, Mapping, Sequence
from urllib.parse import quote

from app.core.outcome import Outcome, Verdict
from app.jobs.delivery.github_job import GitHubJob
from app.text.formatting import collapse_whitespace, format_count, format_list
from app.text.markdown import format_code, format_details, join_paragraphs
from bots.scan.candidates import CandidateDisposition, IssueCandidate

MAX_PARAGRAPH_BYTES = 1500
MAX_LINE_BYTES = 400
MAX_LIST_ITEMS = 8

DISABLED_OUTCOME = Outcome(
    verdict=Verdict.DONE, headline="The scan was disabled while it was queued."
)
UNCHANGED_OUTCOME = Outcome(verdict=Verdict.DONE, headline="This commit has been scanned already.")
NO_TESTS_MESSAGES = (
    "A bug is filed only with a reproduction that Janitor has run, and it can run no tests here.",
    "Set `test` in `.github/janitor.yml`, and leave `verify` at `local`.",
)


def add_issue_text(
    job: GitHubJob, candidate: IssueCandidate, sections: Mapping[str, str | Sequence[str]]
) -> IssueCandidate:
    """Set the body of `candidate`: a paragraph or list per non-empty section, then its files."""
    paragraphs = []
    search_lines = []
    for title, content in sections.items():
        search_lines.append(content if isinstance(content, str) else "\n".join(content))
        if not content:
            continue
        if isinstance(content, str):
            paragraphs.append(f"**{title}:** {job.sanitize_markdown(content, MAX_PARAGRAPH_BYTES)}")
        else:
            items = [_sanitize_line(job, item) for item in content[:MAX_LIST_ITEMS]]
            paragraphs.append(f"**{title}:**\n{_format_bullets(items)}")
    base_url = f"{job.context.github.web_url}/blob/{job.start.commit}"
    links = [f"[{format_code(path)}]({base_url}/{quote(path)})" for path in candidate.files]
    body = join_paragraphs(*paragraphs, f"**Where:** {format_list(links, MAX_LIST_ITEMS)}")
    return candidate.replace(body=body, search_text="\n".join([*search_lines, *candidate.files]))


def format_issue_body(job: GitHubJob, candidate: IssueCandidate) -> str:
    related = ", ".join(f"#{number}" for number in candidate.related)
    footer = f"<sub>Found by {format_code(job.request.command)} at {job.start.commit[:10]}.</sub>"
    return join_paragraphs(candidate.body, f"**Related:** {related}" if related else "", footer)


def format_private_finding(job: GitHubJob, candidate: IssueCandidate) -> str:
    paragraphs = [
        f"# A security finding in {job.request.repository.full_name}",
        "The repository is public, so nothing of this has been posted, and it was not compared "
        "with the issues. While this file exists, what this kind of scan finds in the same files "
        "stays private too. Delete its directory when the finding is resolved.",
        f"## {candidate.title}",
        f"Janitor could not confirm it. {candidate.reason}" if candidate.reason else "",
        format_issue_body(job, candidate),
    ]
    return join_paragraphs(*paragraphs) + "\n"


def build_scan_outcome(
    job: GitHubJob, candidates: Sequence[IssueCandidate], *, examined_count: int, blocked: str
) -> Outcome:
    filed_lines = []
    dropped_lines = []
    has_private_finding = False
    for candidate in candidates:
        if candidate.disposition == CandidateDisposition.PRIVATE:
            has_private_finding = True
            continue
        title = _sanitize_line(job, candidate.title)
        if candidate.disposition == CandidateDisposition.FILED:
            filed_lines.append(f"#{candidate.number}" if candidate.number else title)
        else:
            dropped_lines.append(f"{title.rstrip('.')}. {_sanitize_line(job, candidate.reason)}")

    if filed_lines:
        verb = "Would have filed" if job.writer.shadow else "Filed"
        headline = f"{verb} {format_count(len(filed_lines), 'issue')}."
    elif blocked:
        headline = "The scan was blocked."
    else:
        headline = "Filed nothing." if candidates else "Found nothing to file."
    details = [_format_bullets(filed_lines)]
    if has_private_finding:
        details.append("Something was passed to the operator.")
    if dropped_lines:
        summary = f"{format_count(len(dropped_lines), 'finding')} not filed"
        details.append(format_details(summary, _format_bullets(dropped_lines)))
    examined = format_count(examined_count, "file")
    details.append(f"The agent reports having read {examined} at {job.start.commit[:10]}.")
    return Outcome(
        verdict=Verdict.ATTENTION if blocked else Verdict.DONE,
        headline=headline,
        next_step=job.sanitize_markdown(blocked, MAX_PARAGRAPH_BYTES),
        details=join_paragraphs(*details),
    )


def _sanitize_line(job: GitHubJob, text: str) -> str:
    return job.sanitize_markdown(collapse_whitespace(text), MAX_LINE_BYTES)


def _format_bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)
