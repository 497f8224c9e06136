"""`janitor config`: checks a repository's settings file, and prints its schema."""

import json
from pathlib import Path
from typing import Annotated

import typer

from app.cli.options import JsonOption
from app.core.app_definition import AppDefinition
lazy from app.settings.layers import SettingsResolver
lazy from app.settings.report import check_settings_file


def register(cli: typer.Typer, app_definition: AppDefinition) -> None:
    command_group = typer.Typer(
        help="Check a repository's settings, or print their schema.", no_args_is_help=True
    )
    cli.add_typer(command_group, name="config")

    @command_group.command()
    def check(
        file: Annotated[Path, typer.Argument(help="A repository's .github/janitor.yml.")],
        as_json: JsonOption = False,
        operator: Annotated[
            Path | None,
            typer.Option(
                "--config", help="The operator's settings, for their profiles and budgets."
            ),
        ] = None,
        repository: Annotated[
            str, typer.Option(help="OWNER/NAME, for the operator's settings for it.")
        ] = "",
    ) -> None:
        """Validate a settings file and print the settings in effect. Exits 1 if it is not valid."""
        report = check_settings_file(file, app_definition.registry, operator, repository)
        typer.echo(report.model_dump_json(indent=2) if as_json else report.format_text(file))
        raise typer.Exit(0 if report.valid else 1)

    @command_group.command()
    def schema() -> None:
        """Print the JSON Schema of a settings file."""
        typer.echo(
            json.dumps(SettingsResolver(app_definition.registry).build_json_schema(), indent=2)
        )
