"""Decides whether a change to a manifest can make a lock file out of date."""

import posixpath
import re
from collections.abc import Iterable, Iterator

from app.workspace.detection.ecosystems import ECOSYSTEMS
from app.workspace.detection.files import ProjectFiles
from app.workspace.detection.model import Project

WORKSPACE_FILES = ("pnpm-workspace.yaml", "uv.toml", "go.work")
# Lock files also record the project's own name and version.
LOCKED_KEY = re.compile(
    r"(?i).*(dependenc|catalog).*|workspaces?|packages|overrides|resolutions|sources?|index|patch"
    r"|features|extras|requires-python|name|version"
)
MAX_KEY_DEPTH = 6


def select_manifests(project: Project, paths: Iterable[str]) -> list[str]:
    """Return those of `paths` that the lock file of `project` is generated from."""
    names = (*ECOSYSTEMS[project.language].manifests, *WORKSPACE_FILES)
    return [
        path
        for path in paths
        if posixpath.basename(path) in names
        and project.contains(path)
        and (project.members or posixpath.dirname(path) == project.directory)
    ]


def has_changed_dependencies(path: str, old_text: str, new_text: str) -> bool:
    """Any change to a manifest counts, unless it is data and only its other settings change."""
    if not path.endswith((".json", ".toml", ".yaml")):
        return old_text != new_text
    return _read_locked_values(path, old_text) != _read_locked_values(path, new_text)


def _read_locked_values(path: str, text: str) -> dict[tuple[str, ...], object]:
    return dict(_iter_locked_values(ProjectFiles([path], {path: text}).get_value(path), ()))


def _iter_locked_values(
    table: object, parent_keys: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], object]]:
    if not isinstance(table, dict) or len(parent_keys) > MAX_KEY_DEPTH:
        return
    for key, value in table.items():
        if LOCKED_KEY.fullmatch(key):
            yield (*parent_keys, key), value
        elif key != "scripts":
            yield from _iter_locked_values(value, (*parent_keys, key))
