"""Derives the commands of a Node package or workspace."""

import re
from collections.abc import Collection, Sequence

from app.workspace.detection.ecosystems.node import (
    browsers,
    builds,
    package_managers,
    selection,
    suite,
    workspaces,
)
from app.workspace.detection.ecosystems.node.scripts import ScriptExpander, ScriptTask
from app.workspace.detection.files import ProjectFiles
from app.workspace.detection.model import DetectionContext, Ecosystem, Project, SourcedCommand
from app.workspace.detection.workflows import read_workflows
from app.workspace.path_patterns import compile_path_matcher

MANIFEST = "package.json"
TYPESCRIPT_PROJECT = re.compile(r"tsconfig[\w.-]*\.json")
DEPENDENCY_TABLES = ("dependencies", "devDependencies", "peerDependencies", "optionalDependencies")


def select_files(paths: Collection[str]) -> list[str]:
    if MANIFEST not in paths:
        return []
    return [
        MANIFEST,
        "pnpm-workspace.yaml",
        *package_managers.TEXT_LOCK_FILES,
        *filter(TYPESCRIPT_PROJECT.fullmatch, paths),
        *filter(builds.CONFIGURATION_FILE.fullmatch, paths),
        *builds.sample_test_files(paths),
    ]


def detect_project(files: ProjectFiles, context: DetectionContext) -> Project | None:
    if MANIFEST not in files.paths:
        return None
    expander = _create_expander(files)
    ci_commands = builds.list_commands(context.steps)
    dependencies = frozenset(
        name for key in DEPENDENCY_TABLES for name in files.get_table(MANIFEST, key)
    )
    members = workspaces.list_members(files)
    task = suite.find_test_task(files, expander, dependencies, ci_commands)
    tests = suite.select_tests(task) if task else []

    setup_builds = []
    if not builds.is_already_built(expander, tests):
        if members:  # Setup builds them once, for the tests of every member.
            setup_builds = workspaces.find_member_builds(files, expander, context.steps, task)
        elif tests:
            tests = [*builds.find_builds(files, expander, context.steps), *tests]
    installation = package_managers.derive_installation(files, expander.manager, ci_commands)
    setup = _extend_installation(installation, files, setup_builds, tests)

    test_files = selection.derive_selected_files_command(files, tests)
    lock = package_managers.derive_lock_update(files, expander.manager, ci_commands)
    checks = suite.derive_checks(expander, ci_commands)
    return Project(
        language="node",
        setup=setup if dependencies or members else None,
        test=SourcedCommand(" && ".join(part.command for part in tests), MANIFEST)
        if tests
        else None,
        test_files=SourcedCommand(test_files, MANIFEST) if test_files else None,
        checks=tuple(SourcedCommand(check, MANIFEST) for check in checks),
        lock=lock,
        lock_files=(lock.source,) if lock else (),
        name=str(files.get_value(MANIFEST, "name") or ""),
        dependencies=dependencies,
        members=members,
        tests_members=task is not None and workspaces.is_testing_members(files, task),
    )


def derive_test_files_command(files: ProjectFiles, test: str) -> str | None:
    task = _create_expander(files).expand_command(test)
    return (
        selection.append_files_placeholder(test) if selection.accepts_files(files, task) else None
    )


def _create_expander(files: ProjectFiles) -> ScriptExpander:
    root = workspaces.find_root(files)
    ci_commands = builds.list_commands(read_workflows(files.root).get_steps(root.directory))
    manager = package_managers.find_package_manager(root, ci_commands)
    return ScriptExpander(files, manager, has_tested_member=workspaces.has_tested_member(files))


def _extend_installation(
    installation: SourcedCommand,
    files: ProjectFiles,
    setup_builds: Sequence[ScriptTask],
    tests: Sequence[ScriptTask],
) -> SourcedCommand:
    needs_browser = any(part.has_role("browser") for part in tests)
    assignments = [] if needs_browser else browsers.list_skip_assignments(files)
    commands = [" ".join([*assignments, installation.text])]
    commands += [build.command for build in setup_builds]
    return SourcedCommand(" && ".join(commands), installation.source)


ECOSYSTEM = Ecosystem(
    language="node",
    tool_pattern=re.compile(r"\b(npm|npx|node|yarn|pnpm|bunx?)\b"),
    matches_path=compile_path_matcher(
        "*.js *.jsx *.[cm]js *.ts *.tsx *.[cm]ts *.vue *.svelte package*.json yarn.lock "
        "pnpm-lock.yaml bun.lock bun.lockb"
    ),
    manifests=(MANIFEST,),
    select_files=select_files,
    detect=detect_project,
    derive_test_files_command=derive_test_files_command,
)
