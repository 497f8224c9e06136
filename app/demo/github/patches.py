"""Parses git patches to validate and reposition review comments.

It shares no code with the product, so that it is an independent check.
"""

import os
import re
from dataclasses import dataclass
from itertools import groupby

_HUNK_HEADER_PATTERN = re.compile(rb"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
_FILE_START_PATTERN = re.compile(rb"^(?=diff --git )", re.MULTILINE)


@dataclass(frozen=True)
class PatchHunk:
    old: range
    new: range
    lines: tuple[bytes, ...]  # The first is the `@@` header.

    def get_line_range(self, side: str) -> range:
        return self.old if side == "LEFT" else self.new

    def get_excerpt(self, side: str, line: int) -> str:
        """Return the hunk up to and including `line`, as in a review comment's `diff_hunk`."""
        markers = b" -" if side == "LEFT" else b" +"
        side_indexes = [index for index, text in enumerate(self.lines) if text[0] in markers]
        last_index = side_indexes[line - self.get_line_range(side).start]
        return b"\n".join(self.lines[: last_index + 1]).decode(errors="replace")


@dataclass(frozen=True)
class ParsedPatch:
    old_path: str
    path: str
    status: str  # Git's status letter: A, D, M, R or T.
    blob: str
    hunks: tuple[PatchHunk, ...]

    def count_lines(self, mark: bytes) -> int:
        return sum(line.startswith(mark) for hunk in self.hunks for line in hunk.lines)

    def find_hunk(self, side: str, line: int) -> PatchHunk | None:
        return next((hunk for hunk in self.hunks if line in hunk.get_line_range(side)), None)

    def map_line(self, line: int) -> int | None:
        """Map `line` of the old file to the new file. Return None if it changed or was removed."""
        offset = 0
        for hunk in self.hunks:
            old_line = hunk.old.start
            for text in hunk.lines:
                if old_line > line:
                    return line + offset
                if text.startswith(b"-"):
                    if old_line == line:
                        return None
                    offset -= 1
                    old_line += 1
                elif text.startswith(b"+"):
                    offset += 1
                elif text.startswith(b" "):
                    old_line += 1
        return line + offset


def parse_patches(output: bytes) -> dict[str, ParsedPatch]:
    """Parse the output of `git diff --raw -z --patch` into patches by new path.

    Paths are taken from the raw section, where they are not quoted.
    """
    raw, _, text = output.partition(b"\0\0")
    fields = iter(raw.split(b"\0") if raw else ())
    # A file whose type changed has two sections with the same header.
    files = groupby(
        _FILE_START_PATTERN.split(text)[1:], key=lambda section: section.partition(b"\n")[0]
    )
    patches = {}
    for summary, (_, sections) in zip(fields, files, strict=True):
        *_, old_blob, new_blob, status = summary.decode().split()
        old_path = os.fsdecode(next(fields))
        path = os.fsdecode(next(fields)) if status.startswith("R") else old_path
        hunks = tuple(hunk for section in sections for hunk in _parse_hunks(section))
        patches[path] = ParsedPatch(
            old_path, path, status[0], old_blob if status == "D" else new_blob, hunks
        )
    return patches


def _parse_hunks(section: bytes) -> list[PatchHunk]:
    headers = list(_HUNK_HEADER_PATTERN.finditer(section))
    ends = [header.start() for header in headers[1:]] + [len(section)]
    return [
        PatchHunk(
            _parse_range(*header.group(1, 2)),
            _parse_range(*header.group(3, 4)),
            tuple(section[header.start() : end - 1].split(b"\n")),
        )
        for header, end in zip(headers, ends, strict=False)
    ]


def _parse_range(start: bytes, length: bytes | None) -> range:
    return range(int(start), int(start) + int(length or 1))
