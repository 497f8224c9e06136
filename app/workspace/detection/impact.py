"""Decides which projects a changed file can affect."""

from collections.abc import Collection, Iterable, Sequence

from app.workspace.detection.discovery import matches_language
from app.workspace.detection.model import Project

# Projects of other languages load these as native extensions.
NATIVE_LANGUAGES = ("rust",)


def find_owners(path: str, projects: Iterable[Project]) -> set[Project]:
    """Return the innermost project of the file's language, and the subproject containing it."""
    enclosing = sorted(
        (
            project
            for project in projects
            if project.contains(path) and not project.is_repository_wide
        ),
        key=lambda project: -len(project.directory),
    )
    owners = [project for project in enclosing if matches_language(project, path)][:1]
    innermost_directory = enclosing[0].directory if enclosing else ""
    if innermost_directory and not any(owner.directory == innermost_directory for owner in owners):
        owners += [project for project in enclosing if project.directory == innermost_directory]
    return set(owners)


def find_enclosed_projects(
    owners: Collection[Project], projects: Iterable[Project]
) -> set[Project]:
    """A project may use the code and configuration of an enclosing project of its language."""
    return {
        project
        for project in projects
        if any(owner.language == project.language and owner.encloses(project) for owner in owners)
    }


def add_dependents(affected: Collection[Project], projects: Sequence[Project]) -> set[Project]:
    """Return `affected`, and the projects that use one of them, directly or not."""
    result = set(affected)
    pending = list(affected)
    while pending:
        used = pending.pop()
        dependents = {project for project in projects if _can_use(project, used)} - result
        result |= dependents
        pending += dependents
    return result


def _can_use(project: Project, other: Project) -> bool:
    if project.language == other.language:
        return other.name in project.dependencies or project.encloses(other)
    return other.language in NATIVE_LANGUAGES and project.encloses(other)
