"""The input and output types of an ecosystem's project detection."""

import re
import shlex
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from app.sandbox.mounts import TREE_MOUNT
from app.workspace.detection.files import ProjectFiles
from app.workspace.detection.workflows import WorkflowStep

SETTINGS_SOURCE = "settings"


@dataclass(frozen=True)
class SourcedCommand:
    text: str  # A shell command that runs in the project's directory.
    source: str  # The file that it is derived from, or SETTINGS_SOURCE.


@dataclass(frozen=True)
class Project:
    """The code of one language in one directory, with its commands."""

    language: str  # Empty if it is only known from the settings.
    directory: str = ""  # Empty for the repository's root.
    setup: SourcedCommand | None = None
    test: SourcedCommand | None = None
    test_files: SourcedCommand | None = None
    checks: tuple[SourcedCommand, ...] = ()  # Linters and type checkers. They must not edit files.
    format: SourcedCommand | None = None
    lock: SourcedCommand | None = None  # Updates only `lock_files`, to match the manifests.
    lock_files: tuple[str, ...] = ()  # Relative to `directory`.
    name: str = ""  # The package name by which other projects depend on it.
    dependencies: frozenset[str] = frozenset()  # The package names that it depends on.
    # The workspace members that `setup` installs and `lock` covers, relative to `directory`.
    members: tuple[str, ...] = ()
    tests_members: bool = False  # Whether `test` also runs the tests of `members`.
    workspace_directory: str | None = None  # Of the workspace that it is a member of.
    virtual_environment: str | None = None  # Its path in the tree, if it is not the shared one.

    @property
    def is_repository_wide(self) -> bool:
        """Whether it has commands from the settings, which cover the whole repository."""
        return not self.language and not self.directory

    def contains(self, path: str) -> bool:
        return not self.directory or path.startswith(f"{self.directory}/")

    def encloses(self, other: Project) -> bool:
        return self.contains(f"{other.directory}/")

    def is_member_of(self, workspace: Project) -> bool:
        is_same_language = self.language == workspace.language
        return is_same_language and self.workspace_directory == workspace.directory

    def build_setup_step(self) -> str | None:
        if not self.setup:
            return None
        if not self.virtual_environment or self.workspace_directory is not None:
            return self.wrap_in_directory(self.setup.text)
        creation = 'uv venv --quiet --allow-existing --python python3 "$VIRTUAL_ENV"'
        if self.setup.source == SETTINGS_SOURCE:  # Unlike a derived command, it may call pip.
            creation += " --seed"
        return self.wrap_in_directory(f"{creation} && {self.setup.text}")

    def wrap_in_directory(self, command: str) -> str:
        """Return a form of `command` that runs from the repository's root."""
        if not self.directory:
            return command
        prefix = f"cd {shlex.quote(f'./{self.directory}')}"
        if self.virtual_environment:
            path = shlex.quote(f"{TREE_MOUNT}/{self.virtual_environment}")
            prefix += f" && export VIRTUAL_ENV={path} UV_PROJECT_ENVIRONMENT={path}"
            prefix += f' PATH={path}/bin:"$PATH"'
        # A comment or a here-document would include the closing parenthesis.
        terminator = "\n" if "#" in command or "\n" in command else ""
        return f"({prefix} && {command}{terminator})"


@dataclass(frozen=True)
class DetectionContext:
    """What is known about a directory besides its files."""

    steps: tuple[WorkflowStep, ...] = ()  # The steps of CI that run in the directory.
    configured_test: str = ""  # The setting `test`, whose runner `setup` must install.
    has_tool: Callable[[str], bool] = lambda _: True  # Whether a toolchain provides a program.


@dataclass(frozen=True)
class Ecosystem:
    language: str
    tool_pattern: re.Pattern[str]  # Matches a command that uses its toolchain.
    matches_path: Callable[[str], bool]  # Matches its sources and manifests.
    manifests: tuple[str, ...]  # The names of the files that make a subdirectory a candidate.
    # Given a candidate directory's paths, returns those to read. Absent ones are ignored.
    select_files: Callable[[Collection[str]], Iterable[str]]
    # Called for the root and for each candidate directory. The caller sets `Project.directory`.
    detect: Callable[[ProjectFiles, DetectionContext], Project | None]
    # Given a test command, derived or configured, returns its form with `{files}`, if it has one.
    derive_test_files_command: Callable[[ProjectFiles, str], str | None] = lambda _files, _test: (
        None
    )
