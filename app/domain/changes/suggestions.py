"""Converts a change into review suggestions, for a branch that Janitor must not push to."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from app.core.model import Model
from app.domain.changes.diff import CommentAnchor, Diff, FileDiff, Hunk


class CodeSuggestion(Model):
    anchor: CommentAnchor
    replacement: str


def convert_to_suggestions(change: Diff, pull: Diff) -> tuple[list[CodeSuggestion], Diff]:
    """Return suggestions for `change` on the diff `pull`, and the files that have none.

    A file is converted completely or not at all, because a partial edit would break it.
    """
    suggestions: list[CodeSuggestion] = []
    remaining_files = []
    for file in change.files:
        if file_suggestions := _convert_file(file, pull):
            suggestions += file_suggestions
        else:
            remaining_files.append(file)
    return suggestions, Diff(tuple(remaining_files))


def _convert_file(file: FileDiff, pull: Diff) -> list[CodeSuggestion] | None:
    if file.status != "modified" or file.mode != file.old_mode:
        return None
    suggestions = []
    for first, last, lines in (edit for hunk in file.hunks for edit in _iter_edits(hunk)):
        anchor = pull.find_anchor(file.path, first, last) if first else None
        if anchor is None or not anchor.exact:
            return None
        suggestions.append(
            CodeSuggestion(anchor=anchor, replacement="".join(f"{line}\n" for line in lines))
        )
    return suggestions


class _DiffLine(NamedTuple):
    old_number: int | None
    new_number: int | None
    text: str

    @property
    def is_context(self) -> bool:
        return self.text.startswith(" ")


def _iter_edits(hunk: Hunk) -> Iterator[tuple[int, int, list[str]]]:
    """Yield the first and last replaced line, and the new lines, for each run of changes."""
    lines = [_DiffLine(*line) for line in hunk.iter_numbered_lines()]
    lines = [line for line in lines if not line.text.startswith("\\")]
    runs = [list(run) for _, run in groupby(lines, key=lambda line: line.is_context)]
    for index, run in enumerate(runs):
        if run[0].is_context:
            continue
        if not any(line.old_number for line in run):
            # A suggestion must replace a line, so an insertion includes an adjacent one.
            if index > 0:
                run = [runs[index - 1][-1], *run]
            elif len(runs) > 1:
                run = [*run, runs[1][0]]
        replaced_numbers = [line.old_number for line in run if line.old_number] or [0]
        new_lines = [line.text[1:] for line in run if line.new_number]
        yield replaced_numbers[0], replaced_numbers[-1], new_lines
