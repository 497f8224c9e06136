"""Finds the Python source directories that an installed copy would shadow."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from pathlib import Path

from app.sandbox.mounts import TREE_MOUNT
from app.workspace.path_patterns import is_auxiliary, is_test_side
from app.workspace.test_runner.report_parsers import read_regular_file

PYTHON_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg")
SYSTEM_PREFIXES = (Path("/usr"), Path("/usr/local"))


def find_shadowed_roots(
    paths: Collection[str], dependencies: Path, toolchains: Iterable[Path]
) -> list[str]:
    """Return the sandbox directories that hold a top-level module which is also installed.

    `paths` are the tree's files. A module that setup installed from the tree into `dependencies`
    is excluded: it is rebuilt for each commit, and may have compiled parts.
    """
    modules = list(_find_top_level_modules(paths))
    if not modules:
        return []
    prefixes = [dependencies, *toolchains]
    if not (dependencies / "pyvenv.cfg").exists():
        prefixes += SYSTEM_PREFIXES
    entries = (entry for prefix in prefixes for entry in prefix.glob("lib/python*/*-packages/*"))
    installed = {_get_module_name(entry.name) for entry in entries} - _find_local_modules(
        dependencies
    )
    roots = {root for root, name in modules if name.lower() in installed and ":" not in root}
    return [posixpath.join(TREE_MOUNT, root).rstrip("/") for root in sorted(roots)]


def _find_top_level_modules(paths: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yield (directory, module name) for each project directory and its direct subdirectories."""
    manifests = (path for path in paths if path.endswith(PYTHON_MANIFESTS))
    projects = {""}.union(
        posixpath.dirname(path)
        for path in manifests
        if posixpath.basename(path) in PYTHON_MANIFESTS
    )

    @cache
    def is_source_root(root: str) -> bool:
        is_candidate = (
            posixpath.dirname(root) in projects
            or root in projects
            or posixpath.basename(root) == "src"
        )
        return is_candidate and posixpath.join(root, "__init__.py") not in paths

    for path in paths:
        if not path.endswith(".py"):
            continue
        root, _, name = path.removesuffix("/__init__.py").removesuffix(".py").rpartition("/")
        if is_source_root(root) and not (
            name == "setup" or is_test_side(path) or is_auxiliary(path)
        ):
            yield root, name


def _get_module_name(entry_name: str) -> str:
    """`cart.py`, `cart/` and `cart-1.0.dist-info/` all give `cart`."""
    return re.split(r"[-./,]", entry_name)[0].lower()


def _find_local_modules(dependencies: Path) -> set[str]:
    names: set[str] = set()
    for origin in dependencies.glob("lib/python*/site-packages/*.dist-info/direct_url.json"):
        if f"file://{TREE_MOUNT}".encode() in read_regular_file(origin):
            records = (
                read_regular_file(origin.with_name("RECORD")).decode(errors="replace").splitlines()
            )
            names.update(map(_get_module_name, records))
    return names
