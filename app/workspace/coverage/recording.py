"""Collects the line coverage of some files over one or more runs on a commit."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from app.domain.test_results import TestRun
from app.text.markdown import format_code
from app.workspace.coverage.reports import UnreadableCoverageError, parse_coverage_report
from app.workspace.path_patterns import compile_path_matcher
from app.workspace.steps.protocol import COVERAGE_PATHS_FILE, COVERAGE_REPORT_PATH
from app.workspace.test_runner.report_parsers import read_regular_file

REPORT_NAME = posixpath.basename(COVERAGE_REPORT_PATH)
# The reports that tools write when `{coverage}` is given as their output directory.
REPORT_NAMES_IN_DIRECTORY = ("lcov.info", "cobertura-coverage.xml", "cobertura.xml", "coverage.xml")
_MEASURABLE_LANGUAGES = {
    "python": compile_path_matcher("*.py"),
    "node": compile_path_matcher("*.js *.jsx *.[cm]js *.ts *.tsx *.[cm]ts"),
    "go": compile_path_matcher("*.go"),
}


def get_language(path: str) -> str:
    """Return the name of a language with built-in measurement, or else the file's extension."""
    languages = (name for name, matches in _MEASURABLE_LANGUAGES.items() if matches(path))
    return next(languages, posixpath.splitext(path)[1])


class CoverageRecording:
    """The accumulated coverage of `paths`. `tracked_paths` are all files of the commit."""

    def __init__(self, paths: Iterable[str], tracked_paths: Collection[str]) -> None:
        self.paths = frozenset(paths)
        self.runs: dict[str, TestRun] = {}  # By command.
        self.executed: dict[str, set[int]] = defaultdict(set)
        self.executable: dict[str, set[int]] = {}  # Only for the files whose tool lists them.
        self._tracked_paths = tracked_paths
        self._measured_languages: set[str] = set()
        self._gaps: dict[str, str] = {}  # By path or language: why lines may be missing.
        self._unmapped_script = ""
        self._report_error = ""

    @property
    def has_hooks(self) -> bool:
        """Whether measuring alters the processes of a run."""
        return any(get_language(path) in _MEASURABLE_LANGUAGES for path in self.paths)

    def is_measurable(self, path: str) -> bool:
        return get_language(path) in _MEASURABLE_LANGUAGES or bool(self._report_error)

    def find_unmeasured_reason(self, path: str) -> str | None:
        """Return why a line of `path` may have run although `executed` lacks it, if it may."""
        language = get_language(path)
        if cause := self._gaps.get(path) or self._gaps.get(language) or self._gaps.get(""):
            return cause
        if language == "node" and self._unmapped_script and path not in self.executable:
            return f"the tests run {format_code(self._unmapped_script)}, which has no source map"
        if language in self._measured_languages:
            return None
        if self._report_error:
            return self._report_error
        if language in _MEASURABLE_LANGUAGES:
            return f"no {language.title()} process that ran the repository's code was measured"
        return f"{language} files are measured only through `{{coverage}}` in `test`"

    def prepare_directory(self, directory: Path) -> None:
        """Write the paths to measure to the sandbox's coverage `directory`, for the hooks."""
        content = "\n".join(sorted(self.paths)).encode(errors="replace")
        (directory / posixpath.basename(COVERAGE_PATHS_FILE)).write_bytes(content)

    def add_run(self, run: TestRun, directory: Path) -> None:
        """Add the events and reports of `run` in `directory`, which is untrusted."""
        self.runs[run.command] = run
        if run.limit:
            self._gaps[""] = f"the run was stopped at the {run.limit} limit"
        if directory.is_symlink():
            return
        for language in ("python", "node"):
            events = read_regular_file(directory / f"{language}.events")
            self._add_events(language, events.decode(errors="replace"))
        for path in directory.glob("*.report"):
            self._add_report(read_regular_file(path))
        if "{coverage}" in run.command:
            self._add_report(_read_requested_report(directory / REPORT_NAME))

    def _add_events(self, language: str, text: str) -> None:
        values_by_kind = defaultdict(set)
        for event in text.split("\n"):
            kind, _, rest = event.partition("\t")
            value, _, path = rest.partition("\t")
            values_by_kind[kind].add(value)
            if kind == "line" and path in self.paths:
                self.executed[path].update(_parse_line_numbers(value))
            elif kind == "executable" and path in self.paths:
                self.executable.setdefault(path, set()).update(_parse_line_numbers(value))
            elif kind == "gap":
                # The cause is posted, and the code under test could have written it.
                self._gaps[path or language] = re.sub(r"[^\w '()]", " ", value[:200])
            elif kind == "script" and path not in self._tracked_paths:
                self._unmapped_script = path[:200]
        if values_by_kind["measured"] or values_by_kind["script"]:
            self._measured_languages.add(language)
        if values_by_kind["started"] - values_by_kind["saved"]:
            self._gaps[language] = "a process was killed before it wrote its coverage"

    def _add_report(self, content: bytes) -> None:
        try:
            hits_by_path = parse_coverage_report(content, self._tracked_paths)
        except UnreadableCoverageError as error:
            self._report_error = f"the coverage report {error}"
            return
        self._measured_languages.update(map(get_language, hits_by_path))
        for path in self.paths.intersection(hits_by_path):
            hits = hits_by_path[path]
            self.executable.setdefault(path, set()).update(hits)
            self.executed[path].update(line for line, has_run in hits.items() if has_run)


def _read_requested_report(path: Path) -> bytes:
    if path.is_symlink() or not path.is_dir():
        return read_regular_file(path)
    contents = (read_regular_file(path / name) for name in REPORT_NAMES_IN_DIRECTORY)
    return next(filter(None, contents), b"")


def _parse_line_numbers(text: str) -> list[int]:
    return [int(word) for word in text.split() if word.isdecimal() and len(word) < 10]
