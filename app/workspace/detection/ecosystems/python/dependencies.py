"""Selects the extras, groups and requirements that a project's tests need."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from packaging.utils import canonicalize_name

from app.workspace.detection.ecosystems.python.manifest import (
    DependencyLists,
    PythonManifest,
    get_requirement_name,
    get_requirement_names,
)
from app.workspace.detection.ecosystems.python.recipe import ALL, Recipe
from app.workspace.detection.ecosystems.python.runner import read_pytest_settings
from app.workspace.detection.files import ProjectFiles
from app.workspace.path_patterns import is_test_side

TEST_NAMES = ("test", "tests", "testing")
DEVELOPMENT_NAMES = ("dev", "develop", "development", "local")
BASE_NAMES = ("", "base")
# CI installs these to manage environments or to upload reports. The tests do not need them.
CI_TOOL = re.compile(
    r"pip|pipx|pipenv|wheel|uv|poetry.*|pdm|hatch|tox.*|nox|build|twine|pre-commit|codecov"
    r"|(python-)?coveralls|pytest-github-actions-annotate-failures"
)
UNRELATED_FILE = re.compile(r"\b(docs?|packaging|release|publish)\b")
NON_RUNTIME_EXTRA = re.compile(
    r"(?i)all|.*(dev|doc|lint|typ|mypy|style|bench|build|release|publish|min|example|test).*"
)
# Inferred extras must not install these multi-gigabyte packages.
LARGE_PACKAGE = re.compile(r"torch.*|tensorflow.*|jax.*|cupy.*|nvidia.*|pyspark|ray|vllm|mxnet")
PIN = re.compile(r"[^;]*[=~]=")
PYTEST_PLUGINS = {
    "pytest-cov": r"--(no-)?cov\b",
    "pytest-xdist": r"(?<![\w-])-n ?(auto|\d)|--numprocesses|--dist\b",
    "pytest-asyncio": r"asyncio[_-]mode|mark\.asyncio",
    "pytest-django": r"(?i)django_settings_module|--ds\b|mark\.django_db",
    "pytest-timeout": r"--timeout\b",
    "pytest-mock": r"[(,]\s*mocker\b",
}


@dataclass
class DependencySelection:
    extras: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    requirements_files: list[str] = field(default_factory=list)
    constraints_files: list[str] = field(default_factory=list)
    requirements: list[str] = field(default_factory=list)
    # The tests seem to use these. A failure to install them is no failure of setup.
    guessed_extras: list[str] = field(default_factory=list)

    def list_declared_requirements(self, manifest: PythonManifest) -> list[str]:
        """Return the requirements that the project and the selected lists provide."""
        lists = (
            manifest.dependencies,
            *(manifest.extras[name] for name in self.extras),
            *(manifest.groups[name] for name in self.groups),
            *(manifest.requirements_files.get(path, []) for path in self.requirements_files),
        )
        return [requirement for requirements in lists for requirement in requirements]


def select_dependencies(
    files: ProjectFiles, manifest: PythonManifest, recipe: Recipe | None, programs: Iterable[str]
) -> DependencySelection:
    """Return what the tests need. `programs` are the packages that the test command calls."""
    selection = _read_recipe(files, manifest, recipe) if recipe else DependencySelection()
    _add_conventional_lists(selection, manifest)
    programs = list(programs)
    if "pytest" in programs:
        _add_list_with_pytest(selection, manifest)
        programs += _list_pytest_plugins(files)
    declared_requirements = selection.list_declared_requirements(manifest)
    declared_names = get_requirement_names(declared_requirements)
    # A matrix names several versions of one package, and the last is usually the newest.
    requirements = {
        get_requirement_name(requirement): requirement
        for requirement in [*programs, *selection.requirements]
        if not (requirement in programs and requirement in declared_names)
    }
    # CI may replace a pinned version in a later step. In one installation they would conflict.
    pinned_names = get_requirement_names(filter(PIN.match, declared_requirements))
    for name in (manifest.name, *pinned_names):
        requirements.pop(name, None)
    selection.requirements = list(requirements.values())
    selection.guessed_extras = _guess_extras(files, manifest, selection)
    return selection


def _read_recipe(
    files: ProjectFiles, manifest: PythonManifest, recipe: Recipe
) -> DependencySelection:
    extras = list(recipe.extras)
    for requirement in recipe.requirements:
        if get_requirement_name(requirement) == manifest.name:
            extras += re.findall(r"[\w.-]+", requirement.partition("[")[2])
    return DependencySelection(
        extras=_find_keys(manifest.extras, manifest.extras if ALL in extras else extras),
        groups=_find_keys(manifest.groups, recipe.groups),
        requirements_files=[
            path
            for path in _list_existing_paths(files, recipe.requirements_files)
            if not UNRELATED_FILE.search(path)
        ],
        constraints_files=_list_existing_paths(files, recipe.constraints_files),
        requirements=[
            requirement
            for requirement in recipe.requirements
            if not CI_TOOL.fullmatch(get_requirement_name(requirement))
            and requirement not in files.paths
        ],
    )


def _find_keys(lists: DependencyLists, names: Iterable[str]) -> list[str]:
    normalized_names = set(map(canonicalize_name, names))
    return [key for key in lists if canonicalize_name(key) in normalized_names]


def _list_existing_paths(files: ProjectFiles, paths: Iterable[str]) -> list[str]:
    return [path for path in dict.fromkeys(paths) if path in files.paths]


def _find_files(manifest: PythonManifest, names: Iterable[str]) -> list[str]:
    """Return the requirements files for one of `names`, such as `dev-requirements.txt` for dev."""
    return [
        path
        for path in manifest.requirements_files
        if re.sub(r"requirements|reqs|\.txt$", "", path).strip("-_./") in names
    ]


def _add_conventional_lists(selection: DependencySelection, manifest: PythonManifest) -> None:
    """Add the lists that are named for tests, or else those for development."""
    has_recipe_lists = bool(selection.groups or selection.requirements_files)
    if not has_recipe_lists and not (manifest.is_package and selection.requirements):
        selection.requirements_files += _find_files(manifest, BASE_NAMES)
    for names in (TEST_NAMES, DEVELOPMENT_NAMES):
        extras = _find_keys(manifest.extras, names)[:1]
        groups = _find_keys(manifest.groups, names)[:1]
        paths = [] if has_recipe_lists else _find_files(manifest, names)
        selection.extras += [name for name in extras if name not in selection.extras]
        selection.groups += [name for name in groups if name not in selection.groups]
        selection.requirements_files += paths
        if extras or groups or paths or has_recipe_lists or selection.requirements:
            return


def _add_list_with_pytest(selection: DependencySelection, manifest: PythonManifest) -> None:
    """If nothing selected has pytest, add the shortest list that has: its plugins are there too."""
    requirements = [*selection.list_declared_requirements(manifest), *selection.requirements]
    if any(name.startswith("pytest") for name in get_requirement_names(requirements)):
        return
    for lists, selected_names in (
        (manifest.groups, selection.groups),
        (manifest.extras, selection.extras),
        (manifest.requirements_files, selection.requirements_files),
    ):
        sizes = {
            name: len(items)
            for name, items in lists.items()
            if "pytest" in get_requirement_names(items)
        }
        if sizes:
            selected_names.append(min(sizes, key=sizes.__getitem__))
            return


def _read_test_samples(files: ProjectFiles) -> str:
    return "\n".join(
        text
        for path, text in files.texts.items()
        if path.endswith("conftest.py") or (path.endswith(".py") and is_test_side(path))
    )


def _list_pytest_plugins(files: ProjectFiles) -> list[str]:
    settings = str(read_pytest_settings(files))
    marks = " ".join(re.findall(r"mark\.\w+|[(,]\s*mocker\b", _read_test_samples(files)))
    return [
        plugin
        for plugin, pattern in PYTEST_PLUGINS.items()
        if re.search(pattern, settings) or re.search(pattern, marks)
    ]


def _guess_extras(
    files: ProjectFiles, manifest: PythonManifest, selection: DependencySelection
) -> list[str]:
    """Return the extras with a missing package, if the tests name that package or the extra."""
    test_paths = " ".join(path for path in files.paths if is_test_side(path))
    path_words = set(re.findall(r"[a-z\d]+", test_paths.lower()))
    words = path_words | set(re.findall(r"\w+", _read_test_samples(files).lower()))
    requirements = [*selection.list_declared_requirements(manifest), *selection.requirements]
    installed_names = get_requirement_names(requirements) | {manifest.name}
    extras = []
    for extra, extra_requirements in manifest.extras.items():
        names = get_requirement_names(extra_requirements) - installed_names
        is_excluded = NON_RUNTIME_EXTRA.fullmatch(extra) or any(map(LARGE_PACKAGE.fullmatch, names))
        if is_excluded or not names:
            continue
        modules = {re.sub(r"^py(thon-)?", "", name).replace("-", "_") for name in names}
        if extra.lower() in path_words or (names | modules) & words:
            extras.append(extra)
    return extras
