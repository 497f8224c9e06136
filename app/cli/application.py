"""Assembles the `janitor` command from the command modules."""

import sys
from typing import Annotated

import typer

from app.cli import (
    agents,
    auth,
    bisect,
    config,
    demo,
    doctor,
    explain,
    local,
    prove,
    release,
    serve,
    verify,
)
from app.core.app_definition import AppDefinition
from app.core.errors import JanitorError

COMMAND_MODULES = [
    serve,
    demo,
    doctor,
    local,
    prove,
    verify,
    bisect,
    release,
    explain,
    config,
    auth,
    agents,
]


def build_cli(app_definition: AppDefinition) -> typer.Typer:
    cli = typer.Typer(
        name="janitor",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    cli.callback()(_handle_global_options)
    for module in COMMAND_MODULES:
        module.register(cli, app_definition)
    # Typer would truncate each description in the command list, so give it the first sentence.
    for command in cli.registered_commands:
        description = command.help or command.callback.__doc__ or ""
        command.short_help = " ".join(description.split()).partition(". ")[0].rstrip(".") + "."
    return cli


def _print_version(is_requested: bool) -> None:
    if is_requested:
        serve.version()
        raise typer.Exit


def _handle_global_options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Looks after repositories. The agent proposes; the service checks and acts."""


def run_cli(app_definition: AppDefinition) -> None:
    try:
        build_cli(app_definition)()
    except JanitorError as error:
        typer.echo(f"janitor: {error}", err=True)
        sys.exit(2)
