"""Lists a project's recipes, with the one that best describes its usual test run first."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from app.workspace.detection.ecosystems.python.hatch import read_hatch_recipes
from app.workspace.detection.ecosystems.python.manifest import PYPROJECT
from app.workspace.detection.ecosystems.python.nox import read_nox_recipes
from app.workspace.detection.ecosystems.python.recipe import Recipe
from app.workspace.detection.ecosystems.python.tox import read_tox_recipes
from app.workspace.detection.files import ProjectFiles
from app.workspace.detection.workflows import read_workflows

TASK_RUNNERS = {"tox": read_tox_recipes, "nox": read_nox_recipes, "hatch": read_hatch_recipes}
TASK_NAMES = ("test", "tests", "lint", "typecheck")
# A word in the name of a job or an environment that tests an unusual configuration.
UNUSUAL_WORD = re.compile(
    r"no[a-z]{3,}|without|min\w*|old\w*|low\w*|pypy\d*|\w*(main|master|dev|latest)|nightly|pre"
    r"|e2e|integration|functional|slow|bench\w*|codspeed|perf\w*|fuzz\w*|downstream|upstream|docs?"
    r"|doctests?|examples?|wheels?|sdist|release|publish|cygwin|mypy|typing|types?|pyright|random"
    r"|parallel|stress|postgres\w*|mysql|mariadb|oracle|mssql|redis|mongo\w*|pyodide|emscripten"
)
USUAL_WORD = re.compile(r"(unit|py)?tests?|testing|unit|default|py\d*|\d+")


def list_recipes(files: ProjectFiles) -> list[Recipe]:
    jobs = _read_jobs(files)
    used_programs = {call.program for job in jobs for call in job.calls}
    used_recipes = []
    unused_recipes = []
    for program, read_recipes in TASK_RUNNERS.items():
        if program in used_programs:
            used_recipes += _sort_recipes(read_recipes(files))
        else:
            unused_recipes += _sort_recipes(read_recipes(files))
    recipes = [*used_recipes, *jobs, *unused_recipes, *_iter_tasks(files)]
    return sorted(recipes, key=_is_unusual)


def find_test_environment(recipes: Sequence[Recipe]) -> Recipe | None:
    """Return a recipe that is named for tests, for when none calls a runner that Janitor knows."""
    candidates = (recipe for recipe in recipes if _is_usual(recipe) and not _is_unusual(recipe))
    return next((recipe for recipe in candidates if recipe.has_dependencies), None)


def _is_usual(recipe: Recipe) -> bool:
    return any(map(USUAL_WORD.fullmatch, _split_words(recipe.name)))


def _is_unusual(recipe: Recipe) -> bool:
    return any(map(UNUSUAL_WORD.fullmatch, _split_words(recipe.name)))


def _split_words(name: str) -> list[str]:
    return re.findall(r"[a-z\d]+", name.lower())


def _sort_recipes(recipes: list[Recipe]) -> list[Recipe]:
    """Prefer released dependencies, then the most extras, newest versions and most packages."""

    def rank_recipe(recipe: Recipe) -> tuple[object, ...]:
        versions = [int(number) for number in re.findall(r"\d{1,6}", recipe.name)]
        return (
            not recipe.has_url_requirement,
            _is_usual(recipe),
            len(set(recipe.extras)),
            versions,
            len(recipe.requirements) + len(recipe.groups),
        )

    return sorted(recipes, key=rank_recipe, reverse=True)


def _read_jobs(files: ProjectFiles) -> list[Recipe]:
    jobs: dict[tuple[str, str], Recipe] = {}
    for step in read_workflows(files).steps:
        workflow_name = posixpath.basename(step.workflow).rpartition(".")[0]
        name = step.job if workflow_name == "main" else f"{workflow_name}-{step.job}"
        recipe = jobs.setdefault((step.workflow, step.job), Recipe(files, step.workflow, name))
        recipe.variables = dict(step.env)
        directory = posixpath.relpath(f"/{step.directory}", f"/{files.directory}")
        # A step in another directory starts outside the project, and may still `cd` into it.
        recipe.directory = "" if directory == "." else directory
        recipe.add_script(re.sub(r"\$\{\{.*?\}\}", "$CI_VALUE", step.run))

    def rank_job(key: tuple[str, str]) -> tuple[bool, ...]:
        _, job_name = key
        is_main_job = bool(USUAL_WORD.fullmatch(job_name)) or job_name in ("build", "ci")
        return _is_usual(jobs[key]), is_main_job

    return [jobs[key] for key in sorted(jobs, key=rank_job, reverse=True)]


def _iter_tasks(files: ProjectFiles) -> Iterator[Recipe]:
    launchers = (("Makefile", "make"), (PYPROJECT, "pdm run"), (PYPROJECT, "poe"))
    for source, launcher in launchers:
        for name in TASK_NAMES:
            recipe = Recipe(files, source, name)
            recipe.add_script(f"{launcher} {name}")
            yield recipe
