"""Separates what a package's scripts run into its tests and its checks."""

import re
from collections.abc import Sequence
from itertools import takewhile

from app.workspace.detection.ecosystems.node.builds import list_test_files, read_test_samples
from app.workspace.detection.ecosystems.node.scripts import ScriptExpander, ScriptTask
from app.workspace.detection.files import ProjectFiles

OTHER_TEST_SCRIPTS = ("test:unit", "test:ci", "test:run", "test-unit", "tests", "unit", "spec")
UNIT_TEST_SCRIPT = re.compile(r"test(?::vitest|:jest)?[:-](?:unit|node)")
CHECK_SCRIPT = re.compile(r"lint|check|tsc|type-?check|(?:check|test|lint)[:-]types?|types:check")
BROWSER_MODE_PACKAGE = re.compile(r"@vitest/browser.*")
COMMANDS_BY_RUNNER = {"vitest": "vitest run", "jest": "jest", "ava": "ava", "mocha": "mocha"}
COMMANDS_BY_IMPORT = {"bun:test": "bun test", "node:test": "node --test"}


def find_test_task(
    files: ProjectFiles,
    expander: ScriptExpander,
    dependencies: frozenset[str],
    ci_commands: Sequence[str],
) -> ScriptTask | None:
    """Return the script or command that runs the tests. It may run more than the tests."""
    names = ["test", *OTHER_TEST_SCRIPTS]
    # Vitest's configuration can add browsers to a plain `vitest run`.
    if any(map(BROWSER_MODE_PACKAGE.fullmatch, dependencies)):
        names = [*filter(UNIT_TEST_SCRIPT.fullmatch, expander.scripts), *names]
    tasks = [expander.expand_script(name) for name in names if name in expander.scripts]
    for task in tasks:
        if task.has_role("test", "unknown", "members"):
            return task
    browser_task = next((task for task in tasks if task.has_role("browser")), None)
    if browser_task or expander.has_tested_member or not list_test_files(files.paths):
        return browser_task

    samples = read_test_samples(files)
    commands = [
        *ci_commands,
        *(command for name, command in COMMANDS_BY_RUNNER.items() if name in dependencies),
        *(command for name, command in COMMANDS_BY_IMPORT.items() if name in samples),
    ]
    candidates = (expander.expand_command(command) for command in commands)
    return next((task for task in candidates if task.has_role("test")), None)


def select_tests(task: ScriptTask) -> list[ScriptTask]:
    """Return the parts of `task` that test, with the builds before them."""
    leaves = list(task.iterate_leaves())
    has_other_tests = task.has_role("test", "unknown", "members")
    test_roles = ("test", "unknown") if has_other_tests else ("browser",)
    test_indexes = [index for index, leaf in enumerate(leaves) if leaf.role in test_roles]
    if not test_indexes:
        return []
    selected = {
        leaf for leaf in leaves[: test_indexes[-1] + 1] if leaf.role in (*test_roles, "build")
    }
    return task.select(lambda leaf: leaf in selected)


def derive_checks(expander: ScriptExpander, ci_commands: Sequence[str]) -> list[str]:
    """Return the linters and type checkers of the test script, of usual scripts, and of CI."""
    names = ["test", *filter(CHECK_SCRIPT.fullmatch, expander.scripts)]
    tasks = [expander.expand_script(name) for name in names if name in expander.scripts]
    ci_tasks = map(expander.expand_command, dict.fromkeys(ci_commands))
    tasks += [task for task in ci_tasks if task.children]
    seen_texts: set[str] = set()
    checks = []
    for task in tasks:
        for check in task.select(
            lambda leaf: leaf.role in ("lint", "types") and leaf.text not in seen_texts
        ):
            seen_texts.update(leaf.text for leaf in check.iterate_leaves())
            builds = _select_earlier_builds(task, check) if check.has_role("types") else []
            checks.append(" && ".join(part.command for part in [*builds, check]))
    return list(dict.fromkeys(checks))


def _select_earlier_builds(task: ScriptTask, check: ScriptTask) -> list[ScriptTask]:
    """A type check may read the declarations that an earlier build in `task` writes."""
    first_leaf = next(check.iterate_leaves())
    earlier_leaves = takewhile(lambda leaf: leaf is not first_leaf, task.iterate_leaves())
    selected = {leaf for leaf in earlier_leaves if leaf.role == "build"}
    return task.select(lambda leaf: leaf in selected)
