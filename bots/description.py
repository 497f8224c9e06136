"""Builds the pull request description and the status comment of every bot that edits code."""

from collections.abc import Sequence
from dataclasses import dataclass

from app.core.outcome import Outcome, Verdict
from app.core.proposal import DeliveryResult, Proposal, Step
from app.domain.changes.diff import FileDiff
from app.domain.changes.exclusions import Exclusion
from app.jobs.job import Job
from app.jobs.stages.working_copy import WithheldEdit
from app.text.formatting import collapse_whitespace, format_count
from app.text.markdown import format_code, format_code_block, format_details, join_paragraphs
from app.text.own_posts import EVIDENCE_HEADING
from bots.draft_policy import DraftDecision

MAX_LIST_BYTES = 3000
MAX_PATH_CHARACTERS = 200
MAX_PATCH_CHARACTERS = 8000


@dataclass(frozen=True)
class DeliveryContents:
    """The files that a delivery changes, and everything of the agent's that it omits."""

    files: Sequence[FileDiff] = ()
    withheld: Sequence[WithheldEdit] = ()
    exclusions: Sequence[Exclusion] = ()


async def read_contents(
    job: Job, base: str | None = None, head: str | None = None
) -> DeliveryContents:
    """Describe the change from `base` to `head`: by default, from the job's start to its head."""
    diff = await job.git.diff(base or job.start.commit, head or job.head)
    return DeliveryContents(diff.files, job.withheld, job.exclusions)


def build_proposal(
    job: Job,
    decision: DraftDecision,
    contents: DeliveryContents,
    *,
    title: str,
    steps: Sequence[Step],
    summary: str,
    evidence: str,
    appendix: str = "",
    credit: str = "",
    closes: int | None = None,
) -> Proposal:
    """Return the proposal for `steps`, whose title, body and draft state all follow `decision`.

    `closes` is the number of the issue that the pull request closes.
    """
    body = format_description(
        job,
        decision,
        contents,
        summary=summary,
        evidence=evidence,
        appendix=appendix,
        credit=credit,
    )
    return Proposal(
        steps=tuple(steps),
        title=decision.mark_title(title),
        body=body,
        ready=decision.is_ready,
        closes=closes,
    )


def format_description(
    job: Job,
    decision: DraftDecision,
    contents: DeliveryContents,
    *,
    summary: str,
    evidence: str,
    appendix: str = "",
    credit: str = "",
) -> str:
    """Return a pull request's body. `credit` names the change's requester."""
    warning_lines = [
        f"> {reason.explanation} {reason.next_step}".rstrip() for reason in decision.reasons
    ]
    return join_paragraphs(
        "\n".join(["> [!WARNING]", *warning_lines]) if warning_lines else "",
        summary,
        # Before the evidence, because GitHub's length limit truncates the body.
        format_contents(contents),
        f"{EVIDENCE_HEADING}\n\n{evidence}" if evidence else "",
        appendix,
        f"<sub>{' · '.join(filter(None, (credit, job.formatted_cost)))}</sub>",
    )


def create_outcome(
    job: Job,
    decision: DraftDecision,
    contents: DeliveryContents,
    delivered: DeliveryResult,
    checks: Sequence[str],
) -> Outcome:
    return Outcome(
        verdict=Verdict.DONE if decision.is_ready else Verdict.ATTENTION,
        headline=f"{delivered.headline} {decision.explanation}".strip(),
        next_step=f"{delivered.next_step} {decision.next_step}".strip(),
        details=format_status_contents(job, contents),
        checks=tuple(checks),
    )


def format_status_contents(job: Job, contents: DeliveryContents) -> str:
    """Return the omissions for a status comment, and also the changed files for a terminal."""
    if job.request.origin == "terminal":
        return format_contents(contents)
    return format_omissions(contents)


def format_contents(contents: DeliveryContents) -> str:
    file_lines = [_format_file(file) for file in contents.files]
    return join_paragraphs(_format_list("Files changed", file_lines), format_omissions(contents))


def format_omissions(contents: DeliveryContents) -> str:
    """Return the withheld edits with their patch, and the excluded files, if there are any."""
    delivered_paths = {file.path for file in contents.files if file.status != "deleted"}
    lines = [f"{_format_path(edit.path)} ({edit.reason})" for edit in contents.withheld]
    # A later turn can turn an excluded file into part of the change.
    lines += [
        _format_exclusion(exclusion)
        for exclusion in contents.exclusions
        if exclusion.path not in delivered_paths
    ]
    patch = "".join(edit.patch for edit in contents.withheld)
    return join_paragraphs(
        _format_list("Left out", lines),
        format_patch("The edits that Janitor may not make, to apply by hand", patch),
    )


def format_patch(title: str, patch: str, max_characters: int = MAX_PATCH_CHARACTERS) -> str:
    """Return `patch` in a collapsed block, or an empty string if there is no patch."""
    if not patch:
        return ""
    return format_details(title, format_code_block(patch[:max_characters], "diff"))


def format_agent_quote(job: Job, text: str, max_bytes: int) -> str:
    """Return the agent's `text` as one sanitized line that names its source."""
    sanitized_text = job.sanitize_markdown(collapse_whitespace(text), max_bytes)
    return f"The agent says: {collapse_whitespace(sanitized_text)}"


def format_credit(job: Job) -> str:
    """Return who gave the command and where, or an empty string if it has no subject."""
    request = job.request
    if not request.number:
        return ""
    return f"Requested by {format_code(request.sender.login)} in #{request.number}"


def _format_list(heading: str, items: Sequence[str]) -> str:
    if not items:
        return ""
    lines = [f"### {heading}", ""]
    byte_count = 0
    for index, item in enumerate(items):
        byte_count += len(item.encode(errors="replace"))
        if byte_count > MAX_LIST_BYTES:
            lines.append(f"- and {len(items) - index:,} more")
            break
        lines.append(f"- {item}")
    return "\n".join(lines)


def _format_file(file: FileDiff) -> str:
    status = (
        f"moved from {_format_path(file.old_path)}" if file.status == "renamed" else file.status
    )
    size = f", +{file.added_line_count:,} −{file.removed_line_count:,}" if file.hunks else ""
    return f"{_format_path(file.path)} ({status}{size})"


def _format_exclusion(exclusion: Exclusion) -> str:
    size = f"{format_count(exclusion.file_count, 'file')}, " if exclusion.file_count > 1 else ""
    return f"{_format_path(exclusion.path)} ({size}{exclusion.reason})"


def _format_path(path: str) -> str:
    return format_code(
        path if len(path) <= MAX_PATH_CHARACTERS else f"…{path[-MAX_PATH_CHARACTERS:]}"
    )
