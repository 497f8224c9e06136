"""Reads Hatch's environments. Each script of an environment is one recipe."""

import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from app.workspace.detection.ecosystems.python.manifest import PYPROJECT, list_strings
from app.workspace.detection.ecosystems.python.recipe import Recipe
from app.workspace.detection.files import ProjectFiles

MAX_RECIPES = 100
TEST_ENVIRONMENT = "hatch-test"
# `hatch test` has these without any configuration.
TEST_DEFAULTS = {"dependencies": ["pytest", "pytest-mock"], "scripts": {"run": "pytest"}}


def read_hatch_recipes(files: ProjectFiles) -> list[Recipe]:
    return list(islice(_iter_recipes(files), MAX_RECIPES))


def _iter_recipes(files: ProjectFiles) -> Iterator[Recipe]:
    for source, keys in (("hatch.toml", ("envs",)), (PYPROJECT, ("tool", "hatch", "envs"))):
        for name in files.get_table(source, *keys):
            environment = files.get_table(source, *keys, name)
            template = files.get_table(source, *keys, str(environment.get("template", "default")))
            if name == TEST_ENVIRONMENT:
                template = TEST_DEFAULTS
            elif environment.get("detached"):
                template = {}
            settings = template | environment
            scripts = settings.get("scripts")
            if not scripts or not isinstance(scripts, dict):
                scripts = {"": ""}  # CI may still run a command in the environment.
            for script_name, script in scripts.items():
                recipe = Recipe(files, source, f"{name}-{script_name}")
                _add_environment(recipe, settings)
                recipe.add_script(_remove_placeholders("\n".join(list_strings(script))))
                yield recipe


def _add_environment(recipe: Recipe, settings: Mapping[str, Any]) -> None:
    for key in ("dependencies", "extra-dependencies"):
        for requirement in list_strings(settings.get(key)):
            recipe.add_requirement(requirement)
    recipe.extras += list_strings(settings.get("features"))
    recipe.groups += list_strings(settings.get("dependency-groups"))
    variables = settings.get("env-vars")
    if isinstance(variables, dict):
        recipe.variables |= {name: str(value) for name, value in variables.items()}


def _remove_placeholders(script: str) -> str:
    """Replace `{args:tests}` and `{env:NAME:value}` with their defaults."""
    return re.sub(r"\{(?:args|env:\w+)(?::([^{}]*))?\}", lambda match: match[1] or "", script)
