"""Recognises the program of one step from its arguments, and makes test runners write a report."""

import re
from pathlib import Path

from app.workspace.steps.protocol import WRAPPER_PATH
from app.workspace.steps.runners import go, java, node, python, ruby, rust
from app.workspace.steps.runners.command import InstrumentedCommand

ADAPTERS = (
    python.instrument_program,
    node.instrument_program,
    go.instrument_program,
    rust.instrument_program,
    java.instrument_program,
    ruby.instrument_program,
)
# Programs that run the command given in their arguments.
LAUNCHERS = (
    re.compile(r"env|timeout|nice|nohup|stdbuf|xvfb-run|xargs"),
    python.LAUNCHERS,
    node.LAUNCHERS,
)
SHELLS = ("sh", "bash", "dash")
ALIASES = {"gmake": "make"}


def instrument_command(arguments: list[str], report_prefix: str) -> InstrumentedCommand:
    """Return how to run `arguments` so that a runner writes `<report_prefix>.<report format>`."""
    names = [_get_program_name(argument) for argument in arguments]
    candidate_count = len(names) if names and _is_launcher(names[0]) else 1
    for index, name in enumerate(names[:candidate_count]):
        if instrumented := _instrument_program(
            name, arguments[: index + 1], arguments[index + 1 :], report_prefix
        ):
            return instrumented._replace(program_index=index)
    return InstrumentedCommand(arguments)


def _get_program_name(argument: str) -> str:
    name = Path(argument).name
    if "node_modules/" in argument:
        name = re.sub(r"\.[cm]?js$", "", name)
    return ALIASES.get(name, name)


def _is_launcher(name: str) -> bool:
    return any(pattern.fullmatch(name) for pattern in LAUNCHERS)


def _instrument_program(
    name: str, head: list[str], options: list[str], report_prefix: str
) -> InstrumentedCommand | None:
    """`head` is the command up to the program `name`, and `options` is the rest."""
    if name in SHELLS or head[-1].endswith(".sh"):
        return InstrumentedCommand([*head, *options], "script")
    if name == "make":
        return InstrumentedCommand([*head, *options, f"SHELL={WRAPPER_PATH}"], "driver")
    for adapter in ADAPTERS:
        if instrumented := adapter(name, head, options, report_prefix):
            return instrumented
    return None
