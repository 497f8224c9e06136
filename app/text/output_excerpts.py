"""Selects the lines of a program's output that explain a failure."""

import re
from collections.abc import Sequence
from itertools import takewhile

from app.text.terminal import strip_control_characters

MAX_UNFILTERED_LINES = 20
MAX_FAILURE_LINES = 80
MAX_LINE_CHARACTERS = 500
SUMMARY_LINE_COUNT = 8
MAX_ERROR_LINES = 6
MAX_SOURCE_LINES = 8
FAILURE_CONTEXT_OFFSETS = range(-1, 4)  # The lines kept around a failure in an unknown format.
OMISSION = "…"

# The first line of a failure, as test runners print it.
FAILURE_START = re.compile(
    r"_+ \S.* _+$|(FAIL|ERROR)(ED)?\b|E {3}|Traceback \(most|panic: |---- .* stdout ----"
    r"|thread '.* panicked|error(\[\w+\])?: |\[ERROR\]|\s*--- FAIL|\s*FAIL\s|\s*not ok\b"
    r"|\s*[✖✘✗✕×●] |\s+\d+\) \S|\s*[\w.]*(Error|Exception)\b[^ ]*( \[\w+\])?: |.* FAILED$"
    r"|\S+ FAILED\b|.* \.\.\. (FAIL|ERROR)$|\s+\S+_test\.go:\d+: "
)
# A passing test, or the heading of a section such as a benchmark or coverage table.
FAILURE_END = re.compile(
    r"\s*([✔✓√] |ok\b|PASS\b|--- PASS|=== RUN|# Subtest)|.* (PASSED|\.\.\. ok)\b|-+\|-+"
    r"|[-=_]{3,} (benchmark|coverage|tests coverage|warnings summary|slowest|PASSES|generated xml)"
    r"|=+ (FAILURES|ERRORS|short test summary)"
)
FAILURE_WORD = re.compile(r"(?i)(?<!\b0 )\b(fail(s|ed|ing|ures?)?|errors?)\b(?!:? 0\b)")
ERROR_LINE = re.compile(r"(?i)\berr(or)?\b|error:|\bERR_|\bfailed\b|\bfatal\b|not found|^\s*[×✖]")
# These accompany the errors of a package manager.
BOILERPLATE_LINE = re.compile(
    r"(?i)^(npm )?(warn|notice)|complete log of this run|^npm (error|ERR!)$|^info Visit"
    r"|error originates from a subprocess"
)
USAGE_START = re.compile(r"Usage:|Clean install a project")
NPM_PREFIX = re.compile(r"^npm (error|ERR!) ")


def extract_failures(output: str, max_characters: int) -> str:
    """Return the failures in a test runner's `output` and its last lines, without escape codes."""
    lines = strip_control_characters(output).strip("\n").splitlines()
    if len(lines) <= MAX_UNFILTERED_LINES and sum(map(len, lines)) + len(lines) <= max_characters:
        return "\n".join(lines)
    lines = _shorten_source_listings([line[:MAX_LINE_CHARACTERS] for line in lines])
    summary_start = max(0, len(lines) - SUMMARY_LINE_COUNT)
    failures = _select_failure_lines(lines[:summary_start])
    if not failures and any(map(FAILURE_WORD.search, lines)):
        return _excerpt_unknown_format(lines, max_characters)
    summary_budget = max_characters // 3 if failures else max_characters
    summary = _keep_last_lines(lines[summary_start:], summary_budget - len(OMISSION) - 1)
    text = truncate_lines("\n".join(failures), max_characters - len(summary) - 1) or OMISSION
    return f"{text}\n{summary}"


def extract_error_lines(output: str) -> list[str]:
    """Return the lines from the first error in `output`, or else its last line."""
    stripped_lines = map(str.strip, strip_control_characters(output).splitlines())
    lines = [
        line[:MAX_LINE_CHARACTERS]
        for line in stripped_lines
        if line and not BOILERPLATE_LINE.search(line[:MAX_LINE_CHARACTERS])
    ]
    start = next((index for index, line in enumerate(lines) if ERROR_LINE.search(line)), None)
    if start is None:
        return lines[-1:]
    following_lines = (
        NPM_PREFIX.sub("", line) for line in lines[start + 1 : start + MAX_ERROR_LINES]
    )
    return [lines[start], *takewhile(lambda line: not USAGE_START.match(line), following_lines)]


def truncate_lines(text: str, max_characters: int) -> str:
    """Return the first whole lines of `text` within `max_characters`, and mark an omission."""
    if len(text) <= max_characters:
        return text
    head = text[: max(0, max_characters - len(OMISSION) - 1)]
    return f"{head.rpartition('\n')[0] or head}\n{OMISSION}"


def _shorten_source_listings(lines: Sequence[str]) -> list[str]:
    """Pytest prints a test's whole source, decorators included, before the line that failed."""
    shortened: list[str] = []
    indented_count = 0
    for line in lines:
        if line.startswith(">   ") and indented_count > MAX_SOURCE_LINES:
            shortened[-indented_count:-MAX_SOURCE_LINES] = [f"    {OMISSION}"]
        indented_count = indented_count + 1 if line.startswith("    ") else 0
        shortened.append(line)
    return shortened


def _select_failure_lines(lines: Sequence[str]) -> list[str]:
    """Return the lines of each failure, with OMISSION for the lines between and after them."""
    selected: list[str] = []
    remaining_count = 0
    for line in lines:
        if FAILURE_END.match(line):
            remaining_count = 0
        elif FAILURE_START.match(line):
            remaining_count = MAX_FAILURE_LINES
        if remaining_count:
            selected.append(line)
            remaining_count -= 1
        elif selected and selected[-1] != OMISSION:
            selected.append(OMISSION)
    return selected


def _excerpt_unknown_format(lines: Sequence[str], max_characters: int) -> str:
    """Return the last lines, unless they leave out a line that mentions a failure."""
    tail = _keep_last_lines(lines, max_characters)
    failure_indexes = [index for index, line in enumerate(lines) if FAILURE_WORD.search(line)]
    if failure_indexes[0] >= len(lines) - tail.count("\n") - 1:
        return tail
    summary_start = max(0, len(lines) - SUMMARY_LINE_COUNT)
    selected_indexes = {
        index + offset for index in failure_indexes for offset in FAILURE_CONTEXT_OFFSETS
    }
    selected = []
    for index, line in enumerate(lines[:summary_start]):
        if index in selected_indexes:
            selected.append(line)
        elif index - 1 in selected_indexes:
            selected.append(OMISSION)
    summary = _keep_last_lines(lines[summary_start:], max_characters // 3)
    text = truncate_lines("\n".join(selected), max_characters - len(summary) - 1) or OMISSION
    return f"{text}\n{summary}"


def _keep_last_lines(lines: Sequence[str], max_characters: int) -> str:
    text = "\n".join(lines)
    if len(text) <= max_characters:
        return text
    tail = text[len(text) - max_characters :]
    return tail.partition("\n")[2] or tail
