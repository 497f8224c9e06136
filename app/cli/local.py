"""Generates a CLI command, such as `janitor refactor`, for each bot command that runs locally."""

from inspect import Parameter, Signature
from pathlib import Path
from typing import Any, NamedTuple

import typer
from pydantic.fields import FieldInfo

from app.core.app_definition import AppDefinition
from app.core.bot import Command
from app.settings.flags import format_flag, format_metavar
from app.settings.validation import unwrap_annotation
lazy from app.cli.local_session import run_command


class ParameterSpec(NamedTuple):
    name: str
    annotation: Any
    default: Any  # A `typer.Option` or `typer.Argument`.


def register(cli: typer.Typer, app_definition: AppDefinition) -> None:
    for command in app_definition.registry.commands.values():
        if command.run_locally:
            _register_command(cli, app_definition, command)


def _register_command(cli: typer.Typer, app_definition: AppDefinition, command: Command) -> None:
    def run_locally(**arguments: Any) -> None:
        raise typer.Exit(run_command(app_definition.registry, command, arguments))

    fields = (command.local_options or command.options).model_fields
    specs = [
        *_build_text_parameters(command),
        *(_build_option_parameter(name, field) for name, field in fields.items()),
        *_build_common_parameters(),
    ]
    # Typer derives a command's flags from the signature of its function.
    parameters = [
        Parameter(
            spec.name, Parameter.KEYWORD_ONLY, annotation=spec.annotation, default=spec.default
        )
        for spec in specs
    ]
    run_locally.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    summary = command.local_summary or command.summary
    epilog = (
        "Exit code 0: done. 1: findings, a cap, or a change that is not ready. 2: error. 130: "
        "stopped."
    )
    cli.command(command.name, help=summary, epilog=epilog)(run_locally)


def _build_text_parameters(command: Command) -> list[ParameterSpec]:
    if not command.text:
        return []
    argument = typer.Argument(None, metavar=command.text.upper(), hidden=True)
    return [
        ParameterSpec("words", list[str] | None, argument),
        _build_flag("prompt", "TEXT", f"The {command.text}; or give it with no flag."),
    ]


def _build_option_parameter(name: str, field: FieldInfo) -> ParameterSpec:
    """Keep the value a string. The options model validates it, as it does a comment's flags."""
    value_type = unwrap_annotation(field.annotation)
    if value_type is bool:
        return ParameterSpec(name, bool | None, typer.Option(None, help=field.description))
    description = field.description or ""
    if field.default not in (None, ""):
        description += f" Default: {field.default}."
    return _build_flag(name, format_metavar(value_type, "TEXT"), description)


def _build_common_parameters() -> list[ParameterSpec]:
    repo = typer.Option(Path(), metavar="PATH", help="The checkout.")
    dry_run = typer.Option(False, "--dry-run", help="Print the stages; start nothing.")
    resume = typer.Option(False, "--resume", help="Continue the last run that did not finish.")
    as_json = typer.Option(False, "--json", help="Print the result as JSON; progress on stderr.")
    return [
        ParameterSpec("repo", Path, repo),
        _build_flag(
            "setup",
            "CMD",
            "Installs dependencies; '' for none. Default: from the settings, or derived.",
        ),
        _build_flag("test", "CMD", "Runs the tests. Default: from the settings, or derived."),
        _build_flag(
            "agent",
            "NAME",
            "A profile from --config, or a preset agent such as claude. Default: Codex.",
        ),
        _build_flag(
            "model", "NAME", "Default: the profile's, JANITOR_MODEL, or that of your own Codex."
        ),
        _build_flag(
            "effort",
            "LEVEL",
            "Reasoning effort. Default: the profile's, your own Codex's, or the bot's.",
        ),
        _build_flag(
            "codex_bin", "PATH", "A Codex program in place of the bundled one.", envvar="CODEX_BIN"
        ),
        _build_flag(
            "config", "FILE", "The operator's settings: agent profiles, sandbox and budgets."
        ),
        ParameterSpec("dry_run", bool, dry_run),
        ParameterSpec("resume", bool, resume),
        ParameterSpec("as_json", bool, as_json),
    ]


def _build_flag(
    name: str, metavar: str, description: str, envvar: str | None = None
) -> ParameterSpec:
    option = typer.Option(None, format_flag(name), metavar=metavar, help=description, envvar=envvar)
    return ParameterSpec(name, str | None, option)
