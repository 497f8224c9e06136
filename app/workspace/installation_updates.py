"""Decides whether setup may start from an older installation, after versions have changed.

The result must be what a fresh installation would be. So the package manager must be one that
replaces a package whose pinned version differs, and no package may have become unnecessary.
"""

import posixpath
import re
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from app.workspace.path_patterns import compile_path_matcher
from app.workspace.test_runner.report_parsers import read_regular_file


class TextChange(NamedTuple):
    old: str
    new: str


class _LockFormat(NamedTuple):
    install_pattern: str  # A command that installs exactly the locked versions.
    manifest: str
    is_safe_change: Callable[[TextChange], bool]


# A command with a condition may skip its installation if it finds the older one.
_CONDITION = re.compile(r"(?:^|[\n;&|({!])\s*(?:if|test|\[\[?)\s")
_PIP_INSTALL = re.compile(r"\bpip3? install\b")
_PIN = re.compile(r"(?m)^([\w.\[\], -]+==)[\w.+!]+(?=[\s;]|$)")
_HASH_OR_COMMENT = re.compile(r"\\\r?\n|--hash[= ]\S+|(?:^|(?<=\s))#.*")
_REQUIREMENT = re.compile(r"(?m)^Requires-Dist: *([\w.-]+)(.*)")
_DIST_INFO = "lib/python*/site-packages/*.dist-info"
_VERSION_FIELDS = frozenset(
    ["version", "sdist", "wheels", "files", "metadata", "description", "python-versions", "extras"]
)
_is_requirements_file = compile_path_matcher("*requirements*.txt *constraints*.txt requirements/")


def _has_same_packages(change: TextChange) -> bool:
    """Return whether two TOML lock files have the same packages, with the same dependencies."""

    def list_packages(text: str) -> list[dict[str, object]]:
        return [
            {name: value for name, value in package.items() if name not in _VERSION_FIELDS}
            for package in tomllib.loads(text)["package"]
        ]

    try:
        return list_packages(change.old) == list_packages(change.new)
    except ValueError, LookupError, TypeError, AttributeError, RecursionError:
        return False


def _accept_change(_: TextChange) -> bool:
    """The tool removes, or never uses, a package that is no longer locked."""
    return True


_LOCK_FORMATS = {
    "uv.lock": _LockFormat(r"\buv sync\b", "pyproject.toml", _has_same_packages),
    "poetry.lock": _LockFormat(r"\bpoetry\S* install\b", "pyproject.toml", _has_same_packages),
    "pnpm-lock.yaml": _LockFormat(r"\bpnpm install\b", "package.json", _accept_change),
    "yarn.lock": _LockFormat(r"\byarn install\b", "package.json", _accept_change),
    # `npm ci` deletes `node_modules` first, so it gains nothing.
    "package-lock.json": _LockFormat(r"\bnpm install\b", "package.json", _accept_change),
    "go.sum": _LockFormat(r"\bgo mod download\b", "go.mod", _accept_change),
    "Cargo.lock": _LockFormat(r"\bcargo fetch\b", "Cargo.toml", _accept_change),
}


def can_update_installation(setup: str, changes: Mapping[str, TextChange]) -> bool:
    """Return whether `setup` applies `changes`, by path, to an installation of the old texts."""
    if not changes or _CONDITION.search(setup):
        return False
    return all(_is_safe_change(setup, path, changes) for path in changes)


def _is_safe_change(setup: str, path: str, changes: Mapping[str, TextChange]) -> bool:
    change = changes[path]
    if not (change.old and change.new):  # It was added or deleted, or it is too large to read.
        return False
    if _is_requirements_file(path):
        return bool(_PIP_INSTALL.search(setup)) and _mask_pins(change.old) == _mask_pins(change.new)
    directory, name = posixpath.split(path)
    for lock_name, lock_format in _LOCK_FORMATS.items():
        has_new_lock = posixpath.join(directory, lock_name) in changes
        if not (has_new_lock and re.search(lock_format.install_pattern, setup)):
            continue
        if name == lock_name:
            return lock_format.is_safe_change(change)
        if name == lock_format.manifest:
            return _mask_numbers(change.old) == _mask_numbers(change.new)
    return False


def _mask_pins(requirements: str) -> list[str]:
    return _PIN.sub(r"\1", _HASH_OR_COMMENT.sub("", requirements)).split()


def _mask_numbers(manifest: str) -> list[str]:
    """A line about Python can select another interpreter, so its numbers are kept."""
    return [
        line if "python" in line else re.sub(r"\d+", "0", line) for line in manifest.split("\n")
    ]


def has_orphaned_package(old_environment: Path, new_environment: Path) -> bool:
    """Return whether an update kept a Python package that only the replaced version required."""
    dropped = _list_requirements(old_environment) - _list_requirements(new_environment)
    installed_names = {
        canonicalize_name(path.name.partition("-")[0]) for path in new_environment.glob(_DIST_INFO)
    }
    return any(name in installed_names for name, _, _ in dropped)


def _list_requirements(environment: Path) -> set[tuple[str, str, str]]:
    """Return the name, extras and marker of each requirement of the installed packages."""
    requirements: set[tuple[str, str, str]] = set()
    for directory in environment.glob(_DIST_INFO):
        metadata = read_regular_file(directory / "METADATA").decode(errors="replace")
        for name, rest in _REQUIREMENT.findall(metadata):
            specifier, _, marker = rest.partition(";")
            requirements.add(
                (canonicalize_name(name), specifier.rpartition("]")[0], marker.strip())
            )
    return requirements
