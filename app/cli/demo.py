"""`janitor demo`: runs the service against the simulators."""

from typing import Annotated
lazy import asyncio

import typer

from app.core.app_definition import AppDefinition
lazy from app.demo.run import run_demo


def register(cli: typer.Typer, app_definition: AppDefinition) -> None:
    @cli.command()
    def demo(
        once: Annotated[bool, typer.Option("--once", help="Run the scenario, then exit.")] = False,
    ) -> None:
        """Run the real service on a simulated GitHub and a scripted model."""
        try:
            asyncio.run(run_demo(once=once))
        except KeyboardInterrupt, asyncio.CancelledError:
            raise typer.Exit(130 if once else 0) from None
