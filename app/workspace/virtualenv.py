"""Creates the Python virtual environment at /env, and finds the files that no package owns."""

import csv
import os
import posixpath
import re
import shlex
from collections.abc import Collection, Iterator
from importlib.metadata import distribution
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from app.sandbox.mounts import DEPENDENCIES_MOUNT, SYSTEM_PATH, TOOLS_BIN_DIRECTORY
from app.sandbox.sandbox import Sandbox, SandboxSpec
from app.workspace.path_patterns import compile_path_matcher, list_parent_directories
from app.workspace.test_runner.report_parsers import read_regular_file

PIP_SEED_MOUNT = "/run/janitor/seed"
PIP_LAUNCHER = (
    f"#!{DEPENDENCIES_MOUNT}/bin/python\n"
    "import runpy\n"
    "runpy.run_module('pip', run_name='__main__', alter_sys=True)"
)
# Poetry records absolute paths. This matches the part up to the environment's root.
ENVIRONMENT_PREFIX = re.compile(r"^/.*?/(?=lib/python[^/]*/site-packages/|bin/[^/]+$)")
DOWNLOAD_DIRECTORIES = ("cache", "cargo", "go")  # In /env. Their tools validate the contents.

_is_base_environment_file = compile_path_matcher(
    "pyvenv.cfg lib64 python python[23]* pip pip3* [aA]ctivate* deactivate* pydoc.bat __pycache__/ "
    "pip/ pip-*/ _virtualenv.* .lock .gitignore CACHEDIR.TAG"
)
# Any other file that a local package installs is a copy of its source.
_is_editable_install_file = compile_path_matcher(
    "*.pth __editable__* _editable_impl_* *.dist-info/ __pycache__/"
)


def get_pip_seed_mounts() -> dict[Path, str]:
    """Copying the service's pip is ten times faster than ensurepip, which some systems lack."""
    pip = distribution("pip")
    names = ("pip", f"pip-{pip.version}.dist-info")
    return {Path(str(pip.locate_file(name))): f"{PIP_SEED_MOUNT}/{name}" for name in names}


async def build_creation_script(sandbox: Sandbox, spec: SandboxSpec, requires_python: str) -> str:
    """Return a shell command that creates /env with a Python that satisfies `requires_python`."""
    version, python = await _select_python(sandbox, spec, requires_python)
    venv_command = f"{shlex.quote(python)} -I -m venv"
    if version and not _satisfies_specifier(
        version, distribution("pip").metadata["Requires-Python"]
    ):
        return f"{venv_command} {DEPENDENCIES_MOUNT}"
    commands = [
        f"{venv_command} --without-pip {DEPENDENCIES_MOUNT}",
        f"cd {DEPENDENCIES_MOUNT}",
        f"cp -a {PIP_SEED_MOUNT}/* lib/python*/site-packages/",
        f"echo {shlex.quote(PIP_LAUNCHER)} > bin/pip",
        "chmod +x bin/pip",
        "cp bin/pip bin/pip3",
    ]
    return " && ".join(commands)


async def _select_python(
    sandbox: Sandbox, spec: SandboxSpec, requires_python: str
) -> tuple[str, str]:
    """Return the version and path of the workspace's Python.

    If a change requires another version, it is a toolchain's, the service's or the system's.
    """
    workspace_python = f"$(realpath -e {TOOLS_BIN_DIRECTORY}/python3 2>/dev/null)"
    toolchain_pythons = [
        shlex.quote(str(path / "bin/python3")) for path in sandbox.settings.toolchains
    ]
    system_globs = [f"{directory}/python3.[0-9][0-9]" for directory in SYSTEM_PATH]
    candidates = " ".join(
        [workspace_python, *toolchain_pythons, shlex.quote(str(sandbox.python)), *system_globs]
    )
    version_query = "import sys; print('%d.%d.%d' % sys.version_info[:3], sys.executable)"
    script = f'for python in {candidates}; do "$python" -ISc "{version_query}" 2>/dev/null; done'
    completed = await sandbox.run(script, spec, timeout=30)
    for version, python in re.findall(r"(?m)^([\d.]+) (.+)$", completed.output):
        if _satisfies_specifier(version, requires_python):
            return version, python
    return "", str(sandbox.python)  # Pip will then report the required version.


def _satisfies_specifier(version: str, specifier: str) -> bool:
    try:
        return Version(version) in SpecifierSet(specifier)
    except InvalidSpecifier:
        return True


def list_source_derived_files(root: Path) -> list[str]:
    """Return the paths in the environment `root` that no third-party package owns."""
    files = set(_iter_files(root))
    unowned_files = {path for path in files if not _is_base_environment_file(path)}
    for record_path in (path for path in files if path.endswith(".dist-info/RECORD")):
        dist_info = posixpath.dirname(record_path)
        package_files = _read_record(root, record_path) & files
        if not _is_local_package(root, dist_info) or _is_editable(root, dist_info, package_files):
            unowned_files -= package_files
    # A directory without owned files is listed whole, since Python imports even an empty one.
    owned_directories = set()
    for parent in {path[: path.rfind("/") + 1] for path in files - unowned_files}:
        if "__pycache__/" not in parent:
            owned_directories.update(list_parent_directories(parent))
    return sorted({_find_outermost_unowned(path, owned_directories) for path in unowned_files})


def _find_outermost_unowned(path: str, owned_directories: Collection[str]) -> str:
    for directory in list_parent_directories(path):
        if directory not in owned_directories:
            return directory
    return path


def _iter_files(root: Path) -> Iterator[str]:
    for parent, directory_names, file_names in os.walk(root):
        directory = Path(parent).relative_to(root)
        if not directory.parts:
            directory_names[:] = [
                name for name in directory_names if name not in DOWNLOAD_DIRECTORIES
            ]
        symlink_names = [name for name in directory_names if Path(parent, name).is_symlink()]
        prefix = f"{directory}/" if directory.parts else ""
        yield from (prefix + name for name in file_names + symlink_names)


def _read_record(root: Path, record_path: str) -> set[str]:
    """Return the paths, relative to `root`, that a package's RECORD file lists."""
    site_packages = posixpath.dirname(posixpath.dirname(record_path))
    text = read_regular_file(root / record_path).decode(errors="replace")
    try:
        rows = list(csv.reader(text.splitlines()))
    except csv.Error:
        return set()
    paths = (posixpath.normpath(posixpath.join(site_packages, row[0])) for row in rows if row)
    return {ENVIRONMENT_PREFIX.sub("", path) for path in paths}


def _is_local_package(root: Path, dist_info: str) -> bool:
    return b"file:" in read_regular_file(root / dist_info / "direct_url.json")


def _is_editable(root: Path, dist_info: str, package_files: Collection[str]) -> bool:
    entry_points = read_regular_file(root / dist_info / "entry_points.txt").decode(errors="replace")
    scripts = {f"bin/{name}" for name in re.findall(r"(?m)^([^\s=]+) *=", entry_points)}
    return all(path in scripts or _is_editable_install_file(path) for path in package_files)
