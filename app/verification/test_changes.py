"""Analyses a diff for its effect on a project's tests and test configuration."""

import configparser
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from app.domain.changes.diff import Diff, FileDiff, Hunk
from app.verification.affected_projects import find_affected_projects
from app.workspace.clean_workspace import CleanWorkspace
from app.workspace.detection.files import ProjectFiles
from app.workspace.detection.model import Project
from app.workspace.path_patterns import (
    find_paths_in_command,
    is_code,
    is_test,
    is_test_configuration,
    is_test_side,
)

ASSERTION = re.compile(
    r"\b(?:assert\w*|expect|should|raises|require\.\w+"
    r"|t\.(?:Error|Fatal|Fail|\w*[eE]qual|ok|notOk|is|same|throws))"
)
COMMENT_OR_IMPORT = re.compile(r"#|//|import |from |use |const ")
DEFINITION = re.compile(
    r"\b(?:def|class|function|func|fn) (\w+)|^\+(?:export )?(?:const |let |var |exports\.)?(\w+) *="
)
# These three match tests that check whether the new code exists, rather than what it does.
NAME_LOOKUP = re.compile(
    r"\b(?:hasattr|getattr|dir|vars|find_spec|typeof|ImportError|AttributeError|__dict__"
    r"|except|catch)\b"
)
READS_SOURCE = re.compile(r"\b(?:getsource\w*|co_code|co_consts|co_names)\b")
READS_FILE = re.compile(
    r"\b(?:open|read_text|read_bytes|readFile\w*|ReadFile|exists\w*|include_str)\b"
)
TEST_HEADING = re.compile(r"\b(?:def test|func Test|fn |(?:it|test)\()")
TEST_SCRIPT = re.compile(r"(?:test|check|ci)[^/]*\.(?:sh|mk)$")
RUST_TESTS = re.compile(r"(?m)^#\[cfg\(test\)\]\s*\n(?:pub )?mod \w+ \{")

# The key paths of the tables that configure tests, in manifests that have other settings too.
TEST_CONFIGURATION_TABLES = {
    "pyproject.toml": (("tool", "pytest"), ("project", "entry-points", "pytest11")),
    "package.json": (("jest",), ("mocha",), ("ava",), ("tap",)),
}


@dataclass(frozen=True)
class ChangedAssertion:
    path: str
    line: str
    is_removed: bool  # False if another assertion replaced it.

    def __str__(self) -> str:
        action = "removed" if self.is_removed else "changed"
        return f"An assertion in {self.path} was {action}: {self.line[:200]}"


@dataclass(frozen=True)
class ChangeAnalysis:
    base: str
    head: str
    diff: Diff
    configuration_paths: tuple[str, ...]  # The files in which the test configuration changed.
    inline_tests: tuple[str, ...]  # The Rust sources whose own test module changed.
    projects: tuple[Project, ...] = ()  # The projects that the change may affect.
    omitted_suites: tuple[Project, ...] = ()  # Affected too, but `test` may not run them.
    test_data: tuple[FileDiff, ...] = ()  # Inputs of the tests outside the test directories.
    product_in_test_directories: tuple[str, ...] = ()

    @classmethod
    async def from_commits(cls, workspace: CleanWorkspace, base: str, head: str) -> ChangeAnalysis:
        diff = await workspace.git.diff(base, head)
        paths = {path for file in diff.files for path in (file.old_path, file.path)}
        configuration_paths = await _find_configuration_changes(workspace, base, head, paths)
        inline_tests = await _find_inline_test_changes(workspace, base, head, diff)
        affected = await find_affected_projects(workspace, base, head, paths)
        return cls(
            base=base,
            head=head,
            diff=diff,
            configuration_paths=tuple(sorted(configuration_paths)),
            inline_tests=tuple(inline_tests),
            projects=affected.selected,
            omitted_suites=affected.omitted,
        )

    @cached_property
    def changed_test_and_support_files(self) -> tuple[FileDiff, ...]:
        """The changed tests, with their helpers and data."""
        files = (
            file
            for file in self.diff.files
            if is_test_side(file.path) or is_test_side(file.old_path)
        )
        return tuple(file for file in files if file.path not in self.product_in_test_directories)

    @cached_property
    def tests(self) -> tuple[str, ...]:
        """The new and changed files that can be passed to a test runner."""
        paths = (
            file.path
            for file in self.changed_test_and_support_files
            if file.status != "deleted" and is_test(file.path)
        )
        return tuple(path for path in paths if path not in self.configuration_paths)

    @cached_property
    def paths(self) -> frozenset[str]:
        return frozenset(path for file in self.diff.files for path in (file.old_path, file.path))

    @cached_property
    def diff_words(self) -> frozenset[str]:
        return frozenset(_find_words(self.diff.text))

    @cached_property
    def removed_tests(self) -> tuple[str, ...]:
        """The deleted test files, and the renamed ones that do not keep their assertions.

        Test files are similar enough that git can report a deletion and an addition as a rename.
        """
        rewritten_paths = {assertion.path for assertion in self.changed_assertions}
        removed_paths = []
        for file in self.changed_test_and_support_files:
            is_replaced = file.status == "renamed" and file.path in rewritten_paths
            if is_test(file.old_path) and (file.status == "deleted" or is_replaced):
                removed_paths.append(file.old_path)
        return tuple(removed_paths)

    @cached_property
    def changed_assertions(self) -> tuple[ChangedAssertion, ...]:
        """The assertions that the change removes and does not add again anywhere."""
        added_lines = {line for _, hunk in self._test_hunks for line in _list_assertions(hunk, "+")}
        assertions = []
        for file, hunk in self._test_hunks:
            if file.status == "deleted":
                continue
            old_lines = _list_assertions(hunk, "-")
            is_removed = len(old_lines) > len(_list_assertions(hunk, "+"))
            lost_lines = [line for line in old_lines if line not in added_lines]
            assertions += [ChangedAssertion(file.path, line, is_removed) for line in lost_lines]
        return tuple(assertions)

    def edits_test(self, path: str, title: str) -> bool:
        """Return whether a hunk in the test file `path` shows the test `title`, or is inside it."""
        hunks = (hunk for file, hunk in self._test_hunks if file.path == path)
        title_words = _find_words(title)
        return any(
            title_words <= _find_words("\n".join([hunk.header, *hunk.lines])) for hunk in hunks
        )

    def renames_test(self, title: str) -> bool:
        """Return whether a line with `title` was replaced by the first line of a test."""
        return any(
            title in old_line and TEST_HEADING.search(new_line)
            for old_line, new_line in self._replaced_lines
        )

    @cached_property
    def _replaced_lines(self) -> list[tuple[str, str]]:
        pairs = (pair for _, hunk in self._test_hunks for pair in pairwise(hunk.lines))
        return [
            (line, next_line) for line, next_line in pairs if line[0] == "-" and next_line[0] == "+"
        ]

    @cached_property
    def _test_hunks(self) -> list[tuple[FileDiff, Hunk]]:
        files = [
            *self.changed_test_and_support_files,
            *(self.diff.by_path[path] for path in self.inline_tests),
        ]
        return [(file, hunk) for file in files for hunk in file.hunks]

    def find_introspecting_tests(self) -> Iterator[str]:
        """Yield the test files that may check that the new code exists, rather than its effect."""
        sources = [
            file
            for file in self.diff.files
            if is_code(file.path)
            and file not in self.changed_test_and_support_files
            and file not in self.test_data
        ]
        new_names = _find_new_names(sources)
        file_names = {file.path.rpartition("/")[2] for file in sources}
        for file in self.changed_test_and_support_files:
            for hunk in file.hunks:
                added_text = "\n".join(line for line in hunk.lines if line[0] == "+")
                looks_up_new_name = NAME_LOOKUP.search(added_text) and not new_names.isdisjoint(
                    _find_words(added_text)
                )
                reads_source_file = any(
                    _reads_source_file(line, file_names) for line in added_text.splitlines()
                )
                if looks_up_new_name or reads_source_file or READS_SOURCE.search(added_text):
                    yield file.path


async def _find_configuration_changes(
    workspace: CleanWorkspace, base: str, head: str, paths: Collection[str]
) -> set[str]:
    """Return the changed `paths` that configure tests, including scripts of the test command."""
    old_project = await workspace.commit_index.load_project(base)
    new_project = await workspace.commit_index.load_project(head)
    command = old_project.expand_scripts(workspace.commands.test or "")
    scripts = {path for path in find_paths_in_command(command, paths) if not is_test(path)}
    for script in find_paths_in_command(command, old_project.paths):
        called_paths = find_paths_in_command(
            await workspace.commit_index.read_text(base, script), paths
        )
        scripts.update(
            path for path in called_paths if TEST_SCRIPT.search(path) and not is_test(path)
        )
    manifests = {
        path
        for path in paths
        if _get_test_settings(old_project, path) != _get_test_settings(new_project, path)
    }
    return {*filter(is_test_configuration, paths), *scripts, *manifests}


async def _find_inline_test_changes(
    workspace: CleanWorkspace, base: str, head: str, diff: Diff
) -> list[str]:
    paths = []
    for file in diff.files:
        if file.path.endswith(".rs") and file.status == "modified" and not is_test_side(file.path):
            _, old_tests = split_rust_tests(await workspace.commit_index.read_text(base, file.path))
            _, new_tests = split_rust_tests(await workspace.commit_index.read_text(head, file.path))
            if old_tests != new_tests:
                paths.append(file.path)
    return paths


def split_rust_tests(text: str) -> tuple[str, str]:
    """Split the Rust source `text` into its code and its trailing test module."""
    match = RUST_TESTS.search(text)
    start = match.start() if match else len(text)
    return text[:start], text[start:]


def _find_words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


def _find_new_names(sources: list[FileDiff]) -> set[str]:
    """Return the names that added lines of `sources` define, and that no other diff line has."""
    lines = [line for file in sources for hunk in file.hunks for line in hunk.lines]
    defined_names = set()
    old_words = set()
    for line in lines:
        if line[0] == "+":
            defined_names |= {"".join(groups) for groups in DEFINITION.findall(line)}
        else:
            old_words |= _find_words(line)
    return defined_names - old_words


def _reads_source_file(line: str, file_names: set[str]) -> bool:
    if not READS_FILE.search(line):
        return False
    return ".__file__" in line or not file_names.isdisjoint(re.findall(r"[\w.-]+", line))


def _list_assertions(hunk: Hunk, sign: str) -> list[str]:
    """Return the assertions that `hunk` adds or removes, as `sign` is "+" or "-"."""
    lines = (" ".join(line[1:].split()) for line in hunk.lines if line[0] == sign)
    return [line for line in lines if ASSERTION.search(line) and not COMMENT_OR_IMPORT.match(line)]


def _get_test_settings(project: ProjectFiles, path: str) -> object:
    """Return the parts of the manifest `path` that configure tests, for comparison."""
    file_name = path.rpartition("/")[2]
    if file_name == "setup.cfg":
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        try:
            parser.read_string(project.texts.get(path, ""))
        except configparser.Error:
            return None
        return dict(parser["tool:pytest"]) if "tool:pytest" in parser else {}
    scripts = project.get_table(path, "scripts") if file_name == "package.json" else {}
    test_scripts = {name: script for name, script in scripts.items() if "test" in name}
    table_keys = TEST_CONFIGURATION_TABLES.get(file_name, ())
    tables = [project.get_table(path, *keys) for keys in table_keys]
    return tables, test_scripts
