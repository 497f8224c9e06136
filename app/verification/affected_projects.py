"""Finds the projects of a repository that a change may affect."""

import asyncio
import posixpath
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from app.domain.test_results import CommandStep, TestRun
from app.verification.mentions import find_mentioning_files
from app.workspace.clean_workspace import CleanWorkspace
from app.workspace.detection.discovery import find_projects
from app.workspace.detection.ecosystems import ECOSYSTEMS
from app.workspace.detection.impact import add_dependents, find_enclosed_projects, find_owners
from app.workspace.detection.model import DetectionContext, Project
from app.workspace.path_patterns import is_prose, is_test_side
from app.workspace.test_runner.identities import get_file

MAX_SEARCHED_NAMES = 500


class AffectedProjects(NamedTuple):
    selected: tuple[Project, ...]  # Their tests and checks run.
    omitted: tuple[Project, ...]  # They have tests that the resolved commands may not run.


async def find_affected_projects(
    workspace: CleanWorkspace, base: str, head: str, paths: Collection[str]
) -> AffectedProjects:
    """A changed file that belongs to no project selects every project."""
    resolved, unresolved = await _list_projects(workspace, base, head)
    projects = [*resolved, *unresolved]
    locations = {(project.language, project.directory) for project in projects}
    if len(locations - {("", "")}) < 2:
        return AffectedProjects(tuple(resolved), ())
    changed = [path for path in paths if not is_prose(path)]
    affected = await _trace_changes(workspace, head, changed, projects)
    is_uncertain = not changed or not all(find_owners(path, projects) for path in changed)
    selected = [
        project
        for project in resolved
        if is_uncertain or project.is_repository_wide or _has_same_location(project, affected)
    ]
    omitted = [project for project in unresolved if _has_same_location(project, affected)]
    return AffectedProjects(tuple(selected), tuple(omitted))


def has_run(suite: Project, run: TestRun) -> bool:
    """Return whether `run` included `suite`, or True if that cannot be determined."""
    ecosystem = ECOSYSTEMS[suite.language]
    files = {get_file(name) for name in run.cases or {}}
    if any(suite.contains(file) and ecosystem.matches_path(file) for file in files):
        return True
    steps = [step for step in run.steps if _get_language(step) == suite.language]
    for step in steps:
        has_file_names = bool(step.passed_count or step.failing) and suite.language != "go"
        if step.directory == suite.directory or not (suite.directory or has_file_names):
            return True
        if suite.directory and re.search(
            rf"(?<![\w-]){re.escape(suite.directory)}(?![\w-])", step.command
        ):
            return True
    return not any(map(_get_language, run.steps)) and not run.cases


async def _list_projects(
    workspace: CleanWorkspace, base: str, head: str
) -> tuple[list[Project], list[Project]]:
    """Return the projects that can run, and the suites of `base` and `head` that they lack."""
    settings = workspace.settings
    resolved = list(workspace.commands.projects)
    known = list(workspace.commands.suites)
    unresolved = []
    for commit in (base, head):
        files = await workspace.commit_index.load_project(commit)
        for suite in await asyncio.to_thread(find_projects, files, DetectionContext()):
            if not suite.test or _has_same_location(suite, known):
                continue
            known.append(suite)
            if settings.test is None and not settings.projects and not suite.setup:
                resolved.append(suite)  # The target branch lacks it, but it needs no installation.
            elif settings.test is not None or suite.directory not in settings.project_directories:
                unresolved.append(suite)
    return resolved, unresolved


async def _trace_changes(
    workspace: CleanWorkspace, head: str, paths: Collection[str], projects: Sequence[Project]
) -> set[Project]:
    """Return the owners of `paths`, the projects whose code names one, and their dependents."""
    owners = {owner for path in paths for owner in find_owners(path, projects)}
    affected = find_enclosed_projects(owners, projects)
    words_by_language: dict[str, set[str]] = {"": set()}
    for owner in owners:
        words_by_language[""].update(_list_relative_references(owner.directory))
    for path in paths:
        if "." in path and not is_test_side(path):
            languages = (name for name, other in ECOSYSTEMS.items() if other.matches_path(path))
            words_by_language.setdefault(next(languages, ""), set()).add(posixpath.basename(path))
    for language, words in words_by_language.items():
        if affected.issuperset(project for project in projects if not project.is_repository_wide):
            break
        searched_words = sorted(words)[:MAX_SEARCHED_NAMES]
        for path in await find_mentioning_files(workspace.git, head, searched_words):
            # Within one language, a name such as `index.js` refers to the project's own file.
            affected |= {
                owner
                for owner in find_owners(path, projects)
                if not language or owner.language != language
            }
    return add_dependents(affected, projects)


def _list_relative_references(directory: str) -> list[str]:
    """Return the ways in which another project's code can refer to `directory`."""
    if not directory:
        return []
    parts = directory.split("/")
    return [f"./{directory}", *(f"../{'/'.join(parts[index:])}" for index in range(len(parts)))]


def _has_same_location(project: Project, others: Collection[Project]) -> bool:
    return any(
        other.language == project.language and other.directory == project.directory
        for other in others
    )


def _get_language(step: CommandStep) -> str:
    matching_languages = (
        name
        for name, ecosystem in ECOSYSTEMS.items()
        if ecosystem.tool_pattern.search(step.command)
    )
    return step.language or next(matching_languages, "")
