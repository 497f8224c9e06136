"""Finds the projects of a repository."""

import posixpath
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from app.workspace.detection.ecosystems import ECOSYSTEMS
from app.workspace.detection.files import ProjectFiles
from app.workspace.detection.model import DetectionContext, Ecosystem, Project
from app.workspace.detection.workflows import is_workflow_file, read_workflows
from app.workspace.path_patterns import compile_path_matcher, is_test, is_test_side

MAX_NESTED_PROJECTS = 200  # For each ecosystem.
MAX_WORKFLOW_FILES = 50

# Examples, fixtures, documentation and vendored code have manifests too.
_is_in_ignored_directory = compile_path_matcher(
    "doc/ docs/ website/ example/ examples/ *[-_]example/ *[-_]examples/ example[-_]*/ sample/ "
    "samples/ demo/ demos/ playground/ playgrounds/ bench/ benches/ benchmark/ benchmarks/ fuzz/ "
    "*fixture/ *fixtures/ __fixtures__/ test[-_]data/ template/ templates/ template-*/ *{{*/ "
    "vendor/ vendored/ _vendor/ third[-_]party/ thirdparty/ 3rdparty/ extern/ external/ deps/ "
    "node_modules/ site-packages/ dist/ .*/"
)


def select_files_to_read(
    paths: Collection[str], listed_directories: Collection[str] = ()
) -> list[str]:
    """Return those of a commit's `paths` whose content detection needs."""
    root = ProjectFiles(paths, {})
    selected = sorted(filter(is_workflow_file, paths))[:MAX_WORKFLOW_FILES]
    for ecosystem in ECOSYSTEMS.values():
        for directory in _list_candidate_directories(paths, ecosystem, listed_directories):
            names = ecosystem.select_files(root.get_subproject(directory).paths)
            selected += [posixpath.join(directory, name) for name in names]
    return [path for path in dict.fromkeys(selected) if path in paths]


def find_projects(
    files: ProjectFiles, context: DetectionContext, listed_directories: Collection[str] = ()
) -> list[Project]:
    """Return the projects of the repository `files`. A workspace precedes its members.

    `listed_directories` are examined even if they would be ignored or have no manifest.
    """
    workflows = read_workflows(files)
    projects = []
    for ecosystem in ECOSYSTEMS.values():
        found = []
        workspaces_by_member: dict[str, Project] = {}
        for directory in _list_candidate_directories(files.paths, ecosystem, listed_directories):
            directory_context = replace(context, steps=workflows.get_steps(directory))
            project = ecosystem.detect(files.get_subproject(directory), directory_context)
            if project is None:
                continue
            project = replace(project, directory=directory)
            if workspace := workspaces_by_member.get(directory):
                project = _join_workspace(project, workspace, directory in listed_directories)
            for member in project.members:
                workspaces_by_member.setdefault(posixpath.join(directory, member), project)
            found.append(project)
        projects += [
            replace(project, test=None, test_files=None)
            if _has_only_nested_tests(project, found, files)
            else project
            for project in found
        ]
    return projects


def matches_language(project: Project, path: str) -> bool:
    """Return whether `path` is a source or a manifest. Any is, if the language is unknown."""
    return not project.language or ECOSYSTEMS[project.language].matches_path(path)


def _join_workspace(member: Project, workspace: Project, is_listed: bool) -> Project:
    member = replace(member, setup=None, lock=None, workspace_directory=workspace.directory)
    if workspace.tests_members and not is_listed:
        return replace(member, test=None, test_files=None)
    return member


def _has_only_nested_tests(
    project: Project, projects: Sequence[Project], files: ProjectFiles
) -> bool:
    """A Python runner collects every test below its directory, even those of another project."""
    if project.language != "python" or project.tests_members:
        return False
    nested = [
        other
        for other in projects
        if other.test and other is not project and project.encloses(other)
    ]
    return bool(nested) and all(
        any(other.contains(path) for other in nested)
        for path in files.paths
        if path.endswith(".py") and project.contains(path) and is_test(path)
    )


def _list_candidate_directories(
    paths: Iterable[str], ecosystem: Ecosystem, listed_directories: Collection[str]
) -> list[str]:
    suffixes = tuple(f"/{name}" for name in ecosystem.manifests)
    directories = {
        posixpath.dirname(path)
        for path in paths
        if path.endswith(suffixes)
        and not is_test_side(path)
        and not _is_in_ignored_directory(path.lower())
    }
    by_depth = sorted(directories, key=lambda directory: (directory.count("/"), directory))
    return sorted({"", *by_depth[:MAX_NESTED_PROJECTS], *listed_directories})
