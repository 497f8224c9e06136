"""Finds frequently changed files and commit conventions in a repository's history."""

import asyncio
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations

from app.core.model import Model
from app.core.paths import decode_path
from app.git.objects import SCRATCH_AUTHOR
from app.git.repository import GitCommit, GitRepository

MAX_HOTSPOT_COMMITS = 500
MAX_CONVENTION_COMMITS = 50
MAX_LISTED_ITEMS = 20
MAX_COUPLED_FILES = 30  # A larger commit is a reformat or an import, which shows no coupling.

_CONVENTIONAL_PREFIX = re.compile(
    r"(?i)(feat|fix|build|chore|ci|docs|perf|refactor|revert|style|test)(\(.+\))?!?: "
)
_SIGN_OFF_TRAILER = re.compile(r"^Signed-off-by: ", re.MULTILINE | re.IGNORECASE)
_PULL_TEMPLATE_PATHS = [
    f"{directory}pull_request_template{suffix}"
    for directory in (".github/", "", "docs/")
    for suffix in (".md", ".txt", "")
]


class Hotspots(Model):
    churn: list[tuple[str, int]]  # The most frequently changed files, with their commit counts.
    pairs: list[tuple[str, str, int]]  # The files that most frequently change together.


class CommitConventions(Model):
    subjects: list[str]
    conventional: bool
    sign_off: bool
    pull_template: str

    def format_subject(self, title: str, *, kind: str) -> str:
        """Return one line of `title`, with the type `kind` if Conventional Commits are in use."""
        line = title.strip().partition("\n")[0].strip() or kind.capitalize()
        if self.conventional and not _CONVENTIONAL_PREFIX.match(line):
            return f"{kind}: {line[0].lower()}{line[1:]}"
        return line


async def find_hotspots(
    git: GitRepository, commit: str, is_excluded: Callable[[str], bool]
) -> Hotspots:
    options = (
        f"--max-count={MAX_HOTSPOT_COMMITS}",
        "--no-merges",
        "--no-renames",
        "--name-only",
        "-z",
        "--format=%x00",
    )
    output = await git.run("log", *options, "--end-of-options", commit, "--")
    existing_paths = set(await git.list_files(commit))
    is_counted = cache(lambda path: path in existing_paths and not is_excluded(path))
    return await asyncio.to_thread(_count_changes, output.stdout, is_counted)


async def detect_commit_conventions(git: GitRepository, commit: str) -> CommitConventions:
    """Return the conventions that most recent commits by humans follow."""
    commits = await git.log(None, commit, limit=4 * MAX_CONVENTION_COMMITS)
    messages = [entry.message for entry in commits if _has_human_message(entry)]
    messages = messages[:MAX_CONVENTION_COMMITS]
    return CommitConventions(
        subjects=[message.partition("\n")[0].strip() for message in messages[:MAX_LISTED_ITEMS]],
        conventional=_matches_majority(_CONVENTIONAL_PREFIX.match, messages),
        sign_off=_matches_majority(_SIGN_OFF_TRAILER.search, messages),
        pull_template=await read_pull_template(git, commit),
    )


def _has_human_message(commit: GitCommit) -> bool:
    """Merge commits and bots follow a tool's conventions, not the project's."""
    is_bot = commit.author == SCRATCH_AUTHOR or commit.author.name.endswith("[bot]")
    return len(commit.parents) < 2 and not is_bot


async def read_pull_template(git: GitRepository, commit: str) -> str:
    paths_by_lowercase = {path.lower(): path for path in await git.list_files(commit)}
    for candidate in _PULL_TEMPLATE_PATHS:
        if path := paths_by_lowercase.get(candidate):
            content = await git.read_file(commit, path) or b""
            return content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
    return ""


def _count_changes(log_output: bytes, is_counted: Callable[[str], bool]) -> Hotspots:
    file_counts: Counter[str] = Counter()
    pair_counts: Counter[tuple[str, str]] = Counter()
    for record in log_output.split(b"\0\0\n"):
        changed_paths = [decode_path(path) for path in record.split(b"\0") if path]
        if len(changed_paths) <= MAX_COUPLED_FILES:
            paths = sorted(filter(is_counted, changed_paths))
            file_counts.update(paths)
            pair_counts.update(combinations(paths, 2))
    pairs = [
        (first_path, second_path, commit_count)
        for (first_path, second_path), commit_count in pair_counts.most_common(MAX_LISTED_ITEMS)
        if commit_count > 1
    ]
    return Hotspots(churn=file_counts.most_common(MAX_LISTED_ITEMS), pairs=pairs)


def _matches_majority(matches: Callable[[str], object], messages: Sequence[str]) -> bool:
    match_count = sum(1 for message in messages if matches(message))
    return match_count * 2 > len(messages)
