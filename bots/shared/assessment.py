"""The agent's assessment of a case, and the validation of the paths and issues that it cites."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Literal

from pydantic import Field

from app.core.model import Strict
from app.domain.cases import CaseCategory
from app.domain.changes.diff import Diff
from app.jobs.delivery.github_job import GitHubJob
from app.text.formatting import collapse_whitespace
from app.text.markdown import format_code

MAX_REASONS = 4
MAX_PATHS_PER_REASON = 4
MAX_LINE_CHARACTERS = 400
MAX_SUMMARY_BYTES = 2000
MAX_REASON_BYTES = 4000


class AssessmentReason(Strict):
    text: str = Field(min_length=1, description="One sentence.")
    paths: list[str] = Field(
        default_factory=list, description="Files or directories that show it, from the root."
    )


class Assessment(Strict):
    verdict: Literal["admit", "decline"]
    category: CaseCategory = Field(
        description="`bug` if existing behaviour is wrong, `feature` if it asks for new."
    )
    summary: str = Field(min_length=1, description="Why, in one sentence for the author.")
    reasons: list[AssessmentReason] = Field(
        default_factory=list, description=f"At most {MAX_REASONS}."
    )


class TriageAnswer(Assessment):
    duplicate_of: int | None = Field(
        default=None, description="A listed issue that asks for the same thing."
    )


async def begin_job_and_load_case_files(job: GitHubJob) -> tuple[Diff | None, set[str]]:
    """Begin `job`. Return the diff if the case is a pull request, and the citable paths."""
    start = await job.begin(needs_setup=False)
    diff = await job.git.diff(start.merge_base, start.commit) if start.merge_base else None
    changed_paths = diff.paths if diff else ()
    return diff, list_tree_paths([*await job.git.list_files(start.commit), *changed_paths])


def list_tree_paths(files: Iterable[str]) -> set[str]:
    """Return `files` and all their parent directories, except the root."""
    tree_paths = set()
    for path in map(PurePosixPath, files):
        tree_paths.add(str(path))
        tree_paths.update(map(str, path.parents[:-1]))
    return tree_paths


def find_unknown_paths(
    reasons: Sequence[AssessmentReason], tree_paths: Collection[str]
) -> list[str]:
    cited_paths = dict.fromkeys(path for reason in reasons for path in reason.paths)
    return [path for path in cited_paths if _normalize_path(path) not in tree_paths]


def select_valid_reasons(
    reasons: Sequence[AssessmentReason], tree_paths: Collection[str]
) -> list[AssessmentReason]:
    """Drop each reason that cites an unknown path. Reasons that cite a path come first."""
    valid_reasons = [reason for reason in reasons if not find_unknown_paths([reason], tree_paths)]
    return sorted(valid_reasons, key=lambda reason: not reason.paths)[:MAX_REASONS]


def format_reason(reason: AssessmentReason) -> str:
    text = truncate_line(reason.text)
    paths = [format_code(_normalize_path(path)) for path in reason.paths[:MAX_PATHS_PER_REASON]]
    citation = ", ".join(paths)
    return f"{text} ({citation})" if citation else text


def truncate_line(text: str) -> str:
    line = collapse_whitespace(text)
    return line if len(line) <= MAX_LINE_CHARACTERS else f"{line[: MAX_LINE_CHARACTERS - 1]}…"


def validate_duplicate(
    number: int, duplicate_of: int | None, shortlist: Mapping[int, object]
) -> int | None:
    """Return `duplicate_of` if it is in `shortlist` and older than issue `number`, else None.

    So the oldest of a group of duplicates stays open, and no issue duplicates itself.
    """
    if duplicate_of is not None and duplicate_of < number and duplicate_of in shortlist:
        return duplicate_of
    return None


def _normalize_path(citation: str) -> str:
    """Remove a line range, the sandbox prefix and a trailing slash from `citation`."""
    path = citation.strip()
    name, colon, line_range = path.rpartition(":")
    if colon and line_range.replace("-", "").isdigit():
        path = name
    return path.removeprefix("/repo/").removeprefix("./").rstrip("/")
