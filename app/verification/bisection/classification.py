"""Decides whether a test run shows the failure that is being bisected."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import accumulate

from app.domain.bisection import CommitState
from app.domain.test_results import TestRun
from app.text.markdown import format_code
from app.workspace.setup_failures import explain_setup_failure
from app.workspace.test_runner.identities import get_file, strip_test_parameters

# 125 is `git bisect run`'s "cannot test". A shell gives 126 and 127 if a program cannot start.
UNTESTABLE_EXIT_CODES = (125, 126, 127)
MAX_CAUSE_CHARACTERS = 200
EXCEPTION_NAME = re.compile(r"(?:\w+\.)*(?!AssertionError)(\w*(?:Error|Exception))\b")
# For a runner that gives only an exit code: its output if the code does not load or compile.
BUILD_ERROR_LINE = re.compile(
    r"(?m)^.{0,300}?(?:\b(?:Import|ModuleNotFound|Syntax|Indentation|Name|Reference|Load)Error\b"
    r"|AttributeError: module |[Ss]yntax error|Cannot find (?:module|package)|: (?:command )?not "
    r"found$|No such file|:\d+: (?:fatal )?error:|\berror(?: TS\d+|\[E\d+\])|undefined reference"
    r"|\[build failed\]).*"
)

type Classification = tuple[CommitState, str]  # The state, and its cause if it is "unknown".


@dataclass(frozen=True)
class ExpectedFailure:
    """How `tests` fail in `run`. Without `tests`, only the exit code is known."""

    run: TestRun
    tests: tuple[str, ...]
    # True if each commit runs its own tests, so that a test which it lacks does not fail there.
    allows_missing_tests: bool = False

    def classify_run(self, run: TestRun) -> Classification:
        if cause := describe_unfinished_run(run):
            return "unknown", cause
        if not self.tests:
            return self._classify_exit_code(run)
        classifications = [self._classify_test(run, name) for name in self.tests]
        order = ("failed", "unknown", "passed")
        return min(classifications, key=lambda classification: order.index(classification[0]))

    def narrow_to_passing(self, run: TestRun) -> ExpectedFailure:
        """Keep only the tests that pass in `run`, if any does. The others have another cause."""
        if describe_unfinished_run(run):
            return self
        passing = [name for name in self.tests if self._classify_test(run, name)[0] == "passed"]
        return replace(self, tests=tuple(passing) or self.tests)

    def _classify_test(self, run: TestRun, name: str) -> Classification:
        cases = run.cases or {}
        status = cases.get(name)
        file = get_file(name)
        if status == "passed":
            return "passed", ""
        if status == "skipped":
            return "unknown", f"{format_code(name)} was skipped"
        if status:
            if _get_signature(run, name) == _get_signature(self.run, name):
                return "failed", ""
            return "unknown", f"the test ends in another error: {quote_message(run, name)}"
        if cases.get(file) in ("failed", "error"):
            return "unknown", f"{format_code(file)} does not load: {quote_message(run, file)}"
        # A file that does not load is reported under its own name, and otherwise by its tests.
        if name == file and any(other.startswith(f"{file}::") for other in cases):
            return "passed", ""
        if self.allows_missing_tests and self._is_complete_without_new_failures(run):
            return "passed", ""
        return "unknown", f"{format_code(name)} did not run ({run.summary})"

    def _is_complete_without_new_failures(self, run: TestRun) -> bool:
        """A failure under another name may be the missing test, before it was renamed."""
        has_finished = all(step.is_conclusive for step in run.steps)
        has_passing_test = bool(run.get_test_names("passed"))
        return has_finished and has_passing_test and set(run.failing) <= set(self.run.failing)

    def _classify_exit_code(self, run: TestRun) -> Classification:
        if run.passed:
            return "passed", ""
        if not run.exit_code:
            return "unknown", f"the tests gave no result ({run.summary})"
        build_error = find_build_error(run)
        if build_error and build_error != find_build_error(self.run):
            return "unknown", f"the code does not load: {format_code(build_error)}"
        if other_steps := _list_failed_steps(run) - _list_failed_steps(self.run):
            return "unknown", f"another step fails: {format_code(min(other_steps))}"
        return "failed", ""


def select_tests(names: Collection[str], selectors: Collection[str]) -> tuple[str, ...]:
    """Return the `names` that a file, a suite, a function or a full name in `selectors` covers."""
    selector_set = set(selectors)
    files = set(map(get_file, selectors))

    def is_selected(name: str) -> bool:
        if name in files:  # The file did not load.
            return True
        parts = strip_test_parameters(name).split("::")
        prefixes = accumulate(parts, lambda prefix, part: f"{prefix}::{part}")
        return not selector_set.isdisjoint((name, get_file(name), *prefixes))

    return tuple(filter(is_selected, names))


def describe_unfinished_run(run: TestRun) -> str:
    """Return a clause on why `run` is inconclusive, or "" if it may be conclusive."""
    if run.limit:
        return run.summary if run.setup_failed else f"the test was {run.summary}"
    if run.setup_failed:
        cause, _ = explain_setup_failure(run)
        return f"{run.summary}. {cause}".strip().removesuffix(".")
    if run.exit_code in UNTESTABLE_EXIT_CODES and not run.cases:
        return f"{format_code(run.command)} could not run ({run.summary})"
    return ""


def find_build_error(run: TestRun) -> str:
    """Return the first line of output that shows an import, name or compile error, if any."""
    match = BUILD_ERROR_LINE.search(run.output)
    return match[0].strip()[:MAX_CAUSE_CHARACTERS] if match else ""


def _get_signature(run: TestRun, name: str) -> str:
    """Return what two runs of the failing test `name` share if they fail for the same reason."""
    message = run.messages.get(name, "")
    if (run.cases or {})[name] == "error":
        return f"error: {message}"
    # An assertion's values may change from one commit to the next, so only the type is compared.
    match = EXCEPTION_NAME.match(message)
    return match[1] if match else ""


def quote_message(run: TestRun, name: str) -> str:
    return format_code(run.messages.get(name) or run.summary)


def _list_failed_steps(run: TestRun) -> set[str]:
    return {step.name for step in run.steps if step.exit_code}
