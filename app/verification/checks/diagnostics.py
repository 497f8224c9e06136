"""Finds the diagnostics in the output of any linter or type checker, and compares two sets."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from app.sandbox.mounts import TREE_MOUNT

MAX_LINE_CHARACTERS = 1000
PATH_CANDIDATE = re.compile(r"""[^\s:()"'`,;│╭]+""")
# Ruff and rustc print the location below the message.
LOCATION_LINE = re.compile(r"\s*(-->|[╭,][─-]\[)")
# ESLint and stylelint print a file's path, and then one such line for each diagnostic.
POSITION_LINE = re.compile(r"\s*\d+:\d+\s")
# Quoted source code, a package manager's echo of the script, and totals.
IGNORED_LINE = re.compile(r"\s*(\d+\s*)?([-+>]\s*)?(\d+\s*)?[|│]|\s*[>$] |Found \d+ |\s+\d+  \S+$")
NUMBER = re.compile(r"\b\d+(\.\d+)?(m?s)?\b")


class Diagnostic(NamedTuple):
    path: str
    message: str  # Without the path and without numbers, so it is the same if the code moves.
    text: str  # As printed.


def parse_diagnostics(output: str, paths: Collection[str], directory: str) -> list[Diagnostic]:
    """Return the lines of `output` that name one of `paths`. The program ran in `directory`."""
    diagnostics = []
    heading_path = ""
    previous_line = ""
    for full_line in output.splitlines():
        line = full_line[:MAX_LINE_CHARACTERS].rstrip()
        if not line or IGNORED_LINE.match(line):
            continue
        if heading_path and POSITION_LINE.match(line):
            text = f"{heading_path}:{line.strip()}"
            diagnostics.append(Diagnostic(heading_path, _normalize_message(line), text))
        elif match := _find_path(line, paths, directory):
            word, path = match
            text = f"{previous_line}\n{line}" if LOCATION_LINE.match(line) else line
            diagnostics.append(Diagnostic(path, _normalize_message(text.replace(word, "")), text))
            heading_path = path
        previous_line = line
    return _remove_headings(diagnostics)


def find_new_diagnostics(old: Sequence[Diagnostic], new: Sequence[Diagnostic]) -> list[Diagnostic]:
    """Return those of `new` whose message is more frequent than before, in files with an increase.

    A diagnostic that moved to another line or file is not new.
    """
    gained_messages = Counter(item.message for item in new) - Counter(item.message for item in old)
    gained_in_file = Counter(item[:2] for item in new) - Counter(item[:2] for item in old)
    return [item for item in new if item.message in gained_messages and item[:2] in gained_in_file]


def _find_path(line: str, paths: Collection[str], directory: str) -> tuple[str, str] | None:
    """Return the first word of `line` that is a path, and that path from the repository's root."""
    for candidate in PATH_CANDIDATE.findall(line):
        word = candidate.removeprefix("─").removeprefix("-").removeprefix("[")
        absolute_path = posixpath.normpath(posixpath.join(TREE_MOUNT, directory, word))
        path = absolute_path.removeprefix(f"{TREE_MOUNT}/")
        if path in paths and ("." in word or "/" in word):
            return word, path
    return None


def _normalize_message(text: str) -> str:
    return " ".join(NUMBER.sub("#", text).split())


def _remove_headings(diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
    """A bare path is a diagnostic only if no other names that file, as in `gofmt -l`."""
    described_paths = {item.path for item in diagnostics if item.message}
    return [item for item in diagnostics if item.message or item.path not in described_paths]
