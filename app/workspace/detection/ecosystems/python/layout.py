"""Finds which directories are Python projects, and which tests belong to each."""

import posixpath
from collections.abc import Iterable

from app.workspace.detection.ecosystems.python.manifest import PYPROJECT
from app.workspace.detection.files import ProjectFiles
from app.workspace.path_patterns import is_auxiliary, is_test, is_test_side

PACKAGE_FILES = (PYPROJECT, "setup.py")
PROJECT_FILES = (*PACKAGE_FILES, "requirements.txt", "Pipfile")


def is_project(files: ProjectFiles) -> bool:
    """Return False if a manifest's name in `files` does not make that directory a project."""
    is_listed_in_settings = not any(name in files.paths for name in PROJECT_FILES)
    if not files.directory or is_listed_in_settings or _is_installable(files):
        return True
    if "__init__.py" in files.paths:
        return False
    return not any(map(_is_installable, files.list_ancestors())) and (
        "requirements.txt" in files.paths or "Pipfile" in files.paths
    )


def list_nested_projects(files: ProjectFiles) -> list[str]:
    """Return the subdirectories that are projects with tests of their own."""
    suffixes = tuple(f"/{name}" for name in PROJECT_FILES)
    directories = {
        posixpath.dirname(path)
        for path in files.paths
        if path.endswith(suffixes) and not is_test_side(path) and not is_auxiliary(path)
    }
    return [
        directory
        for directory in sorted(directories)
        if is_project(files.get_subproject(directory))
        and list_tests(files.get_subproject(directory).paths)
    ]


def list_tests(paths: Iterable[str]) -> list[str]:
    return sorted(path for path in paths if path.endswith(".py") and is_test(path))


def list_workspace_members(files: ProjectFiles) -> tuple[str, ...]:
    keys = (PYPROJECT, "tool", "uv", "workspace")
    exclusions = [f"!{pattern}" for pattern in files.get_list(*keys, "exclude")]
    return files.match_directories([*files.get_list(*keys, "members"), *exclusions], PYPROJECT)


def has_path(files: ProjectFiles, path: str) -> bool:
    """Return whether `path` is a file or a directory of the project."""
    prefix = f"{path}/"
    return path in files.paths or any(other.startswith(prefix) for other in files.paths)


def _is_installable(files: ProjectFiles) -> bool:
    has_setup_script = "setup.py" in files.paths and "__init__.py" not in files.paths
    pyproject = files.get_table(PYPROJECT)
    return (
        has_setup_script
        or bool({"project", "build-system", "dependency-groups"} & pyproject.keys())
        or bool(files.get_table(PYPROJECT, "tool", "poetry"))
    )
