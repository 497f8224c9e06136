"""Derives the command that runs selected test files."""

import re
from collections.abc import Sequence

from app.workspace.detection.ecosystems.node import builds, roles
from app.workspace.detection.ecosystems.node.scripts import ScriptTask
from app.workspace.detection.files import ProjectFiles

RUNNER_WITHOUT_FILES = re.compile(
    r"(?:\w+=\S+ )*(?:jest|mocha|ava|vitest(?: run)?|node --test|bun test)(?: -[\w=./-]+)*"
)


def derive_selected_files_command(files: ProjectFiles, tests: Sequence[ScriptTask]) -> str | None:
    """Return the form of `tests` that runs selected files, if only the last of them is a runner."""
    if not tests or any(part.has_role("test", "unknown") for part in tests[:-1]):
        return None
    if not accepts_files(files, tests[-1]):
        return None
    command = " && ".join(part.command for part in tests)
    return append_files_placeholder(command)


def accepts_files(files: ProjectFiles, task: ScriptTask) -> bool:
    *other_leaves, leaf = task.iterate_leaves()
    # A few files cannot reach a coverage threshold.
    has_threshold = "--coverage" in leaf.text or any(
        "coverageThreshold" in text for text in builds.read_test_configuration_texts(files)
    )
    is_plain_runner = RUNNER_WITHOUT_FILES.fullmatch(roles.get_program_text(leaf.text))
    has_only_builds = all(other.role == "build" for other in other_leaves)
    return bool(is_plain_runner) and has_only_builds and not has_threshold


def append_files_placeholder(command: str) -> str:
    last_command = command.rpartition(" && ")[2]
    needs_separator = last_command.startswith("npm ") and " -- " not in last_command
    return f"{command} -- {{files}}" if needs_separator else f"{command} {{files}}"
