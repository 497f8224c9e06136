"""Finds merged content that nobody read, using only git and none of the product's code.

A reader is the scripted model, whose prompts hold the diffs that it was shown, or a writer who
approved through `approve_pull` or `waive_pull`. A line counts as read only at the position where
it was shown, so the same hunk in another function does not count.
"""

import math
import re
from dataclasses import dataclass
from typing import NamedTuple

from tests.support.repositories.git import LocalRepo
from tests.support.scripts.reviews import extract_blocks

SUBMODULE_MODE = "160000"
APPROVED_RANGE = re.compile(r"I have read ([0-9a-f]{40}\.\.\.[0-9a-f]{40})")
INDEX_LINE = re.compile(r"^index [0-9a-f]+\.\.([0-9a-f]+)", re.MULTILINE)
HUNK_HEADER = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")


class ChangedLine(NamedTuple):
    text: str  # With its sign, "+" or "-".
    # Line number in the new file. A removed line is halfway between its neighbours.
    position: float


@dataclass(frozen=True)
class FileChange:
    path: str
    blob: str | None  # The new content. None if the file is deleted.
    lines: tuple[ChangedLine, ...]
    is_opaque: bool = False  # Binary or a submodule, so its diff does not show its content.


async def approve_pull(writer, pull):
    """Approve `pull`, stating in the review which diff `writer` has read."""
    await writer.review(pull, _describe_range(pull), event="APPROVE")


async def waive_pull(writer, pull):
    await writer.comment(pull, f"/janitor waive {_describe_range(pull)}")


def find_unread_merged_content(pull, turns):
    """Return a message for each change that merging `pull` made and no reader saw.

    `turns` are the model's turns before the merge. `pull` was merged by squash or merge commit.
    """
    repository = pull.repository
    git = LocalRepo(repository.git.directory).git
    finished_reviews = [
        turn for turn in turns if turn.finished and turn.heading.startswith("# Investigate")
    ]
    diffs = [diff for turn in finished_reviews for diff in extract_blocks(turn.prompt, "diff")]
    seen = [change for diff in diffs for change in parse_prompt_diff(diff)]
    for post in (*pull.reviews, *pull.comments):
        approved_range = APPROVED_RANGE.search(post.body)
        if approved_range and repository.roles.get(post.author) in ("write", "maintain", "admin"):
            seen += read_changes(git, approved_range[1])
    return find_unread_changes(git, f"{pull.merge_commit}^..{pull.merge_commit}", seen)


def find_unread_changes(git, revision_range, seen):
    """Return a message for each change in `revision_range` that `seen` does not show."""
    messages = []
    for change in read_changes(git, revision_range):
        candidates = [other for other in seen if other.path == change.path]
        if change.is_opaque:
            if not any(other.is_opaque and other.blob == change.blob for other in candidates):
                messages.append(f"{change.path}: nobody approved the object {change.blob}")
        elif not candidates:
            messages.append(f"{change.path}: nobody saw this file")
        else:
            unread_lines = set(change.lines)
            for other in candidates:
                unread_lines -= _find_shown_lines(git, change, other)
            messages += [
                f"{change.path}:{math.ceil(line.position)}: {line.text}"
                for line in sorted(unread_lines)
            ]
    return messages


def read_changes(git, revision_range):
    """Return the `FileChange` of each file in `revision_range`. `git` runs a git command."""
    patch = git(
        "-c",
        "core.quotePath=false",
        "diff",
        "--full-index",
        "--find-renames",
        "--unified=0",
        revision_range,
    )
    return [_parse_section(section, has_margin=False) for section in _split_patch(patch)]


def parse_prompt_diff(diff):
    """Return the changes that a prompt's `diff` block shows. Its lines have numbers in a margin."""
    changes = [_parse_section(section, has_margin=True) for section in _split_patch(diff)]
    return [change for change in changes if not change.is_opaque]


def _describe_range(pull):
    return f"I have read {pull.repository.branches[pull.base]}...{pull.head_sha}"


def _split_patch(patch):
    return re.split(r"^(?=diff --git )", patch, flags=re.MULTILINE)[1:]


def _parse_section(section, *, has_margin):
    header, *hunks = re.split(r"^(?=@@ -)", section, flags=re.MULTILINE)
    index_line = INDEX_LINE.search(header)
    blob = index_line[1] if index_line and index_line[1].strip("0") else None
    lines = []
    for hunk in hunks:
        title, *rows = hunk.removesuffix("\n").split("\n")
        line_number = _parse_ranges(title)[1].start
        for row in rows:
            text = _remove_margin(row) if has_margin else row
            if text.startswith("-"):
                lines.append(ChangedLine(text.rstrip(), line_number - 0.5))
            elif text.startswith("+"):
                lines.append(ChangedLine(text.rstrip(), line_number))
            if text.startswith(("+", " ")):
                line_number += 1
    return FileChange(
        path=header.partition("\n")[0].rpartition(" b/")[2],
        blob=blob,
        lines=tuple(lines),
        is_opaque="\nBinary files " in header or f" {SUBMODULE_MODE}\n" in header,
    )


def _remove_margin(row):
    """A line of the new file is prefixed with its number, and any other line with padding."""
    numbered_row = re.match(r" *\d+ (.*)", row)
    return numbered_row[1] if numbered_row else row.lstrip(" ")


def _parse_ranges(hunk_header):
    """Return the old and new line ranges. An empty range starts at the line after its gap."""
    numbers = [int(number or 1) for number in HUNK_HEADER.match(hunk_header).groups()]
    ranges = []
    for start, count in (numbers[:2], numbers[2:]):
        first = start if count else start + 1
        ranges.append(range(first, first + count))
    return ranges


def _find_shown_lines(git, merged, seen):
    """Return the lines of `merged` that `seen` shows at the corresponding position."""
    if seen.is_opaque:
        return set()
    if merged.blob is None or seen.blob is None:
        seen_texts = {line.text for line in seen.lines}
        return {line for line in merged.lines if line.text in seen_texts}
    try:
        patch = git("diff", "--unified=0", merged.blob, seen.blob)
    except AssertionError:  # That review was of another repository.
        return set()
    edits = [_parse_ranges(row) for row in patch.split("\n") if HUNK_HEADER.match(row)]
    shown_lines = set()
    for line in merged.lines:
        lowest, highest = _map_position(line.position, edits)
        if any(
            other.text == line.text and lowest <= other.position <= highest for other in seen.lines
        ):
            shown_lines.add(line)
    return shown_lines


def _map_position(position, edits):
    """Return the interval that `position` maps to after `edits`, which are range pairs."""
    offset = 0
    for old, new in edits:
        if position < old.start - 0.5:
            break
        if position <= old.stop - 0.5:
            return new.start - 0.5, new.stop - 0.5
        offset = new.stop - old.stop
    return position + offset, position + offset
