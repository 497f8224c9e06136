"""Chooses a Python for a project that pins none: one that its dependencies have wheels for."""

import re
from collections import defaultdict

from app.workspace.detection.files import ProjectFiles
from app.workspace.detection.workflows import read_workflows
from app.workspace.toolchains.versions import ANY_VERSION, VersionRange

LOCK_FILES = ("uv.lock", "poetry.lock", "pdm.lock")
MANIFESTS = ("pyproject.toml", "setup.cfg", "setup.py")
PYTHON_FILES = (*MANIFESTS, *LOCK_FILES, "tox.ini", "Dockerfile")
MIN_PREFERRED_MINOR = 9  # Current test tools do not install on older versions.
CLASSIFIER_PATTERN = r"Python :: 3\.(\d\d?)\b"
# For each file, a pattern whose group is a minor version that the project runs on.
SUPPORTED_MINOR_PATTERNS = {
    **dict.fromkeys(MANIFESTS, CLASSIFIER_PATTERN),
    "tox.ini": r"\bpy3\.?(\d\d?)\b",
    "Dockerfile": r"(?im)^FROM +\S*python:3\.(\d\d?)\b",
}
WHEEL_PATTERN = re.compile(r"""[/"](\w+)-[\w.!+]+-cp3(\d\d?)-(cp3\d+|abi3)-manylinux""")


def read_required_range(files: ProjectFiles) -> tuple[VersionRange, str]:
    """Return the versions that the project declares that it runs on, and the declaring file."""
    declarations = [(files.get_value("pyproject.toml", "project", "requires-python"), MANIFESTS[0])]
    for path in ("setup.cfg", "setup.py"):
        pattern = r"""python_requires *= *["']?([<>=!~][^"'#\r\n]*)"""
        declarations += [(text, path) for text in re.findall(pattern, files.texts.get(path, ""))]
    for text, path in declarations:
        if version_range := VersionRange.parse(text, is_pep440=True):
            return version_range, path
    text = files.get_value("pyproject.toml", "tool", "poetry", "dependencies", "python")
    version_range = VersionRange.parse(text) or VersionRange.parse(text, is_pep440=True)
    return (version_range, "pyproject.toml") if version_range else (ANY_VERSION, "")


def find_preferred_range(files: ProjectFiles) -> tuple[VersionRange, str]:
    """Return the versions that the project is known to work on, and the file that shows it."""
    minors, source = _find_supported_minors(files)
    for path in LOCK_FILES:
        if newest_minor := _find_newest_minor_with_wheels(files.texts.get(path, "")):
            minors = {minor for minor in minors if minor <= newest_minor}
            if not minors:
                return VersionRange(f">=3.{MIN_PREFERRED_MINOR} <=3.{newest_minor}"), path
    if not minors:
        return ANY_VERSION, ""
    minors = {max(minor, MIN_PREFERRED_MINOR) for minor in minors}
    return VersionRange(" || ".join(f"3.{minor}" for minor in sorted(minors))), source


def _find_supported_minors(files: ProjectFiles) -> tuple[set[int], str]:
    workflows = read_workflows(files)
    ci_versions = [
        *workflows.list_input_values("actions/setup-python", "python-version"),
        *workflows.list_input_values("astral-sh/setup-uv", "python-version"),
        *workflows.list_input_values("pdm-project/setup-pdm", "python-version"),
    ]
    # This omits PyPy, and versions such as `3.16-dev` that CI allows to fail.
    if minors := re.findall(r"(?m)^ *3\.(\d\d?)(?:\.\w+)? *$", "\n".join(ci_versions)):
        return set(map(int, minors)), "the CI workflow"
    for path, pattern in SUPPORTED_MINOR_PATTERNS.items():
        if minors := re.findall(pattern, files.texts.get(path, "")):
            return set(map(int, minors)), path
    return set(), ""


def _find_newest_minor_with_wheels(lock_text: str) -> int | None:
    """Return the newest minor version for which every compiled package in a lock has a wheel."""
    newest_minors: dict[str, int] = defaultdict(int)
    stable_abi_packages = set()
    for package, minor, abi in WHEEL_PATTERN.findall(lock_text):
        newest_minors[package.lower()] = max(newest_minors[package.lower()], int(minor))
        if abi == "abi3":
            stable_abi_packages.add(package.lower())
    # A package with wheels only for old versions is a backport, which newer ones do not install.
    limits = [
        minor
        for package, minor in newest_minors.items()
        if package not in stable_abi_packages and minor > MIN_PREFERRED_MINOR
    ]
    return min(limits, default=None)
