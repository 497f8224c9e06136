"""Parses LCOV, Cobertura and Go coverage reports."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from app.sandbox.mounts import TREE_MOUNT

MAX_BLOCK_LINES = 10_000
GO_BLOCK = re.compile(r"(?m)^(.+):(\d+)\.\d+,(\d+)\.\d+ (\d+) (\d+)\r?$")


class UnreadableCoverageError(Exception):
    """The message continues the phrase "the coverage report"."""


class _ReportedLine(NamedTuple):
    names: Sequence[str]  # The possible paths of its file, best first.
    number: int
    has_run: bool


def parse_coverage_report(content: bytes, paths: Collection[str]) -> dict[str, dict[int, bool]]:
    """Return whether each executable line ran, for each of `paths` that the report lists."""
    text = content.decode("utf-8-sig", errors="replace").lstrip()
    if not text:
        raise UnreadableCoverageError("is missing, empty or too large")
    if text.startswith("<"):
        lines = _parse_cobertura(text)
    elif text.startswith("mode:"):
        lines = _parse_go_profile(text)
    else:
        lines = _parse_lcov(text)
    hits_by_names: dict[Sequence[str], dict[int, bool]] = defaultdict(dict)
    try:
        for names, number, has_run in lines:
            hits_by_names[names][number] = has_run or hits_by_names[names].get(number, False)
    except ValueError, LookupError, ElementTree.ParseError:
        raise UnreadableCoverageError("is not valid LCOV or Cobertura") from None

    paths_by_file_name = defaultdict(list)
    for path in paths:
        paths_by_file_name[posixpath.basename(path)].append(path)
    hits_by_path: dict[str, dict[int, bool]] = defaultdict(dict)
    for names, hits in hits_by_names.items():
        if found := _resolve_path(names, paths_by_file_name[posixpath.basename(names[0])]):
            for number, has_run in hits.items():
                hits_by_path[found][number] = has_run or hits_by_path[found].get(number, False)
    if not hits_by_path:
        raise UnreadableCoverageError("lists no file of the repository")
    return hits_by_path


def _parse_lcov(text: str) -> Iterator[_ReportedLine]:
    names: tuple[str, ...] = ()
    for line in text.splitlines():
        key, _, value = line.strip().partition(":")
        if key == "SF":
            names = (value,)
        elif key == "DA" and names:
            number, count, *_ = value.split(",")
            yield _ReportedLine(names, int(number), float(count) > 0)


def _parse_cobertura(text: str) -> Iterator[_ReportedLine]:
    root = ElementTree.fromstring(text)
    sources = [(source.text or "").strip() for source in root.iter("source")]
    for element in root.iter("class"):
        name = element.attrib["filename"]
        names = (*(posixpath.join(source, name) for source in sources), name)
        for line in element.iter("line"):
            yield _ReportedLine(names, int(line.attrib["number"]), float(line.attrib["hits"]) > 0)


def _parse_go_profile(text: str) -> Iterator[_ReportedLine]:
    for match in GO_BLOCK.finditer(text):
        first_line, last_line, _, count = map(int, match.groups()[1:])
        if last_line - first_line > MAX_BLOCK_LINES:
            raise ValueError(match[0])
        for number in range(first_line, last_line + 1):
            yield _ReportedLine((match[1],), number, count > 0)


def _resolve_path(names: Sequence[str], candidates: Sequence[str]) -> str | None:
    """Return the one of `candidates` that a report calls by one of `names`, if it is certain."""
    names = [posixpath.normpath(name).removeprefix(f"{TREE_MOUNT}/") for name in names]
    for name in names:
        if name in candidates:
            return name
    name = names[-1]
    # The name may be relative to a subproject, or start with an import path.
    longer_paths = [path for path in candidates if path.endswith(f"/{name}")]
    if longer_paths:
        return longer_paths[0] if len(longer_paths) == 1 else None
    if name.startswith("/") or "node_modules/" in name:  # A dependency's file.
        return None
    return max((path for path in candidates if name.endswith(f"/{path}")), key=len, default=None)
