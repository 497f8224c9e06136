"""Parses git diffs, finds valid positions for review comments, and maps old lines to new."""

import hashlib
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import batched
from typing import Literal

from app.core.model import Model
from app.core.paths import decode_path, encode_path

FileStatus = Literal["added", "deleted", "modified", "renamed", "retyped"]

_STATUSES: dict[bytes, FileStatus] = {
    b"A": "added",
    b"D": "deleted",
    b"M": "modified",
    b"R": "renamed",
    b"T": "retyped",
}
_SUBMODULE = "160000"
_FILE_START = re.compile(rb"(?<=\n)(?=diff --git )")
_HUNK_HEADER = re.compile(rb"^(@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@.*)\n", re.MULTILINE)


class CommentAnchor(Model):
    """A line range on the head side of a diff. As in GitHub's API, `line` is the last line."""

    path: str
    line: int
    start_line: int | None = None
    exact: bool  # It covers exactly the requested lines, so a suggestion can use it.


@dataclass(frozen=True)
class Hunk:
    header: str
    old: range  # The line numbers that it shows on the old side.
    new: range
    # Each starts with " ", "+" or "-", or with a backslash for a missing final newline.
    lines: tuple[str, ...]

    def iter_numbered_lines(self) -> Iterator[tuple[int | None, int | None, str]]:
        """Yield (old number, new number, line). A number is None on a side that lacks the line."""
        old_numbers = iter(self.old)
        new_numbers = iter(self.new)
        for line in self.lines:
            old_number = next(old_numbers) if line[0] in " -" else None
            new_number = next(new_numbers) if line[0] in " +" else None
            yield old_number, new_number, line

    @cached_property
    def unchanged_line_map(self) -> dict[int, int]:
        """The new number of each old line that is unchanged."""
        return {old: new for old, new, _ in self.iter_numbered_lines() if old and new}


@dataclass(frozen=True)
class FileDiff:
    path: str
    old_path: str  # The same as `path` unless the file was renamed.
    status: FileStatus  # "retyped" is a change between file, symlink and submodule.
    old_mode: str  # In git's notation, such as "100644". "000000" if there is no file.
    mode: str
    blob: str
    binary: bool
    header: str
    hunks: tuple[Hunk, ...]
    old_blob: str = ""
    # By line number: the text that a prompt shows in place of a line with generated content.
    old_masks: Mapping[int, str] = field(default_factory=dict, compare=False)
    masks: Mapping[int, str] = field(default_factory=dict, compare=False)

    @cached_property
    def added_line_count(self) -> int:
        return sum(1 for hunk in self.hunks for line in hunk.lines if line[0] == "+")

    @cached_property
    def removed_line_count(self) -> int:
        return sum(1 for hunk in self.hunks for line in hunk.lines if line[0] == "-")

    @property
    def text(self) -> str:
        return self.header + "".join(
            f"{line}\n" for hunk in self.hunks for line in (hunk.header, *hunk.lines)
        )

    @property
    def numbered_text(self) -> str:
        """The diff with head line numbers in the margin, so that a reviewer need not count."""
        width = len(str(self.hunks[-1].new.stop - 1)) if self.hunks else 0
        rows = [self.header]
        for hunk_header, lines in self._iter_masked_hunks():
            rows.append(f"{hunk_header}\n")
            rows.extend(f"{number or '':>{width}} {line}\n" for number, line in lines)
        return "".join(rows)

    @property
    def masked_text(self) -> str:
        """Like `text`, without generated content. It may not apply as a patch."""
        rows = [self.header]
        for hunk_header, lines in self._iter_masked_hunks():
            rows.append(f"{hunk_header}\n")
            rows.extend(f"{line}\n" for _, line in lines)
        return "".join(rows)

    @property
    def has_masked_changes(self) -> bool:
        return bool(self.masks or self.old_masks) and any(
            (line[0] == "+" and new in self.masks) or (line[0] == "-" and old in self.old_masks)
            for hunk in self.hunks
            for old, new, line in hunk.iter_numbered_lines()
        )

    def _iter_masked_hunks(self) -> Iterator[tuple[str, list[tuple[int | None, str]]]]:
        """Yield the header and the numbered lines of each hunk that has a visible change."""
        for hunk in self.hunks:
            lines = []
            for old, new, line in hunk.iter_numbered_lines():
                mask = self.masks.get(new) if new else self.old_masks.get(old or 0)
                if mask is None:
                    lines.append((new, line))
                elif mask:
                    lines.append((new, line[0] + mask))
            if any(line[0] in "+-" for _, line in lines):
                yield hunk.header, lines

    @cached_property
    def fingerprint(self) -> str:
        """A hash that ignores line numbers but not whitespace. A binary file uses its blob id."""
        identity = (
            self.old_path,
            self.path,
            self.old_mode,
            self.mode,
            self.blob if self.binary else "",
        )
        return _hash_parts([*identity, *("\n".join(hunk.lines) for hunk in self.hunks)])

    @property
    def is_commentable(self) -> bool:
        """Whether GitHub reliably accepts comments on it. One invalid anchor fails a review."""
        has_utf8_path = encode_path(self.path) == self.path.encode()
        return (
            has_utf8_path and self.status not in ("deleted", "retyped") and self.mode != _SUBMODULE
        )


@dataclass(frozen=True)
class Diff:
    files: tuple[FileDiff, ...] = ()

    @classmethod
    def parse(cls, output: bytes) -> Diff:
        """Parse `git diff-tree -r -z --raw --patch`. Paths come only from the raw section."""
        raw, _, patch = output.partition(b"\0\0")
        fields = iter(raw.split(b"\0") if raw else ())
        sections = iter(_FILE_START.split(patch))
        return cls(tuple(_parse_file(record, fields, sections) for record in fields))

    def __bool__(self) -> bool:
        return bool(self.files)

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(file.path for file in self.files)

    @property
    def added_line_count(self) -> int:
        return sum(file.added_line_count for file in self.files)

    @property
    def removed_line_count(self) -> int:
        return sum(file.removed_line_count for file in self.files)

    @property
    def text(self) -> str:
        return "".join(file.text for file in self.files)

    @cached_property
    def masked_text(self) -> str:
        return "".join(file.masked_text for file in self.files)

    @property
    def fingerprint(self) -> str:
        return _hash_parts(file.fingerprint for file in self.files)

    @cached_property
    def by_path(self) -> dict[str, FileDiff]:
        return {file.path: file for file in self.files}

    @cached_property
    def by_old_path(self) -> dict[str, FileDiff]:
        return {file.old_path: file for file in self.files if file.status != "added"}

    def filter_paths(self, paths: Iterable[str]) -> Diff:
        """Return the diff of the files in `paths`. A renamed file matches by either name."""
        path_set = set(paths)
        return Diff(
            tuple(file for file in self.files if file.path in path_set or file.old_path in path_set)
        )

    def find_anchor(
        self, path: str, line: int, end_line: int | None = None
    ) -> CommentAnchor | None:
        """Return the longest part of the head's `line` to `end_line` that one hunk shows."""
        file = self.by_path.get(path)
        if file is None or not file.is_commentable:
            return None
        first, last = sorted((line, end_line or line))
        start = bisect_right(file.hunks, first, key=lambda hunk: hunk.new.stop)
        stop = bisect_left(file.hunks, last + 1, key=lambda hunk: hunk.new.start)
        overlaps = (
            range(max(first, hunk.new.start), min(last + 1, hunk.new.stop))
            for hunk in file.hunks[start:stop]
        )
        longest_overlap = max(overlaps, key=len, default=None)
        if not longest_overlap:
            return None
        exact = (longest_overlap[0], longest_overlap[-1]) == (first, last)
        return CommentAnchor(
            path=path,
            line=longest_overlap[-1],
            start_line=longest_overlap[0] if len(longest_overlap) > 1 else None,
            exact=exact,
        )


def map_old_line(diff: Diff, path: str, line: int) -> tuple[str, int] | None:
    """Return the new path and number of old `line`, or None if it was changed or removed."""
    file = diff.by_old_path.get(path)
    if file is None:
        return path, line
    if file.binary or file.status in ("deleted", "retyped"):
        return None
    preceding_hunk_count = bisect_right(file.hunks, line, key=lambda hunk: hunk.old.start)
    if not preceding_hunk_count:
        return file.path, line
    hunk = file.hunks[preceding_hunk_count - 1]
    if line in hunk.old:
        return (
            (file.path, hunk.unchanged_line_map[line]) if line in hunk.unchanged_line_map else None
        )
    return file.path, line + hunk.new.stop - hunk.old.stop


def _parse_file(record: bytes, fields: Iterator[bytes], sections: Iterator[bytes]) -> FileDiff:
    old_mode, mode, old_blob, blob, letter = record.removeprefix(b":").split()
    status = _STATUSES[letter[:1]]
    old_path = decode_path(next(fields))
    path = decode_path(next(fields)) if status == "renamed" else old_path
    # Git prints a change of type as a deletion followed by an addition.
    section_count = 2 if status == "retyped" else 1
    parts = [_parse_section(next(sections)) for _ in range(section_count)]
    header = "".join(header for header, _ in parts)
    hunks = tuple(hunk for _, hunks in parts for hunk in hunks)
    binary = "\nBinary files " in header
    return FileDiff(
        path,
        old_path,
        status,
        old_mode.decode(),
        mode.decode(),
        blob.decode(),
        binary,
        header,
        hunks,
        old_blob.decode(),
    )


def _parse_section(section: bytes) -> tuple[str, list[Hunk]]:
    """Return the header and the hunks of one file's patch."""
    header, *groups = _HUNK_HEADER.split(section)
    hunks = []
    for hunk_header, old_start, old_count, new_start, new_count, body in batched(
        groups, 6, strict=True
    ):
        # Not `splitlines`, because git does not treat CR or form feed as a line ending.
        lines = tuple(_decode_text(body).split("\n")[:-1])
        old_range = _parse_range(old_start, old_count)
        new_range = _parse_range(new_start, new_count)
        hunks.append(Hunk(_decode_text(hunk_header), old_range, new_range, lines))
    return _decode_text(header), hunks


def _parse_range(start: bytes, count: bytes | None) -> range:
    return range(int(start), int(start) + int(count or 1))


def _decode_text(content: bytes) -> str:
    return content.decode(errors="backslashreplace")


def _hash_parts(parts: Iterable[str]) -> str:
    return hashlib.sha256("".join(f"{len(part)}:{part}" for part in parts).encode()).hexdigest()
