"""`janitor serve` and `worker`, and the commands that manage a running service."""

from collections.abc import Coroutine
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated
lazy import asyncio
lazy from importlib import metadata

import typer
lazy import uvloop

from app.cli.options import ConfigOption, JsonOption, StateDirOption
from app.core.app_definition import AppDefinition
from app.core.errors import JanitorError
lazy from app.cli.background import start_service, stop_service, wait_until_up
lazy from app.diagnostics.status import ServiceStatus
lazy from app.service import import_sqlite as sqlite_import
lazy from app.service.process import run_worker_process
lazy from app.settings.credentials import load_environment
lazy from app.settings.environment import Environment
lazy from app.settings.layers import load_service_settings
lazy from app.settings.state_directory import LOG_FILE, ServiceInfo, get_or_create_access_key
lazy from app.system.logging import configure_logging
lazy from app.web import server

NO_WORKER_WARNING = (
    "No job will run: on SQLite no `janitor worker` can join. Deliveries are only stored."
)

VerboseOption = Annotated[bool, typer.Option("--verbose", help="Also log what agents say and run.")]


def register(cli: typer.Typer, app_definition: AppDefinition) -> None:
    @cli.command()
    def serve(
        detach: Annotated[
            bool, typer.Option("--detach", "-d", help="Run in the background.")
        ] = False,
        host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
        port: Annotated[
            int, typer.Option(min=0, max=65535, help="The port; 0 selects a free port.")
        ] = 3000,
        state_dir: StateDirOption = None,
        config: ConfigOption = None,
        no_worker: Annotated[
            bool, typer.Option("--no-worker", help="Run jobs only in `janitor worker` processes.")
        ] = False,
        verbose: VerboseOption = False,
    ) -> None:
        """Run the service, and print the dashboard's address."""
        environment = _load_service_environment(state_dir)
        if no_worker and not (environment.database_url or "").startswith("postgres"):
            typer.echo(NO_WORKER_WARNING, err=True)
        if detach:
            flags = [f"--host={host}", f"--port={port}"]
            if config:
                flags.append(f"--config={config}")
            if no_worker:
                flags.append("--no-worker")
            if verbose:
                flags.append("--verbose")
            _start_detached(environment, flags)
            return
        seed = load_service_settings(config, app_definition.registry) if config else None
        announce = partial(_print_addresses, environment=environment)
        server_coroutine = server.serve(
            app_definition, environment, seed, (host, port), announce, with_worker=not no_worker
        )
        _run_process(server_coroutine, environment, verbose)

    @cli.command()
    def worker(state_dir: StateDirOption = None, verbose: VerboseOption = False) -> None:
        """Run one more worker on the service's PostgreSQL."""
        environment = _load_service_environment(state_dir)
        _run_process(
            run_worker_process(
                app_definition,
                environment,
                lambda name: typer.echo(f"Janitor is running as {name}"),
            ),
            environment,
            verbose,
        )

    for command in (status, web, shutdown, import_sqlite, version):
        cli.command()(command)


def status(state_dir: StateDirOption = None, as_json: JsonOption = False) -> None:
    """Show whether the service is running, and its counts. Exits 1 if it is not running."""
    service_status = asyncio.run(ServiceStatus.from_environment(load_environment(state_dir)))
    typer.echo(
        service_status.model_dump_json(indent=2) if as_json else service_status.format_text()
    )
    raise typer.Exit(0 if service_status.running else 1)


def web(state_dir: StateDirOption = None) -> None:
    """Print the dashboard's address, with its key."""
    state_directory = load_environment(state_dir).state_dir
    if not (service_info := wait_until_up(state_directory)).url:
        raise JanitorError("A worker has no dashboard.", "Run this where `janitor serve` runs.")
    typer.echo(
        "\n".join(service_info.list_dashboard_urls(get_or_create_access_key(state_directory)))
    )


def shutdown(state_dir: StateDirOption = None) -> None:
    """Stop the service. Its jobs resume at the next start."""
    was_running = stop_service(load_environment(state_dir).state_dir)
    typer.echo("Janitor has stopped." if was_running else "Janitor is not running.")


def import_sqlite(
    file: Annotated[Path | None, typer.Argument(help="By default, the state directory's.")] = None,
    state_dir: StateDirOption = None,
) -> None:
    """Copy a stopped service's SQLite database to the PostgreSQL in JANITOR_DATABASE_URL."""
    row_count = sqlite_import.import_sqlite(load_environment(state_dir), file)
    typer.echo(
        f"Copied {row_count:,} rows. Start Janitor with this JANITOR_DATABASE_URL, "
        "and its jobs resume."
    )


def version() -> None:
    """Print the version."""
    typer.echo(metadata.version("janitor-github-app"))


def _load_service_environment(state_dir: Path | None) -> Environment:
    environment = load_environment(state_dir)
    if bool(environment.app_id) != bool(environment.private_key):
        raise JanitorError(
            "The App needs both JANITOR_APP_ID and JANITOR_PRIVATE_KEY.", "Set the missing one."
        )
    return environment


def _run_process(
    process: Coroutine[None, None, None], environment: Environment, verbose: bool
) -> None:
    configure_logging(environment.list_secrets, environment.log_format, verbose=verbose)
    with suppress(asyncio.CancelledError):
        uvloop.run(process)


def _start_detached(environment: Environment, flags: list[str]) -> None:
    state_directory = environment.state_dir
    service_info = start_service(state_directory, [*flags, f"--state-dir={state_directory}"])
    _print_addresses(service_info, environment)
    typer.echo(f"It logs to {state_directory / LOG_FILE}. `janitor shutdown` stops it.")


def _print_addresses(service_info: ServiceInfo, environment: Environment) -> None:
    lines = [f"Janitor is listening on {service_info.url}"]
    lines += [
        f"Dashboard: {address}"
        for address in service_info.list_dashboard_urls(
            get_or_create_access_key(environment.state_dir)
        )
    ]
    if not environment.app_id:
        lines.append("There is no GitHub App yet. Open the dashboard, and create one on /setup.")
    typer.echo("\n".join(lines))
