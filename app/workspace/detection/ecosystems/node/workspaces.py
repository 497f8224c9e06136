"""Finds the members of a workspace, and what its root does for them."""

import posixpath
import re
from collections.abc import Sequence
from functools import lru_cache

from app.workspace.detection.ecosystems.node import builds
from app.workspace.detection.ecosystems.node.scripts import ScriptExpander, ScriptTask
from app.workspace.detection.files import ProjectFiles
from app.workspace.detection.workflows import WorkflowStep


@lru_cache(maxsize=8)  # It is called once for each workspace member.
def list_members(files: ProjectFiles) -> tuple[str, ...]:
    patterns = (
        files.get_list("pnpm-workspace.yaml", "packages")
        or files.get_list("package.json", "workspaces")
        or files.get_list("package.json", "workspaces", "packages")
    )
    return files.match_directories(patterns, "package.json") if patterns else ()


def list_member_files(files: ProjectFiles) -> list[ProjectFiles]:
    return [files.get_subproject(member) for member in list_members(files)]


def find_root(files: ProjectFiles) -> ProjectFiles:
    """Return the workspace of which `files` is a member, or else `files`."""
    for ancestor in files.list_ancestors():
        if posixpath.relpath(files.directory, ancestor.directory or ".") in list_members(ancestor):
            return ancestor
    return files


def has_tested_member(files: ProjectFiles) -> bool:
    return any(
        name.startswith("test")
        for member in list_member_files(files)
        for name in member.get_table("package.json", "scripts")
    )


def is_testing_members(files: ProjectFiles, task: ScriptTask) -> bool:
    """Return whether the root's runner finds the members' tests. If unsure, those run too."""
    members = list_members(files)
    if not members or task.has_role("members") or not task.has_role("test"):
        return False
    configurations = builds.read_test_configuration_texts(files)
    lists_projects = any(re.search(r"\bprojects\b", text) for text in configurations)
    prefixes = tuple(f"{member}/" for member in members)
    test_files = builds.list_test_files(files.paths)
    return lists_projects or all(path.startswith(prefixes) for path in test_files)


def find_member_builds(
    files: ProjectFiles,
    expander: ScriptExpander,
    steps: Sequence[WorkflowStep],
    test_task: ScriptTask | None,
) -> list[ScriptTask]:
    """Return the builds whose output the members import from each other."""
    if not any(map(builds.has_built_entry_point, list_member_files(files))):
        return []
    if ci_builds := builds.find_ci_builds(expander, steps):
        return ci_builds
    if test_task is None:
        return []
    if own_builds := test_task.select(lambda leaf: leaf.role == "build"):
        return own_builds
    # These build a package's dependencies before its tests.
    uses_task_runner = any(
        re.search(r"\b(?:turbo|nx)\b", leaf.text) for leaf in test_task.iterate_leaves()
    )
    if uses_task_runner and "build" in expander.scripts:
        return [expander.expand_script("build")]
    return []
