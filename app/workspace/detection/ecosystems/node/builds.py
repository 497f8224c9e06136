"""Decides whether a package's tests need a build that their script does not run."""

import posixpath
import re
from collections.abc import Collection, Sequence
from itertools import groupby

from app.workspace.detection.ecosystems.node.scripts import (
    ScriptExpander,
    ScriptTask,
    split_commands,
)
from app.workspace.detection.files import MAX_SCRIPT_CHARACTERS, ProjectFiles
from app.workspace.detection.workflows import WorkflowStep
from app.workspace.path_patterns import compile_path_matcher, is_test

MAX_SAMPLED_TESTS = 8
SHELL_UTILITIES = ("rm ", "mkdir ", "cp ", "mv ", "echo ")
RELATIVE_IMPORT = re.compile(r"""(?:from|require\(|import\(?) ?["'](\.[^"'\n]{0,200})["']""")
OUTPUT_DIRECTORY = re.compile(r"(?:dist|lib|build|out|cjs|esm)(?=/|$)")
CONFIGURATION_FILE = re.compile(r"(?:jest|vite|vitest)\.config\.\w+")
SOURCE_ALIAS = re.compile(r"(?s)(?:alias|moduleNameMapper)\b.{0,300}?\bsrc\b")
is_script_file = compile_path_matcher("*.js *.jsx *.[cm]js *.ts *.tsx *.[cm]ts")


def list_test_files(paths: Collection[str]) -> list[str]:
    return sorted(path for path in paths if is_script_file(path) and is_test(path))


def sample_test_files(paths: Collection[str]) -> list[str]:
    tests = list_test_files(paths)
    return tests[:: len(tests) // MAX_SAMPLED_TESTS + 1]


def read_test_samples(files: ProjectFiles) -> str:
    return "".join(files.texts.get(path, "") for path in sample_test_files(files.paths))


def read_test_configuration_texts(files: ProjectFiles) -> list[str]:
    """Return the text of each file that may configure Jest or Vitest."""
    paths = ["package.json", *filter(CONFIGURATION_FILE.fullmatch, files.texts)]
    return [files.texts.get(path, "") for path in paths]


def is_already_built(expander: ScriptExpander, tests: Sequence[ScriptTask]) -> bool:
    """Return whether `tests` or the installation already build the package."""
    hooks = [
        expander.expand_script(name)
        for name in ("prepare", "postinstall")
        if re.search(r"build|compile|\bts(?:c|hy|up)\b", expander.scripts.get(name, ""))
    ]
    return any(task.has_role("build") for task in (*tests, *hooks))


def find_builds(
    files: ProjectFiles, expander: ScriptExpander, steps: Sequence[WorkflowStep]
) -> list[ScriptTask]:
    """Return the builds that must precede the tests of `files`."""
    imported_paths = _list_imported_paths(files)
    imports_output = any(_is_build_output(files, path) for path in imported_paths)
    imports_source = any(path.startswith("src") for path in imported_paths) or any(
        SOURCE_ALIAS.search(text) for text in read_test_configuration_texts(files)
    )
    if imports_source and not imports_output:
        return []
    builds = find_ci_builds(expander, steps)
    if not builds and imports_output:
        names = [name for name in ("build", "compile") if name in expander.scripts]
        builds = [expander.expand_script(name) for name in names[:1]]
    return builds


def find_ci_builds(expander: ScriptExpander, steps: Sequence[WorkflowStep]) -> list[ScriptTask]:
    """Return the builds that precede the tests in the first job of CI that runs tests."""
    for _, job_steps in groupby(steps, key=lambda step: (step.workflow, step.job)):
        builds: dict[str, ScriptTask] = {}
        for command in list_commands(list(job_steps)):
            task = expander.expand_command(command)
            is_test_script = task.children and re.search(r"\btest\b", task.command)
            if task.has_role("test") or (is_test_script and task.has_role("unknown", "members")):
                return list(builds.values())
            is_compilation = re.search(r"build|compile|generate|\btsc\b", command)
            if (
                task.has_role("build")
                and is_compilation
                and not command.startswith(SHELL_UTILITIES)
            ):
                builds[task.command] = task
    return []


def list_commands(steps: Sequence[WorkflowStep]) -> list[str]:
    lines = (line.partition(" #")[0] for step in steps for line in step.commands)
    return [
        command
        for line in lines
        if len(line) <= MAX_SCRIPT_CHARACTERS
        for command in split_commands(line)
    ]


def has_built_entry_point(files: ProjectFiles) -> bool:
    """Return whether importing the package `files` needs a build."""
    entry_points = [files.get_value("package.json", key) for key in ("main", "exports")]
    paths = re.findall(r"'(?:\./)?([^']+)'", str(entry_points))
    return any(_is_build_output(files, path) for path in paths if "/" in path)


def _list_imported_paths(files: ProjectFiles) -> list[str]:
    return [
        posixpath.normpath(posixpath.join(posixpath.dirname(path), specifier))
        for path in sample_test_files(files.paths)
        for specifier in RELATIVE_IMPORT.findall(files.texts.get(path, ""))
    ]


def _is_build_output(files: ProjectFiles, path: str) -> bool:
    if path == ".":
        return has_built_entry_point(files)
    directory = OUTPUT_DIRECTORY.match(path)
    return directory is not None and not any(
        is_script_file(tracked) for tracked in files.get_subproject(directory[0]).paths
    )
