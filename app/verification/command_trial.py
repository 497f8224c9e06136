"""Finds out whether a repository's commands install it and test it, by running them."""

from collections.abc import Collection
from pathlib import PurePosixPath

from app.core.model import Model
from app.domain.test_results import TestRun
from app.text.formatting import format_code_list, format_count
from app.workspace.clean_workspace import CleanWorkspace
from app.workspace.path_patterns import (
    is_auxiliary,
    is_code,
    is_manifest,
    is_named_as_test,
    is_test_configuration,
    is_test_side,
)
from app.workspace.setup_failures import explain_setup_failure, is_host_failure
from app.workspace.test_runner.identities import get_file

INVALID_SOURCE = b")( This is not valid in any language.\n"


class CommandTrial(Model):
    problem: str = ""  # Empty if the commands work.
    run: TestRun | None = None
    is_host_failure: bool = False  # Other commands would fail in the same way.
    omitted_test_files: tuple[str, ...] = ()  # Only determined for a proposal.


async def try_commands(workspace: CleanWorkspace, commit: str) -> CommandTrial:
    """Install `commit` and run its suite. Accept a pass, or more passed than errored tests."""
    run = await workspace.run_tests(commit)
    if run is None:
        return CommandTrial(problem="There is no test command.")
    if run.setup_failed:
        cause, _ = explain_setup_failure(run)
        problem = f"Setup failed. {cause}".strip()
        return CommandTrial(problem=problem, run=run, is_host_failure=is_host_failure(run))
    if run.limit:
        return CommandTrial(problem=f"The tests {run.summary}.", run=run, is_host_failure=True)
    passed_count = len(run.get_test_names("passed"))
    has_results = passed_count > len(run.get_test_names("error"))
    if not (run.passed or has_results):
        return CommandTrial(problem=f"The tests gave no usable result ({run.summary}).", run=run)
    return CommandTrial(run=run)


async def try_commands_with_mutation_check(workspace: CleanWorkspace, commit: str) -> CommandTrial:
    """Like `try_commands`, and require most test files to run and to detect invalid sources."""
    trial = await try_commands(workspace, commit)
    if trial.problem:
        return trial
    run = trial.run
    assert run
    files = await workspace.commit_index.list_files(commit)
    reported_files, omitted_files = partition_test_files(files, run)
    trial = trial.replace(omitted_test_files=omitted_files)
    if len(omitted_files) > len(reported_files):
        problem = (
            f"The test command runs {format_count(len(reported_files), 'test file')}, "
            f"and omits {len(omitted_files):,}: {format_code_list(omitted_files)}."
        )
        return trial.replace(problem=problem)
    invalid_sources = dict.fromkeys(filter(_is_product_source, files), INVALID_SOURCE)
    broken_run = None
    if invalid_sources:
        broken_commit = await workspace.git.commit_files(commit, invalid_sources)
        broken_run = await workspace.run_tests(broken_commit)

    if broken_run is None or broken_run.setup_failed:  # Only named tests can show that tests ran.
        is_sensitive = run.cases is not None
        problem = "The test command reports no individual tests."
    else:
        has_new_failure = not set(broken_run.failing) <= set(run.failing)
        has_lost_passes = not set(run.get_test_names("passed")) <= set(
            broken_run.get_test_names("passed")
        )
        has_new_exit_code = run.passed and not broken_run.passed
        is_sensitive = has_new_failure or has_lost_passes or has_new_exit_code
        problem = "The test command gives the same result when every source file is invalid."
    return trial if is_sensitive else trial.replace(problem=problem)


def partition_test_files(
    paths: Collection[str], run: TestRun
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the test files among `paths` that `run` reported, and those that it did not.

    Only extensions that `run` reported count, since some runners name no files.
    """
    reported = {get_file(name) for name in run.cases or ()}.intersection(paths)
    extensions = {PurePosixPath(path).suffix for path in reported}
    omitted = (
        path
        for path in paths
        if is_named_as_test(path)
        and PurePosixPath(path).suffix in extensions
        and not is_auxiliary(path)
        and path not in reported
    )
    return tuple(sorted(reported)), tuple(sorted(omitted))


def _is_product_source(path: str) -> bool:
    is_test_file = is_test_side(path) or is_test_configuration(path)
    return is_code(path) and not is_test_file and not is_manifest(path)
