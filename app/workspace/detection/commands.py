"""Resolves a repository's commands, from its settings or else from its files."""

import posixpath
import re
import shlex
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from app.settings.sections.repository import RepositorySettings
from app.text.formatting import format_list
from app.text.markdown import format_code
from app.workspace.detection.configuration import configure_projects
from app.workspace.detection.discovery import find_projects, matches_language
from app.workspace.detection.files import ProjectFiles
from app.workspace.detection.model import SETTINGS_SOURCE, DetectionContext, Project, SourcedCommand
from app.workspace.detection.workflows import read_workflows

MAX_SELECTED_FILES = 500  # More might not fit on a command line.
MAX_NOTED_COMMANDS = 4

type TestSelection = Mapping[Project, Sequence[str]]  # A project with no files runs all its tests.


@dataclass(frozen=True)
class ProjectCommands:
    """The commands of all projects, combined. They run from the repository's root."""

    projects: tuple[Project, ...] = ()  # The main one is first.
    derivation_notes: tuple[str, ...] = ()  # A sentence for each derived command and each problem.

    @property
    def suites(self) -> tuple[Project, ...]:
        return tuple(project for project in self.projects if project.test)

    @property
    def setup(self) -> str | None:
        return _join_commands(self.setup_steps)

    @property
    def test(self) -> str | None:
        return build_test_command(self.select_tests())

    @property
    def test_files(self) -> str | None:
        """None unless every suite can run selected files."""
        commands = [
            suite.wrap_in_directory(suite.test_files.text)
            for suite in self.suites
            if suite.test_files and suite.test_files.text
        ]
        return _join_commands(commands) if len(commands) == len(self.suites) else None

    @property
    def checks(self) -> tuple[str, ...]:
        return tuple(
            project.wrap_in_directory(check.text)
            for project in self.projects
            for check in project.checks
        )

    @property
    def format(self) -> str | None:
        commands = [
            project.wrap_in_directory(project.format.text)
            for project in self.projects
            if project.format
        ]
        return _join_commands(commands, "; ")

    @property
    def setup_steps(self) -> tuple[str, ...]:
        return tuple(filter(None, (project.build_setup_step() for project in self.projects)))

    @property
    def optional_setup_steps(self) -> set[str]:
        """The steps of secondary projects. A failure matters only to a change that affects one."""
        main = [project for project in self.projects if not project.is_repository_wide][:1]
        return set(self.setup_steps) - self.get_setup_steps(main)

    def get_setup_steps(self, projects: Sequence[Project]) -> set[str]:
        """Return the steps that install `projects`. A repository-wide one needs the main steps."""
        if any(project.is_repository_wide for project in projects):
            return set(self.setup_steps) - self.optional_setup_steps
        steps = (
            installer.build_setup_step()
            for installer in self.projects
            if installer in projects
            or installer.is_repository_wide
            or any(project.is_member_of(installer) for project in projects)
        )
        return set(filter(None, steps))

    def tests_dependencies_in(self, path: str) -> bool:
        """Return whether a suite runs with the dependencies of the manifest or lock file `path`."""
        if self.suites and path in (self.setup or "").split():
            return True
        for project in self.projects:
            if project.directory != posixpath.dirname(path) or not matches_language(project, path):
                continue
            if any(
                suite is project or suite.is_member_of(project) or project.is_member_of(suite)
                for suite in self.suites
            ):
                return True
        return False

    def can_run_any(self, suites: Sequence[Project], failed_steps: Collection[str]) -> bool:
        """Return whether one of `suites` is installed despite `failed_steps` of setup."""
        if not self.optional_setup_steps.issuperset(failed_steps):
            return False
        return any(self.get_setup_steps([suite]).isdisjoint(failed_steps) for suite in suites)

    def select_tests(
        self, files: Sequence[str] = (), projects: Sequence[Project] = ()
    ) -> TestSelection:
        """Select the test `files` if a suite has any, or else `projects`, or else all suites."""
        innermost_first = sorted(self.suites, key=lambda suite: -len(suite.directory))
        selection: dict[Project, list[str]] = {}
        for path in files:
            for suite in innermost_first:
                if suite.contains(path) and matches_language(suite, path):
                    selection.setdefault(suite, []).append(path)
                    break
        if selection:
            return {suite: selection[suite] for suite in self.suites if suite in selection}
        suites = [project for project in projects if project.test]
        return dict.fromkeys(suites or self.suites, ())


def resolve_commands(
    settings: RepositorySettings, files: ProjectFiles, has_tool: Callable[[str], bool]
) -> ProjectCommands:
    """Return the commands in `settings`, and derive from `files` those that are None.

    `has_tool` returns whether a toolchain provides a program.
    """
    detected = []
    if settings.verify == "local":
        context = DetectionContext(configured_test=settings.test or "", has_tool=has_tool)
        detected = find_projects(files, context, settings.project_directories)
    projects = configure_projects(settings, files, detected)
    notes = _describe_derived_commands(projects)
    if notes:
        notes += read_workflows(files).problems
    notes += [
        f"`projects` lists {format_code(entry.path)}, which is not a directory on this branch."
        for entry in settings.projects
        if not files.get_subproject(entry.directory).paths
    ]
    return ProjectCommands(tuple(projects), tuple(notes))


def build_test_command(selection: TestSelection) -> str | None:
    return _join_commands(
        [
            suite.wrap_in_directory(_build_suite_command(suite, files))
            for suite, files in selection.items()
        ]
    )


def _build_suite_command(suite: Project, files: Sequence[str]) -> str:
    assert suite.test
    template = suite.test_files.text if suite.test_files else ""
    if not template or not 0 < len(files) <= MAX_SELECTED_FILES:
        return suite.test.text
    files = [path.removeprefix(f"{suite.directory}/") for path in files]
    paths = [f"./{path}" if path.startswith(("-", "@")) else path for path in files]
    packages = dict.fromkeys(f"./{posixpath.dirname(path)}" for path in files)
    values = {"{files}": shlex.join(paths), "{packages}": shlex.join(packages)}
    return re.sub(r"\{files\}|\{packages\}", lambda match: values[match[0]], template)


def _join_commands(commands: Sequence[str], separator: str = " && ") -> str | None:
    if len(commands) == 1:
        return commands[0]
    return separator.join(map(_isolate_command, commands)) or None


def _isolate_command(command: str) -> str:
    """Put `command` in a subshell if its operators or its `cd` could affect the next command."""
    if command.startswith("(cd ./") and command.endswith(")"):
        return command
    if "#" in command or "\n" in command:
        return f"({command}\n)"
    return f"({command})" if re.search(r"[;&|]", command) else command


def _describe_derived_commands(projects: Sequence[Project]) -> list[str]:
    commands_by_setting: dict[str, Callable[[Project], Iterable[SourcedCommand | None]]] = {
        "setup": lambda project: [project.setup],
        "test": lambda project: [project.test],
        "test_files": lambda project: [project.test_files],
        "check": lambda project: project.checks,
        "format": lambda project: [project.format],
    }
    notes = []
    for setting, get_commands in commands_by_setting.items():
        choices = [
            format_code(command.text)
            + (f" in {format_code(project.directory)}" if project.directory else "")
            for project in projects
            for command in get_commands(project)
            if command and command.source != SETTINGS_SOURCE
        ]
        if choices:
            text = format_list(choices, MAX_NOTED_COMMANDS)
            notes.append(f"No `{setting}` is set, so Janitor chose {text}.")
    return notes
