"""Derives the command that runs a Python project's tests."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from app.workspace.detection.ecosystems.python.layout import (
    has_path,
    list_nested_projects,
    list_tests,
)
from app.workspace.detection.ecosystems.python.manifest import (
    PYPROJECT,
    PythonManifest,
    get_requirement_names,
    read_ini,
)
from app.workspace.detection.ecosystems.python.recipe import ProgramCall, Recipe
from app.workspace.detection.files import ProjectFiles
from app.workspace.path_patterns import compile_path_matcher, is_auxiliary, is_test_side

MAX_LISTED_PATHS = 20
PYTEST_PROGRAMS = ("pytest", "py.test")
PYTEST_USAGE = re.compile(r"(?m)^(import pytest|from pytest|def test)")
TEST_SCRIPT = re.compile(r"(.+/)?run_?tests\.py")
# Other variables may name a server that only CI has.
KEPT_VARIABLE = re.compile(r"DJANGO_\w+|PYTHONPATH|PYTHONUTF8|SECRET_KEY|TZ|MPLBACKEND|QT_QPA_\w+")
# The options of pytest that decide what it can collect and run. Those for output are dropped.
KEPT_FLAGS = ("--doctest-modules", "--benchmark-disable", "--benchmark-skip")
KEPT_OPTIONS = re.compile(r"-[ckmp]|--(asyncio-mode|deselect|doctest-glob|ds|ignore.*|import-mode)")
# The options of pytest whose value may look like a test's path.
PATH_OPTION = re.compile(rf"{KEPT_OPTIONS.pattern}|--(confcutdir|cov|cov-config|rootdir|basetemp)")

_is_collected_by_default = compile_path_matcher("test_*.py *_test.py")


@dataclass(frozen=True)
class RunnerCommand:
    text: str
    source: str
    recipe: Recipe | None = None  # Its environment has what the command needs.
    files_text: str | None = None  # The form of `text` with `{files}`.


def derive_runner_command(
    files: ProjectFiles, manifest: PythonManifest, recipes: Sequence[Recipe]
) -> RunnerCommand | None:
    nested_projects = list_nested_projects(files)
    prefixes = tuple(f"{directory}/" for directory in nested_projects)
    tests = [path for path in list_tests(files.paths) if not path.startswith(prefixes)]
    if not tests and (nested_projects or not _has_test_directory(files)):
        return None
    for recipe in recipes:
        calls = [call for call in recipe.calls if not call.directory.startswith(prefixes)]
        if pytest_calls := [call for call in calls if call.program in PYTEST_PROGRAMS]:
            return _build_pytest_command(files, tests, recipe, pytest_calls)
        for call in calls:
            if words := _get_unittest_words(files, call):
                return RunnerCommand(format_call(files, call, words), recipe.source, recipe)
    if not tests:
        return None
    names = get_requirement_names(manifest.list_requirements())
    has_pytest = any(name.startswith("pytest") for name in names)
    if not has_pytest and not read_pytest_settings(files) and "conftest.py" not in files.paths:
        command = _find_django_command(files) or _find_unittest_command(files, manifest, tests)
        if command:
            return command
    return _build_pytest_command(files, tests, None, [ProgramCall("pytest", (), "", {})])


def derive_test_files_command(files: ProjectFiles, test: str) -> str | None:
    words = test.split()
    if "pytest" not in words:
        return None
    pytest_index = words.index("pytest")
    options = [
        word
        for previous_word, word in pairwise(words[pytest_index:])
        if PATH_OPTION.fullmatch(previous_word) or not _is_test_path(files, word)
    ]
    return " ".join([*words[: pytest_index + 1], *options, "{files}"])


def read_pytest_settings(files: ProjectFiles) -> dict[str, object]:
    tables = (
        read_ini(files, "pytest.ini").get("pytest"),
        files.get_table("pytest.toml", "pytest"),
        files.get_table(PYPROJECT, "tool", "pytest", "ini_options"),
        files.get_table(PYPROJECT, "tool", "pytest"),
        read_ini(files, "tox.ini").get("pytest"),
        read_ini(files, "setup.cfg").get("tool:pytest"),
    )
    return dict(next(filter(None, tables), {}))


def format_call(files: ProjectFiles, call: ProgramCall, words: Sequence[str]) -> str:
    """Return a command that runs `words` with the directory and variables of `call`."""
    assignments = [
        f"{name}={shlex.quote(value)}"
        for name, value in call.variables.items()
        if KEPT_VARIABLE.fullmatch(name) and value and is_literal(value)
    ]
    command = " ".join([*assignments, shlex.join(words)])
    if call.directory and has_path(files, call.directory):
        return f"(cd {shlex.quote(f'./{call.directory}')} && {command})"
    return command


def is_literal(word: str) -> bool:
    return not re.search(r"[$`{}]", word)


def list_literal_arguments(call: ProgramCall) -> list[str]:
    """Return the arguments of `call`, except unknown values and the options that they belong to."""
    arguments: list[str] = []
    for previous_word, word in pairwise(["", *call.arguments]):
        if is_literal(word):
            arguments.append(word)
        elif arguments[-1:] == [previous_word] and re.fullmatch(r"-[\w-]+", previous_word):
            arguments.pop()
    return arguments


def _has_test_directory(files: ProjectFiles) -> bool:
    return any(path.endswith(".py") and is_test_side(path) for path in files.paths)


def _get_unittest_words(files: ProjectFiles, call: ProgramCall) -> list[str] | None:
    arguments = list_literal_arguments(call)
    is_file = posixpath.normpath(posixpath.join(call.directory, call.program)) in files.paths
    if call.program == "unittest":
        return ["python", "-m", "unittest", *arguments]
    if call.program in ("django", "django-admin") and arguments[:1] == ["test"]:
        return ["python", "-m", "django", *arguments]
    is_django_test = call.program.endswith("manage.py") and arguments[:1] == ["test"]
    if is_file and (is_django_test or TEST_SCRIPT.fullmatch(call.program)):
        return ["python", posixpath.normpath(call.program), *arguments]
    return None


def _find_django_command(files: ProjectFiles) -> RunnerCommand | None:
    for path in ("runtests.py", "tests/runtests.py"):
        if path in files.paths:
            return RunnerCommand(f"python {path}", path)
    for path in sorted(files.paths, key=len):
        directory, name = posixpath.split(path)
        if name == "manage.py" and "django" in files.texts.get(path, ""):
            call = ProgramCall(name, (), directory, {})
            return RunnerCommand(format_call(files, call, ["python", name, "test"]), path)
    if "INSTALLED_APPS" in files.texts.get("tests/settings.py", ""):
        return RunnerCommand("python -m django test --settings=tests.settings", "tests/settings.py")
    return None


def _find_unittest_command(
    files: ProjectFiles, manifest: PythonManifest, tests: Sequence[str]
) -> RunnerCommand | None:
    """A project with nothing to install needs no pytest, if unittest finds all its `tests`."""
    if manifest.is_package or manifest.groups or manifest.requirements_files:
        return None
    samples = [files.texts[path] for path in tests if path in files.texts]
    if not samples or any("TestCase" not in text or PYTEST_USAGE.search(text) for text in samples):
        return None
    directories = {posixpath.dirname(path) for path in tests}
    if all(not directory or f"{directory}/__init__.py" in files.paths for directory in directories):
        return RunnerCommand("python -m unittest", tests[0])
    if len(directories) == 1:
        directory = shlex.quote(directories.pop())
        return RunnerCommand(f"python -m unittest discover -s {directory}", tests[0])
    return None


def _build_pytest_command(
    files: ProjectFiles, tests: Sequence[str], recipe: Recipe | None, calls: Sequence[ProgramCall]
) -> RunnerCommand:
    """Merge `calls`, which may each run a shard of the suite, into one."""
    first_call = calls[0]
    calls = [call for call in calls if call.directory == first_call.directory]
    selections = [_select_pytest_arguments(files, call) for call in calls]
    options = [
        word
        for option in selections[0].options
        if all(option in selection.options for selection in selections)
        for word in option
    ]
    paths = list(dict.fromkeys(path for selection in selections for path in selection.paths))
    is_in_subdirectory = bool(first_call.directory) and has_path(files, first_call.directory)
    if not all(selection.paths for selection in selections):
        paths = [] if is_in_subdirectory else _list_default_paths(files, tests)
    words = ["python", "-m", "pytest", *options]
    ignored_projects = [] if is_in_subdirectory else list_nested_projects(files)
    exclusions = [f"--ignore={directory}" for directory in ignored_projects]
    text = format_call(files, first_call, [*words, *exclusions, *paths])
    files_text = f"{format_call(files, first_call, words)} {{files}}"
    source = recipe.source if recipe else tests[0]
    return RunnerCommand(text, source, recipe, None if is_in_subdirectory else files_text)


@dataclass(frozen=True)
class _PytestSelection:
    options: list[tuple[str, ...]]
    paths: list[str]


def _select_pytest_arguments(files: ProjectFiles, call: ProgramCall) -> _PytestSelection:
    selection = _PytestSelection([], [])
    for option, value in _iter_pytest_arguments(call):
        if option in KEPT_FLAGS:
            selection.options.append((option,))
        elif option in ("-k", "-m") and not value.startswith("not "):
            continue  # It selects a small part, such as the tests that need a server.
        elif KEPT_OPTIONS.fullmatch(option) and value and is_literal(value):
            selection.options.append((option, value))
        elif not option:
            selection.paths.extend(_find_test_paths(files, call.directory, value)[:1])
    return selection


def _find_test_paths(files: ProjectFiles, directory: str, argument: str) -> list[str]:
    """`$SITE_PACKAGES/cart` names the installed copy of a package, whose source is in the tree."""
    if match := re.fullmatch(r"\$\w+/(\w+)/?", argument):
        return [path for path in (match[1], f"src/{match[1]}") if has_path(files, path)]
    path = posixpath.normpath(posixpath.join(directory, argument))
    return [argument] if has_path(files, path) else []


def _iter_pytest_arguments(call: ProgramCall) -> Iterator[tuple[str, str]]:
    """Yield (option, value) pairs. The option of a positional argument is ""."""
    arguments = list(call.arguments)
    while arguments:
        word = arguments.pop(0)
        if PATH_OPTION.fullmatch(word) and arguments and not arguments[0].startswith("-"):
            yield word, arguments.pop(0)
        elif word.startswith("-"):
            option, _, value = word.partition("=")
            yield option, value
        else:
            yield "", word


def _list_default_paths(files: ProjectFiles, tests: Sequence[str]) -> list[str]:
    """Return the paths that pytest needs to find `tests` without the examples' tests."""
    if {"testpaths", "python_files"} & read_pytest_settings(files).keys():
        return []
    own_tests = [
        path for path in tests if not is_auxiliary(path) or is_test_side(path.split("/")[0] + "/")
    ]
    if not any(map(_is_collected_by_default, own_tests)):
        paths = own_tests
    elif len(own_tests) < len(tests):
        paths = list(dict.fromkeys(path.split("/")[0] for path in own_tests))
    else:
        return []
    return [f"./{path}" for path in paths] if len(paths) <= MAX_LISTED_PATHS else []


def _is_test_path(files: ProjectFiles, word: str) -> bool:
    """Return whether `word` names a test file, or a directory that contains one."""
    path = posixpath.normpath(word)
    test_files = filter(is_test_side, files.paths)
    return path == "." or any(f"{test_file}/".startswith(f"{path}/") for test_file in test_files)
