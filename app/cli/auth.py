"""`janitor auth`: a ChatGPT login, as the alternative to an API key."""

import os
from pathlib import Path
from typing import Annotated
lazy import asyncio

import typer

from app.cli.options import StateDirOption
from app.core.app_definition import AppDefinition
lazy from app.agents.login import ChatGptLogin, create_service_login, create_user_login
lazy from app.settings.credentials import load_environment


def register(cli: typer.Typer, app_definition: AppDefinition) -> None:
    command_group = typer.Typer(
        help="Log in to ChatGPT, in place of an API key.", no_args_is_help=True
    )
    for command in (login, status, logout):
        command_group.command()(command)
    cli.add_typer(command_group, name="auth")


def login(
    device_auth: Annotated[
        bool, typer.Option("--device-auth", help="Enter a code on another device.")
    ] = False,
    state_dir: StateDirOption = None,
) -> None:
    """Log in. The login is kept in the state directory, where no agent can read it."""
    asyncio.run(_create_login(state_dir).log_in(device_auth=device_auth))
    status(state_dir)


def status(state_dir: StateDirOption = None) -> None:
    """Show who is logged in, without contacting ChatGPT. Exits 1 if nobody is."""
    if tokens := _create_login(state_dir).read_tokens():
        typer.echo(f"Logged in to ChatGPT as {tokens.account_description}.")
        return
    typer.echo("Not logged in. Run `janitor auth login`, or set JANITOR_MODEL_KEY.")
    if user_tokens := create_user_login(os.environ).read_tokens():
        typer.echo(f"Local runs use your own Codex login, {user_tokens.account_description}.")
    raise typer.Exit(1)


def logout(state_dir: StateDirOption = None) -> None:
    """End Janitor's login. Your own Codex stays logged in."""
    service_login = _create_login(state_dir)
    if service_login.read_tokens():
        asyncio.run(service_login.log_out())
        typer.echo("Logged out.")
    else:
        typer.echo("Not logged in.")


def _create_login(state_dir: Path | None) -> ChatGptLogin:
    return create_service_login(load_environment(state_dir).state_dir, os.environ)
