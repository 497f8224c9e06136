"""Renders a stored patch as files of numbered, highlighted lines with coverage marks."""

import codecs
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from html import escape
from itertools import batched
from typing import NamedTuple

from markupsafe import Markup

from app.core.paths import decode_path
from app.domain.coverage import ChangeCoverage
from app.text.untrusted import escape_invisible_characters
from app.web.views.highlighting import highlight_lines

MAX_RENDERED_LINES = 10_000
LINES_PER_BLOCK = 100  # The browser skips the layout of a block that is out of view.

FILE_START = re.compile(r"^(?=diff --git )", re.MULTILINE)
HUNK_HEADER = re.compile(r"^(@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@.*)\n", re.MULTILINE)
# In order of preference. Git appends a tab to a path that contains a space.
PATH_PATTERNS = tuple(
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r'^\+\+\+ ("?)b/(.*?)"?\t?$',
        r'^rename to ("?)(.*?)"?$',
        r'^diff --git "?a/(?:.*) ("?)b/(.*?)"?$',
    )
)
NOTABLE_HEADER = re.compile(r"(?m)^(new file|deleted file|rename from .*|new mode \d+|Binary)")
TAGS_BY_PREFIX = {"+": "ins", "-": "del"}
COVERED_MARK = '<b class="run">run</b>'
UNCOVERED_MARK = '<b class="not-run">not run</b>'


class DiffRow(NamedTuple):
    prefix: str  # "+", "-" or " ". It is empty for a hunk's header and for git's own remarks.
    number: int | None  # In the old file for a removed line, and otherwise in the new one.
    html: str


class ParsedFile(NamedTuple):
    path: str
    notes: list[str]  # Such as "new file".
    rows: list[DiffRow]


@dataclass(frozen=True)
class RenderedFile:
    path: str
    notes: list[str]
    added_count: int
    removed_count: int
    covered_count: int
    uncovered_count: int
    unmeasured_cause: str
    html: Markup


@dataclass(frozen=True)
class RenderedDiff:
    files: list[RenderedFile]
    omitted_line_count: int


def render_diff(patch: str, coverage: ChangeCoverage | None = None) -> RenderedDiff:
    """Render `patch`. An added line has a mark only if `coverage` says whether it ran."""
    return _render_diff(patch, (coverage or ChangeCoverage()).model_dump_json())


@lru_cache(maxsize=8)  # A live page is rendered again after every commit.
def _render_diff(patch: str, coverage_json: str) -> RenderedDiff:
    coverage = ChangeCoverage.model_validate_json(coverage_json)
    lines = escape_invisible_characters(patch).removesuffix("\n").split("\n")
    sections = FILE_START.split("\n".join(lines[:MAX_RENDERED_LINES]) + "\n")
    return RenderedDiff(
        files=[_render_file(_parse_file(section), coverage) for section in sections if section],
        omitted_line_count=max(0, len(lines) - MAX_RENDERED_LINES),
    )


def _render_file(file: ParsedFile, coverage: ChangeCoverage) -> RenderedFile:
    marks = dict.fromkeys(coverage.covered.get(file.path, ()), COVERED_MARK)
    for source_line in coverage.uncovered:
        if source_line.path == file.path:
            marks[source_line.line] = UNCOVERED_MARK
    html_rows = []
    used_marks = []
    for prefix, number, html in file.rows:
        if number is None:
            html_rows.append(f'<span class="hunk">{html}</span>')
            continue
        mark = marks.get(number, "") if prefix == "+" else ""
        used_marks.append(mark)
        tag = TAGS_BY_PREFIX.get(prefix, "span")
        html_rows.append(f'<{tag} data-line="{number}">{mark}{html}</{tag}>')
    blocks = batched(html_rows, LINES_PER_BLOCK, strict=False)
    prefixes = [row.prefix for row in file.rows]
    causes = (unknown.cause for unknown in coverage.unknown if unknown.path == file.path)
    return RenderedFile(
        path=escape_invisible_characters(file.path),  # Git's quoting may have encoded them.
        notes=file.notes,
        added_count=prefixes.count("+"),
        removed_count=prefixes.count("-"),
        covered_count=used_marks.count(COVERED_MARK),
        uncovered_count=used_marks.count(UNCOVERED_MARK),
        unmeasured_cause=next(causes, ""),
        html=Markup("".join(f"<div>{''.join(block)}</div>" for block in blocks)),
    )


def _parse_file(section: str) -> ParsedFile:
    header, *hunks = HUNK_HEADER.split(section)
    path = _parse_path(header)
    rows = []
    for hunk_header, old_start, new_start, body in batched(hunks, 4, strict=True):
        rows.append(DiffRow("", None, escape(hunk_header)))
        rows += _parse_hunk(path, int(old_start), int(new_start), body.split("\n")[:-1])
    return ParsedFile(
        path, [note.removesuffix(" file") for note in NOTABLE_HEADER.findall(header)], rows
    )


def _parse_path(header: str) -> str:
    match = next(filter(None, (pattern.search(header) for pattern in PATH_PATTERNS)), None)
    if match is None:
        return ""
    is_quoted, path = match.groups()
    return decode_path(codecs.escape_decode(path.encode())[0]) if is_quoted else path


def _parse_hunk(
    path: str, old_start: int, new_start: int, lines: Sequence[str]
) -> Iterator[DiffRow]:
    """Highlight the two sides separately, since only each by itself is valid code."""
    new_lines = [line[1:] for line in lines if line.startswith((" ", "+"))]
    old_lines = [line[1:] for line in lines if line.startswith((" ", "-"))]
    has_removals = any(line.startswith("-") for line in lines)
    new_side = enumerate(highlight_lines(path, new_lines), new_start)
    old_side = enumerate(highlight_lines(path if has_removals else "", old_lines), old_start)
    for line in lines:
        match line[:1]:
            case "+":
                yield DiffRow("+", *next(new_side))
            case "-":
                yield DiffRow("-", *next(old_side))
            case " ":
                next(old_side)
                yield DiffRow(" ", *next(new_side))
            case _:
                yield DiffRow("", None, escape(line))
