"""Reads the sessions of a noxfile, from its literals. The file is never executed."""

import ast
from collections.abc import Mapping

from app.workspace.detection.ecosystems.python.manifest import (
    find_assignments,
    list_literals,
    parse_python,
)
from app.workspace.detection.ecosystems.python.recipe import Recipe
from app.workspace.detection.files import ProjectFiles

NOXFILE = "noxfile.py"
MAX_SESSIONS = 100
RUN_METHODS = ("run", "run_install", "run_always")


def read_nox_recipes(files: ProjectFiles) -> list[Recipe]:
    module = parse_python(files, NOXFILE)
    constants = find_assignments(module)
    sessions = [
        node
        for node in module.body
        if isinstance(node, ast.FunctionDef) and any(map(_is_session, node.decorator_list))
    ]
    return [_read_session(files, session, constants) for session in sessions[:MAX_SESSIONS]]


def _is_session(decorator: ast.expr) -> bool:
    target = decorator.func if isinstance(decorator, ast.Call) else decorator
    return getattr(target, "attr", None) == "session" or getattr(target, "id", None) == "session"


def _read_session(
    files: ProjectFiles, session: ast.FunctionDef, constants: Mapping[str, ast.expr]
) -> Recipe:
    recipe = Recipe(files, NOXFILE, session.name)
    assignments = {**constants, **find_assignments(ast.Module(session.body, []))}
    calls = [node for node in ast.walk(session) if isinstance(node, ast.Call)]
    for call in sorted(calls, key=lambda call: call.lineno):
        method = getattr(call.func, "attr", "")
        # An unknown value must still take its position, or an option would consume the next word.
        words = [
            word
            for argument in call.args
            for word in list_literals(argument, assignments) or ["$NOX_VALUE"]
        ]
        if method == "install":
            recipe.add_pip_arguments(words)
        elif method == "dependency_groups":
            recipe.groups += words
        elif method in RUN_METHODS:
            recipe.add_command(words)
    return recipe
