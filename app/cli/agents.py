"""`janitor agents`: installs the programs of the predefined ACP agent profiles."""

from typing import Annotated

import typer

from app.cli.options import StateDirOption
from app.core.app_definition import AppDefinition
lazy from app.agents.programs.installer import AgentInstaller
lazy from app.settings.credentials import load_environment


def register(cli: typer.Typer, app_definition: AppDefinition) -> None:
    command_group = typer.Typer(
        help="Install agents other than the built-in Codex.", no_args_is_help=True
    )
    command_group.command()(install)
    cli.add_typer(command_group, name="agents")


def install(
    name: Annotated[str, typer.Argument(help="claude, codex-acp, gemini or opencode.")],
    state_dir: StateDirOption = None,
) -> None:
    """Install an agent's pinned version into the state directory. Needs Node 26 or newer."""
    name = name.lower()
    installer = AgentInstaller(load_environment(state_dir).state_dir)
    directory = installer.get_install_directory(name)
    if not installer.is_installed(name):
        typer.echo(f"Installing {directory.name} with npm…")
        installer.install(name)
    typer.echo(
        f"{name} is installed in {directory}. Choose it with `program: {name}` in an agent profile."
    )
