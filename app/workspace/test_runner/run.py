"""Runs a test command in the sandbox, and collects the result of each step and test."""

import asyncio
import re
import shlex
import tempfile
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from app.domain.test_results import TestRun
from app.sandbox.sandbox import (
    OUTPUT_HEAD_BYTES,
    OUTPUT_TAIL_BYTES,
    CompletedCommand,
    Sandbox,
    SandboxSpec,
)
from app.system.untrusted_directory import remove_tree
from app.text.output_excerpts import extract_failures
from app.workspace.coverage.recording import CoverageRecording
from app.workspace.detection.files import ProjectFiles
from app.workspace.steps.protocol import (
    COVERAGE_DIRECTORY,
    COVERAGE_REPORT_PATH,
    DRIVER_VARIABLE,
    JUNIT_PATH,
    LIBRARY_MOUNT,
    REPORTERS_MOUNT,
    REPORTS_MOUNT,
    ROOT_ID,
    SOURCE_ROOTS_VARIABLE,
    WRAPPER_PATH,
)
from app.workspace.test_runner.shadowing import find_shadowed_roots
from app.workspace.test_runner.step_results import read_step_results

# Part of a cached run's key. Increment it when test names or steps change meaning.
RESULT_FORMAT = 3
MAX_OUTPUT_CHARACTERS = OUTPUT_HEAD_BYTES + OUTPUT_TAIL_BYTES
WRAPPER_PACKAGES = ("app.workspace.steps", "tree_sitter", "tree_sitter_bash")
WRAPPER_SOURCE = f"""#!/run/janitor/bin/python3 -IS
import sys
sys.path.append({LIBRARY_MOUNT!r})
from app.workspace.steps.wrapper import main
main()
"""

# Some runners print one of these and exit with 0 if they find no tests.
NO_TESTS_PATTERN = re.compile(
    r"(?im)\bno tests (?:ran|found|to run)\b|^Ran 0 tests|^ *0 (?:passing|examples)\b|^\W+tests 0$"
)


async def run_test_command(
    sandbox: Sandbox,
    spec: SandboxSpec,
    command: str,
    project: ProjectFiles,
    timeout: float,
    *,
    recording: CoverageRecording | None = None,
    full_output: bytearray | None = None,
) -> TestRun:
    """Run `command`. `recording` receives its coverage, and `full_output` all of its output."""
    source_roots = await asyncio.to_thread(
        find_shadowed_roots, project.paths, spec.dependencies, sandbox.settings.toolchains
    )
    reports_directory = Path(tempfile.mkdtemp(dir=spec.dependencies.parent))
    variables = {DRIVER_VARIABLE: ROOT_ID, SOURCE_ROOTS_VARIABLE: ":".join(source_roots)}
    spec = replace(
        spec,
        readable={**spec.readable, **_get_mounts()},
        writable={reports_directory: REPORTS_MOUNT},
        environment={**spec.environment, **variables},
    )
    try:
        wrapper = reports_directory / Path(WRAPPER_PATH).name
        wrapper.write_text(WRAPPER_SOURCE)
        wrapper.chmod(0o755)
        coverage_directory = reports_directory / Path(COVERAGE_DIRECTORY).name
        coverage_directory.mkdir()
        if recording:
            recording.prepare_directory(coverage_directory)
        script = command.replace("{junit}", JUNIT_PATH).replace("{coverage}", COVERAGE_REPORT_PATH)
        wrapped_command = shlex.join(["exec", WRAPPER_PATH, "-c", script])
        full_output = bytearray() if full_output is None else full_output
        completed = await sandbox.run(
            command, spec, timeout=timeout, wrapped_command=wrapped_command, full_output=full_output
        )
        run = await asyncio.to_thread(_build_run, completed, reports_directory, project)
        if run.failing and not run.limit and len(full_output) > MAX_OUTPUT_CHARACTERS:
            # The sandbox keeps only the start and the end, which may have none of the failures.
            text = full_output.decode(errors="replace")
            excerpt = await asyncio.to_thread(extract_failures, text, MAX_OUTPUT_CHARACTERS)
            run = run.replace(output=excerpt)
        if recording:
            await asyncio.to_thread(recording.add_run, run, coverage_directory)
        return run
    finally:
        await asyncio.to_thread(remove_tree, reports_directory)


def _get_mounts() -> dict[Path, str]:
    mounts = {
        Path(str(files(name))): f"{LIBRARY_MOUNT}/{name.replace('.', '/')}"
        for name in WRAPPER_PACKAGES
    }
    mounts[Path(str(files("app.workspace.reporters")))] = REPORTERS_MOUNT
    return mounts


def _build_run(
    completed: CompletedCommand, reports_directory: Path, project: ProjectFiles
) -> TestRun:
    results = read_step_results(reports_directory, project.paths, completed.command)
    exit_code = completed.exit_code
    if exit_code == 0:  # The wrapper hides recorded failures from the shell.
        exit_code = next((step.exit_code for step in results.steps if step.exit_code), 0)
    expects_report = (
        results.has_runner
        or "{junit}" in completed.command
        or NO_TESTS_PATTERN.search(completed.output)
    )
    return TestRun(
        **vars(replace(completed, exit_code=exit_code)),
        cases=results.cases if results.cases or expects_report else None,
        messages=results.messages,
        steps=tuple(results.steps),
    )
