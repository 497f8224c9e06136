"""Reads tox's environments, from its INI or TOML configuration."""

import re
import shlex
from collections.abc import Mapping
from itertools import islice, product
from typing import Any

from app.workspace.detection.ecosystems.python.manifest import (
    PYPROJECT,
    list_strings,
    read_ini,
    split_lines,
)
from app.workspace.detection.ecosystems.python.recipe import Recipe
from app.workspace.detection.files import ProjectFiles

MAX_ENVIRONMENTS = 100
MAX_VALUE_CHARACTERS = 20_000
MAX_SUBSTITUTION_DEPTH = 4
CONDITION = re.compile(r"([\w.!{},-]+(?:, [\w.!{},-]+)*) ?:(?:\s+(.*)|$)")
SUBSTITUTION = re.compile(r"\{([^{}]*)\}")
# An unknown substitution becomes a shell variable, which marks a word as not literal.
UNKNOWN_VALUE = "$TOX_VALUE"
CONSTANTS = {"toxinidir": ".", "toxroot": ".", "envpython": "python", "/": "/", ":": ":"}
KEY_ALIASES = {"set_env": "setenv", "change_dir": "changedir", "env_list": "envlist"}

type Sections = Mapping[str, Mapping[str, str]]


def read_tox_recipes(files: ProjectFiles) -> list[Recipe]:
    for source in ("tox.ini", "setup.cfg", PYPROJECT, "tox.toml"):
        sections = {
            name: {KEY_ALIASES.get(key, key): value for key, value in section.items()}
            for name, section in _read_sections(files, source).items()
        }
        if any(name.startswith("testenv") for name in sections):
            return [
                _EnvironmentReader(sections, name).read_recipe(files, source)
                for name in _list_environments(sections)
            ]
    return []


def _read_sections(files: ProjectFiles, source: str) -> Sections:
    if not source.endswith(".toml"):
        return read_ini(files, source)
    keys = ("tool", "tox") if source == PYPROJECT else ()
    if legacy_text := list_strings(files.get_value(source, *keys, "legacy_tox_ini")):
        return read_ini(ProjectFiles((), {source: legacy_text[0]}), source)
    tables = {
        "tox": files.get_table(source, *keys),
        "testenv": files.get_table(source, *keys, "env_run_base"),
    }
    for name in files.get_table(source, *keys, "env"):
        tables[f"testenv:{name}"] = files.get_table(source, *keys, "env", name)
    return {
        name: {key: _convert_toml_value(key, value) for key, value in table.items()}
        for name, table in tables.items()
        if table
    }


def _convert_toml_value(key: str, value: Any) -> str:
    """Return `value` as the INI format has it, without the replacements that only TOML has."""
    if isinstance(value, dict):
        return "\n".join(f"{name}={text}" for name, text in value.items() if isinstance(text, str))
    if key.startswith("commands") and isinstance(value, list):
        return "\n".join(shlex.join(_list_toml_words(command)) for command in value)
    return "\n".join(list_strings(value))


def _list_toml_words(command: Any) -> list[str]:
    words = []
    for word in command if isinstance(command, list) else ():
        is_posargs = isinstance(word, dict) and word.get("replace") == "posargs"
        words += list_strings(word.get("default") if is_posargs else word)
    return words


def _list_environments(sections: Sections) -> list[str]:
    core = sections.get("tox") or sections.get("tox:tox") or {}
    patterns = split_lines(core.get("envlist", ""))
    if not patterns:
        patterns = ["py"]
    patterns += [name.partition(":")[2] for name in sections if name.startswith("testenv:")]
    names = (name for pattern in [*patterns, "py"] for name in _expand_names(pattern))
    return list(dict.fromkeys(islice(names, MAX_ENVIRONMENTS)))


def _expand_names(text: str) -> list[str]:
    """Expand `py{311,312}-a, lint` to three names."""
    names: list[str] = []
    for pattern in re.findall(r"(?:\{[^{}]*\}|[^,{}])+", text.replace(" ", "")):
        parts = re.split(r"\{([^{}]*)\}", pattern)
        choices = product(*(part.split(",") for part in parts))
        names += map("".join, islice(choices, max(MAX_ENVIRONMENTS - len(names), 0)))
    return names


class _EnvironmentReader:
    def __init__(self, sections: Sections, name: str) -> None:
        self._sections = sections
        self._name = name
        self._factors = set(name.split("-"))
        self._settings = dict(sections.get("testenv", {}))
        for section_name, section in islice(sections.items(), MAX_ENVIRONMENTS):
            kind, _, pattern = section_name.partition(":")
            if kind == "testenv" and name in _expand_names(pattern):
                self._settings |= section
        self._remaining_characters = MAX_VALUE_CHARACTERS

    def read_recipe(self, files: ProjectFiles, source: str) -> Recipe:
        recipe = Recipe(files, source, self._name)
        for line in self._read_lines("deps"):
            if line.startswith("-"):
                recipe.add_pip_arguments(line.split())
            else:
                recipe.add_requirement(line)
        recipe.extras += re.findall(r"[\w.-]+", " ".join(self._read_lines("extras")))
        recipe.groups += re.findall(r"[\w.-]+", " ".join(self._read_lines("dependency_groups")))
        for line in self._read_lines("setenv"):
            name, _, value = line.partition("=")
            recipe.variables[name.strip()] = value.strip()
        for directory in self._read_lines("changedir"):
            recipe.directory = recipe.resolve_path(directory)
        recipe.add_script("\n".join(self._read_lines("commands_pre")))
        recipe.preparation_calls = list(recipe.calls)
        recipe.add_script("\n".join(line.lstrip("-! ") for line in self._read_lines("commands")))
        return recipe

    def _read_lines(self, key: str) -> list[str]:
        return split_lines(self._resolve_value(self._settings.get(key, ""), depth=0))

    def _resolve_value(self, value: str, depth: int) -> str:
        self._remaining_characters -= len(value)
        if depth > MAX_SUBSTITUTION_DEPTH or self._remaining_characters < 0:
            return ""
        lines = []
        for line in split_lines(value):
            condition = CONDITION.fullmatch(line)
            if condition is None:
                lines.append(line)
            elif any(map(self._matches_condition, _expand_names(condition[1]))):
                lines.append(condition[2] or "")
        text = "\n".join(lines)
        for _ in range(MAX_SUBSTITUTION_DEPTH):  # Innermost first, as in `{posargs:{toxinidir}}`.
            text = SUBSTITUTION.sub(lambda match: self._substitute(match[1], depth), text)
        return text

    def _matches_condition(self, condition: str) -> bool:
        return all(
            (factor.lstrip("!") in self._factors) != factor.startswith("!")
            for factor in condition.split("-")
        )

    def _substitute(self, expression: str, depth: int) -> str:
        if reference := re.fullmatch(r"\[(.+)\](\w+)", expression):
            section = self._sections.get(reference[1], {})
            value = section.get(KEY_ALIASES.get(reference[2], reference[2]), "")
            return self._resolve_value(value, depth + 1)
        match expression.split(":", 2):
            case ["posargs", *default] | ["env", _, *default]:
                return ":".join(default)
        return CONSTANTS.get(expression.replace("_", ""), UNKNOWN_VALUE)
