"""Applies a repository's settings to its detected projects, and chooses which to install."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from app.settings.sections.commands import CommandSettings, ProjectSettings
from app.settings.sections.repository import RepositorySettings
from app.workspace.detection.ecosystems import ECOSYSTEMS
from app.workspace.detection.files import ProjectFiles
from app.workspace.detection.model import SETTINGS_SOURCE, Project, SourcedCommand

VIRTUAL_ENVIRONMENT_NAME = ".venv"


def configure_projects(
    settings: RepositorySettings, files: ProjectFiles, detected: Sequence[Project]
) -> list[Project]:
    """Return the projects with their final commands, the main one first."""
    if settings.projects:
        projects = _select_listed_projects(settings.projects, files, detected)
    else:
        projects = _select_installed_projects(_sort_main_first(detected, settings.test or ""))
    projects = _apply_top_level_settings(settings, projects)
    if settings.verify == "local":
        projects = [_add_test_files(project, files) for project in projects]
    return _assign_virtual_environments(projects)


def _sort_main_first(projects: Sequence[Project], configured_test: str) -> list[Project]:
    def rank_project(project: Project) -> tuple[bool, ...]:
        return (
            bool(ECOSYSTEMS[project.language].tool_pattern.search(configured_test)),
            project.workspace_directory is None,
            bool(project.directory) and f"cd {project.directory}" in configured_test,
            _has_tests(project, projects),
            not project.directory,
            bool(project.setup),
        )

    return sorted(projects, key=rank_project, reverse=True)


def _has_tests(project: Project, projects: Sequence[Project]) -> bool:
    return bool(project.test) or any(
        other.test and other.is_member_of(project) for other in projects
    )


def _select_installed_projects(projects: Sequence[Project]) -> list[Project]:
    """Remove the commands of a secondary project that has nothing to run."""
    return [
        project
        if index == 0
        or project.checks
        or project.workspace_directory is not None
        or _has_tests(project, projects)
        else replace(project, setup=None, lock=None, format=None)
        for index, project in enumerate(projects)
    ]


def _select_listed_projects(
    entries: Sequence[ProjectSettings], files: ProjectFiles, detected: Sequence[Project]
) -> list[Project]:
    """Return the projects of `entries`, after the workspaces that install them."""
    projects = []
    for entry in entries:
        if not files.get_subproject(entry.directory).paths:
            continue
        candidates = [project for project in detected if project.directory == entry.directory]
        main, *others = _sort_main_first(candidates, entry.test or "") or [
            Project(language="", directory=entry.directory)
        ]
        projects += _select_installed_projects(
            [
                replace(main, **_build_overrides(entry)),
                *(_remove_overridden(other, entry) for other in others),
            ]
        )
    listed_directories = {entry.directory for entry in entries}
    workspaces = [
        replace(workspace, test=None, test_files=None, checks=(), format=None)
        for workspace in detected
        if workspace.directory not in listed_directories
        and any(project.is_member_of(workspace) and not project.setup for project in projects)
    ]
    return workspaces + projects


def _apply_top_level_settings(
    settings: RepositorySettings, projects: Sequence[Project]
) -> list[Project]:
    """Replace the projects' commands with a project of no language, at the repository's root."""
    remaining = []
    for project in projects:
        is_setup_configured = project.setup and project.setup.source == SETTINGS_SOURCE
        stripped = _remove_overridden(project, settings)
        if is_setup_configured and settings.setup:
            stripped = replace(stripped, setup=project.setup)
        remaining.append(stripped)
    root = Project(language="", **_build_overrides(settings))
    if settings.test is None and settings.test_files is not None:
        main = next((project for project in remaining if project.test), None)
        remaining = [
            replace(project, test_files=root.test_files) if project is main else project
            for project in remaining
        ]
    has_commands = root.setup or root.test or root.checks or root.format
    return [root, *remaining] if has_commands else remaining


def _build_overrides(settings: CommandSettings) -> dict[str, Any]:
    """Return the fields of Project that `settings` sets."""
    overrides: dict[str, Any] = {}
    if settings.test is not None:
        overrides["test_files"] = None  # The derived one belongs to another command.
    for name in ("setup", "test", "format"):
        if (text := getattr(settings, name)) is not None:
            overrides[name] = SourcedCommand(text, SETTINGS_SOURCE) if text.strip() else None
    if settings.test_files is not None:  # An empty one stays, so that none is derived.
        overrides["test_files"] = SourcedCommand(settings.test_files.strip(), SETTINGS_SOURCE)
    if settings.check is not None:
        texts = filter(str.strip, settings.check)
        overrides["checks"] = tuple(SourcedCommand(text, SETTINGS_SOURCE) for text in texts)
    return overrides


def _remove_overridden(project: Project, settings: CommandSettings) -> Project:
    empty_values: dict[str, Any] = {
        name: () if name == "checks" else None for name in _build_overrides(settings)
    }
    return replace(project, **empty_values)


def _add_test_files(project: Project, files: ProjectFiles) -> Project:
    """Derive a form of `test` that runs selected files, unless that command is complex."""
    test = project.test
    if project.test_files or not test or not re.fullmatch(r"[\w ./=:,{}-]+", test.text):
        return project
    project_files = files.get_subproject(project.directory)
    for ecosystem in ECOSYSTEMS.values():
        if text := ecosystem.derive_test_files_command(project_files, test.text):
            return replace(project, test_files=SourcedCommand(text, "the test command"))
    return project


def _assign_virtual_environments(projects: Sequence[Project]) -> list[Project]:
    """Give each Python project but the first its own environment, as their pins may conflict."""
    directories = [
        project.directory
        for project in projects
        if project.language == "python" and project.setup and project.workspace_directory is None
    ]
    directories.sort(key=bool)  # The root keeps the shared environment.
    paths = {directory: f"{directory}/{VIRTUAL_ENVIRONMENT_NAME}" for directory in directories[1:]}
    assigned = []
    for project in projects:
        is_member = project.workspace_directory is not None
        path = paths.get(str(project.workspace_directory) if is_member else project.directory)
        is_assigned = path and project.language == "python"
        assigned.append(replace(project, virtual_environment=path) if is_assigned else project)
    return assigned
