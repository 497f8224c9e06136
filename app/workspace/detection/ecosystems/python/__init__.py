"""Derives the commands of a Python project."""

import re
from collections.abc import Collection

from app.workspace.detection.ecosystems.python import layout
from app.workspace.detection.ecosystems.python.checks import PRE_COMMIT_FILE, derive_checks
from app.workspace.detection.ecosystems.python.dependencies import select_dependencies
from app.workspace.detection.ecosystems.python.installation import (
    LOCK_FILES,
    NO_BYTECODE,
    Installer,
    format_install_command,
    ignore_failure,
    list_build_commands,
)
from app.workspace.detection.ecosystems.python.manifest import (
    PACKAGE_MANIFESTS,
    get_requirement_names,
    list_requirements_files,
    read_manifest,
)
from app.workspace.detection.ecosystems.python.recipe import Recipe
from app.workspace.detection.ecosystems.python.recipe_ranking import (
    find_test_environment,
    list_recipes,
)
from app.workspace.detection.ecosystems.python.runner import (
    derive_runner_command,
    derive_test_files_command,
)
from app.workspace.detection.files import ProjectFiles
from app.workspace.detection.model import DetectionContext, Ecosystem, Project, SourcedCommand
from app.workspace.path_patterns import compile_path_matcher

MAX_TEST_SAMPLES = 12
MAX_SCRIPTS = 10
PYTHON_TOOLS = re.compile(r"\b(python[\d.]*|pip3?|pytest|uvx?|poetry|pdm|pipenv|hatch|tox|nox)\b")
CONFIGURATION_FILES = (
    "tox.ini tox.toml noxfile.py hatch.toml uv.toml Pipfile Makefile pytest.ini pytest.toml "
    "mypy.ini .mypy.ini conftest.py tests/conftest.py tests/utils.py tests/settings.py"
)
SCRIPT = re.compile(
    r"(?:\.?\w+/)?(?:run[-_]?)?(?:tests?|install|check|lint)(?:\.sh)?|(?:\w+/)?manage\.py"
)
# The packages that a test command may call by name.
TEST_PROGRAM = re.compile(r"(?<![\w./-])(pytest|coverage|tox|nox)(?![\w./-])")
TOX_CALL = re.compile(r"(python3? -m )?tox( [\w .,=-]+)?")


def select_files(paths: Collection[str]) -> list[str]:
    tests = layout.list_tests(paths)
    if not tests and not any(name in paths for name in layout.PROJECT_FILES):
        return []
    stride = len(tests) // MAX_TEST_SAMPLES + 1
    return [
        *PACKAGE_MANIFESTS,
        *CONFIGURATION_FILES.split(),
        *LOCK_FILES.values(),
        PRE_COMMIT_FILE,
        *list_requirements_files(paths),
        *sorted(filter(SCRIPT.fullmatch, paths))[:MAX_SCRIPTS],
        *tests[::stride],
    ]


def detect_project(files: ProjectFiles, context: DetectionContext) -> Project | None:
    if not layout.is_project(files) or not any(map(_is_python_path, files.paths)):
        return None
    manifest = read_manifest(files)
    recipes = list_recipes(files)
    runner = derive_runner_command(files, manifest, recipes)
    installer = Installer.from_files(files, manifest)
    members = layout.list_workspace_members(files)
    commands = []
    if runner or members or not files.directory:
        recipe = (runner.recipe or find_test_environment(recipes)) if runner else None
        commands = _list_setup_commands(installer, recipe, runner.text if runner else "", context)
    if not runner and not commands and not manifest.name:
        return None

    # Without an installation, a type checker would report every import.
    checks = derive_checks(files, manifest, recipes) if commands else []
    if requirements := [item for check in checks for item in check.requirements]:
        pins = dict.fromkeys(map(installer.pin_requirement, requirements))
        commands.append(ignore_failure(f"{NO_BYTECODE} {format_install_command(pins)}"))
    sources = (installer.lock_file, *PACKAGE_MANIFESTS, *manifest.requirements_files)
    source = next((path for path in sources if path and path in files.paths), "the test files")
    lock = installer.build_lock_command()
    return Project(
        language="python",
        setup=SourcedCommand(" && ".join(commands), source) if commands else None,
        test=SourcedCommand(runner.text, runner.source) if runner else None,
        test_files=SourcedCommand(runner.files_text, runner.source)
        if runner and runner.files_text
        else None,
        checks=tuple(check.command for check in checks),
        lock=SourcedCommand(lock, source) if lock else None,
        lock_files=(source,) if lock else (),
        name=manifest.name,
        dependencies=frozenset(get_requirement_names(manifest.list_requirements())),
        members=members,
    )


def _list_setup_commands(
    installer: Installer,
    recipe: Recipe | None,
    derived_test: str,
    context: DetectionContext,
) -> list[str]:
    files = installer.files
    manifest = installer.manifest
    has_dependencies = bool(manifest.is_package or manifest.list_requirements())
    programs = TEST_PROGRAM.findall(context.configured_test or derived_test)
    # A configured wrapper, such as `make test`, probably calls the derived runner.
    if has_dependencies and "unittest" not in context.configured_test:
        programs += TEST_PROGRAM.findall(derived_test)
    if layout.list_workspace_members(files):
        programs.append("pytest")
    if not has_dependencies:
        programs = [program for program in programs if not context.has_tool(program)]
    commands = installer.list_commands(select_dependencies(files, manifest, recipe, programs))
    if recipe:
        commands += list_build_commands(files, recipe)
    if TOX_CALL.fullmatch(context.configured_test) and " -- " not in context.configured_test:
        commands.append(f"{context.configured_test} --notest")  # Tests have no network.
    return commands


_is_python_path = compile_path_matcher(
    "*.py *.pyi *.pyx pyproject.toml setup.cfg *requirements*.txt uv.lock poetry.lock pdm.lock "
    "Pipfile Pipfile.lock"
)

ECOSYSTEM = Ecosystem(
    language="python",
    tool_pattern=PYTHON_TOOLS,
    matches_path=_is_python_path,
    manifests=layout.PROJECT_FILES,
    select_files=select_files,
    detect=detect_project,
    derive_test_files_command=derive_test_files_command,
)
