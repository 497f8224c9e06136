"""Finds the executable lines that a change touches, and which of them ran."""

import asyncio
import re
import tokenize
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

lazy from coverage.exceptions import CoverageException
lazy from coverage.parser import PythonParser

from app.domain.changes.diff import Diff, FileDiff
from app.domain.coverage import ChangeCoverage, SourceLine, UnmeasuredFile
from app.git.objects import EXECUTABLE_MODE, FILE_MODE
from app.verification.comments import is_same_code, list_code_lines
from app.workspace.commit_index import CommitIndex
from app.workspace.coverage.recording import CoverageRecording, get_language
from app.workspace.path_patterns import (
    compile_path_matcher,
    is_code,
    is_test_configuration,
    is_test_side,
)

# Lines that only open or close a block.
STRUCTURAL_LINE = re.compile(r"[\s()\[\]{};,]*(?:(?:else|try|finally|end|fi|done):?)?[\s{]*")
DEFINITION = re.compile(
    r"\s*(?:@|(?:async )?(?:def|class|function|func|fn)\b"
    r"|(?!(?:if|for|while|switch|catch)\b)[\w #*]+\(.*\).*\{\s*$)"
)
BRANCH = re.compile(r"[\s}]*(?:if|elif|else|except|catch|case|default)\b")
CONTINUED_LINE = re.compile(r"[-+*/%&|,=?(\[\\]\s*$")
CONTINUATION = re.compile(r"\s*[-+.?:&|]")
TYPE_DECLARATION = re.compile(
    r"(?:export )?(?:default )?(?:interface \w|declare |type [\w{]|import type )"
)
# Code that exists only for a type checker.
PYTHON_TYPING_ONLY = r"if (?:\w+\.)?TYPE_CHECKING:|^\s*\.\.\.\s*$|@(?:\w+\.)?overload\b"
_is_type_stub = compile_path_matcher("*.pyi *.d.ts *.d.[cm]ts")


@dataclass(frozen=True)
class ChangedSource:
    path: str
    lines: Collection[int] = ()  # The added lines that contain code.
    # For each run of statements that was removed with no replacement, a line of the same block.
    removal_lines: Collection[int] = ()
    # Those that replace a branch. A test that runs such a line may never have taken the branch.
    branch_removal_lines: Collection[int] = ()
    # The first line of the statement that each line of a multi-line statement belongs to.
    statement_starts: Mapping[int, int] = field(default_factory=dict)
    error: str = ""  # Why its lines are unknown.


def list_source_files(diff: Diff) -> list[FileDiff]:
    """Return the files of `diff` that contain changed production code."""
    return [
        file
        for file in diff.files
        if is_code(file.path)
        and file.mode in (FILE_MODE, EXECUTABLE_MODE)
        and (file.hunks or file.binary)
        and not is_test_side(file.path)
        and not is_test_configuration(file.path)
        and not _is_type_stub(file.path)
    ]


async def load_changed_sources(
    index: CommitIndex, base: str, head: str, files: Sequence[FileDiff]
) -> list[ChangedSource]:
    sources = []
    for file in files:
        old_text = await index.read_text(base, file.old_path)
        text = await index.read_text(head, file.path)
        sources.append(await asyncio.to_thread(analyze_source, file, old_text, text))
    return sources


def analyze_source(file: FileDiff, old_text: str, text: str) -> ChangedSource:
    """Return the executable lines that `file` changes from `old_text` to `text`."""
    if file.binary or (file.added_line_count and not text):
        return ChangedSource(file.path, error="it is too large, or is not UTF-8 text")
    if is_same_code(file.path, old_text, text):
        return ChangedSource(file.path)
    try:
        code_lines, statement_starts = _find_executable_lines(file.path, text)
    except CoverageException, SyntaxError, ValueError, RecursionError, tokenize.TokenError:
        return ChangedSource(file.path, error="it could not be parsed")
    added_lines = {
        number
        for hunk in file.hunks
        for _, number, line in hunk.iter_numbered_lines()
        if line[0] == "+" and number in code_lines
    }
    removals = list(_find_removal_lines(file, old_text, code_lines))
    removal_lines = {number for number, _ in removals} - added_lines
    branch_lines = {number for number, is_branch in removals if is_branch} - added_lines
    return ChangedSource(
        file.path, sorted(added_lines), sorted(removal_lines), branch_lines, statement_starts
    )


def _find_executable_lines(path: str, text: str) -> tuple[dict[int, str], dict[int, int]]:
    """Return the code of each executable line, and `ChangedSource.statement_starts`."""
    if not path.endswith(".py"):
        code_lines = _drop_structural_lines(list_code_lines(path, text))
        if get_language(path) == "node":
            code_lines = _drop_type_declarations(code_lines)
        elif path.endswith(".go") and not re.search(r"\bfunc\b", text):
            code_lines = {}  # Go's reports omit a file that has only declarations.
        return code_lines, _find_continuations(code_lines)
    parser = PythonParser(text=text.replace("\r\n", "\n") or "\n", exclude=PYTHON_TYPING_ONLY)
    with warnings.catch_warnings(action="ignore"):
        parser.parse_source()
    code_lines = {
        number: line
        for number, line in enumerate(text.split("\n"), 1)
        if parser.multiline_map.get(number, number) in parser.statements
        and not line.lstrip().startswith("#")
    }
    return _drop_structural_lines(code_lines), parser.multiline_map


def _drop_structural_lines(code_lines: Mapping[int, str]) -> dict[int, str]:
    return {
        number: line
        for number, line in code_lines.items()
        if not STRUCTURAL_LINE.fullmatch(line.strip()[:200])
    }


def _drop_type_declarations(code_lines: Mapping[int, str]) -> dict[int, str]:
    kept_lines = {}
    is_in_declaration = False
    for number, line in code_lines.items():
        if not line[0].isspace():
            is_in_declaration = bool(TYPE_DECLARATION.match(line))
        if not is_in_declaration:
            kept_lines[number] = line
    return kept_lines


def _find_continuations(code_lines: Mapping[int, str]) -> dict[int, int]:
    starts: dict[int, int] = {}
    for number, line in code_lines.items():
        previous_line = code_lines.get(number - 1)
        if previous_line and (CONTINUED_LINE.search(previous_line) or CONTINUATION.match(line)):
            starts[number] = starts.get(number - 1, number - 1)
    return starts


def _find_removal_lines(
    file: FileDiff, old_text: str, code_lines: Mapping[int, str]
) -> Iterator[tuple[int, bool]]:
    """Yield a line of each block that only loses statements, and whether one is a branch."""
    old_code_lines: Mapping[int, str] | None = None
    for hunk in file.hunks:
        position = hunk.new.start  # The head's line after the current group.
        for is_changed, group in groupby(hunk.iter_numbered_lines(), lambda row: row[2][0] != " "):
            rows = list(group)
            position += sum(1 for _, new_number, _ in rows if new_number)
            if not is_changed or any(new_number in code_lines for _, new_number, _ in rows):
                continue
            if not any(old_number for old_number, _, _ in rows):
                continue
            if old_code_lines is None:
                old_code_lines = _drop_structural_lines(list_code_lines(file.old_path, old_text))
            old_numbers = (number for number, _, _ in rows if number)
            removed = [old_code_lines[number] for number in old_numbers if number in old_code_lines]
            if removed and _get_indent(removed[0]) and not DEFINITION.match(removed[0][:200]):
                is_branch = any(BRANCH.match(text[1:200]) for _, _, text in rows)
                for number in _find_line_in_block(code_lines, position, _get_indent(removed[0])):
                    yield number, is_branch


def _find_line_in_block(code_lines: Mapping[int, str], position: int, indent: int) -> list[int]:
    """Return the next line from `position` if it has `indent`, or else the previous such line."""
    next_number = next((number for number in code_lines if number >= position), None)
    if next_number and _get_indent(code_lines[next_number]) >= indent:
        return [next_number]
    for number in reversed(list(code_lines)):
        if number < position and _get_indent(code_lines[number]) <= indent:
            return [number]
    return []


def _get_indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def compute_change_coverage(
    sources: Sequence[ChangedSource],
    recordings: Sequence[CoverageRecording],
    probe_recordings: Sequence[CoverageRecording] = (),
) -> ChangeCoverage:
    """Return which lines of `sources` ran. The first of `recordings` is that of the tests.

    Only `probe_recordings`, which compare old and new code, count for a removed branch.
    """
    line_count = 0
    covered = {}
    uncovered: list[SourceLine] = []
    uncovered_removals: list[SourceLine] = []
    unknown = []
    for source in sources:
        path = source.path
        lines = _check_lines(source, source.lines, recordings)
        removal_lines = _check_lines(source, source.removal_lines, recordings)
        for number in source.branch_removal_lines:
            if number in removal_lines:
                probed_lines = _check_lines(source, [number], probe_recordings)
                removal_lines[number] = probed_lines.get(number, False)
        has_missed_lines = not all([*lines.values(), *removal_lines.values()])
        cause = source.error or (has_missed_lines and recordings[0].find_unmeasured_reason(path))
        if cause:
            is_measurable = recordings[0].is_measurable(path)
            unknown.append(UnmeasuredFile(path=path, cause=cause, is_measurable=is_measurable))
            continue
        line_count += len(lines)
        covered[path] = tuple(number for number, has_run in lines.items() if has_run)
        uncovered += _list_missed_lines(path, lines)
        uncovered_removals += _list_missed_lines(path, removal_lines)
    return ChangeCoverage(
        line_count=line_count,
        covered=covered,
        uncovered=tuple(uncovered),
        uncovered_removals=tuple(uncovered_removals),
        unknown=tuple(unknown),
    )


def may_cover_changed_lines(sources: Sequence[ChangedSource], recording: CoverageRecording) -> bool:
    """Return False only if `recording` shows that no changed line of `sources` ran."""
    coverage = compute_change_coverage(sources, [recording], [recording])
    removal_count = sum(len(source.removal_lines) for source in sources)
    if coverage.covered_count or removal_count > len(coverage.uncovered_removals):
        return True
    if coverage.unknown:
        return not all(file.is_measurable for file in coverage.unknown)
    return not coverage.uncovered and not coverage.uncovered_removals


def _check_lines(
    source: ChangedSource, numbers: Collection[int], recordings: Sequence[CoverageRecording]
) -> dict[int, bool]:
    """Return whether each of the lines `numbers` ran, omitting those that a tool calls inert."""
    starts = source.statement_starts
    executed = {line for recording in recordings for line in recording.executed[source.path]}
    if source.path.endswith(".py"):
        executed_starts = {starts.get(line, line) for line in executed}
        return {number: starts.get(number, number) in executed_starts for number in numbers}
    listings = [
        recording.executable[source.path]
        for recording in recordings
        if source.path in recording.executable
    ]
    if not listings:
        return dict.fromkeys(numbers, False)
    executable = set().union(*listings)
    results = {}
    for number in numbers:
        # Many tools list only the first line of a statement.
        listed_number = number if number in executable else starts.get(number)
        if listed_number in executable:
            results[number] = listed_number in executed
    return results


def _list_missed_lines(path: str, results: Mapping[int, bool]) -> list[SourceLine]:
    return [SourceLine(path=path, line=line) for line, has_run in results.items() if not has_run]
