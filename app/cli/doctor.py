"""`janitor doctor`: runs the diagnostic checks and prints their results."""

from pathlib import Path
from typing import Annotated
lazy import asyncio
lazy import json
lazy import os
lazy import shutil
lazy import signal
lazy import sys
lazy import textwrap
lazy from collections.abc import Coroutine

import typer

from app.cli.options import ConfigOption, JsonOption, StateDirOption
from app.core.app_definition import AppDefinition
from app.core.errors import JanitorError
lazy from app.cli.signals import SIGNAL_EXIT_CODE_BASE, add_stop_signal_handler
lazy from app.diagnostics.check_result import DiagnosticResult
lazy from app.diagnostics.doctor import run_diagnostics
lazy from app.diagnostics.live.options import (
    DEFAULT_TURN_TIMEOUT_SECONDS,
    REPOSITORY_WRITES_NOTICE,
    LiveOptions,
    parse_repository_name,
)
lazy from app.diagnostics.report import (
    DETAIL_COLUMN,
    STATUS_WIDTH,
    DiagnosticReport,
    describe_versions,
    format_name_column,
)
lazy from app.local.environment import CliOverrides
lazy from app.settings.errors import quote_input

COLOURS_BY_STATUS = {"passed": "green", "failed": "red", "unknown": "yellow", "differs": "cyan"}


def register(cli: typer.Typer, app_definition: AppDefinition) -> None:
    @cli.command()
    def doctor(
        config: ConfigOption = None,
        repo: Annotated[
            Path | None, typer.Option(metavar="PATH", help="The checkout whose tests to run.")
        ] = None,
        is_live: Annotated[
            bool, typer.Option("--live", help="Also run one small real turn with each profile.")
        ] = False,
        repository: Annotated[
            str | None,
            typer.Option(
                metavar="OWNER/NAME", help="With --live, try each write on this scratch repository."
            ),
        ] = None,
        is_confirmed: Annotated[
            bool, typer.Option("--yes", help="Confirm --repository without a prompt.")
        ] = False,
        timeout: Annotated[
            int | None,
            typer.Option(
                metavar="SECONDS", min=1, max=86_400, help="For each live turn. Default: 120."
            ),
        ] = None,
        state_dir: StateDirOption = None,
        as_json: JsonOption = False,
    ) -> None:
        """Check all that Janitor needs. Only --live spends tokens. Exits 1 if a check fails."""
        if state_dir:
            # The checks load the environment, so that an invalid one is reported as a failure.
            os.environ["JANITOR_STATE_DIR"] = str(state_dir)
        live = None
        if is_live:
            live = LiveOptions(
                repository=_confirm_repository(repository, is_confirmed=is_confirmed),
                turn_timeout_seconds=timeout or DEFAULT_TURN_TIMEOUT_SECONDS,
            )
        elif repository is not None or timeout:
            raise JanitorError("`--repository` and `--timeout` need `--live`.", "Add it.")
        if live and not as_json:
            typer.echo(f"{describe_versions()}\n")
        report = DiagnosticReport() if as_json else DiagnosticReport(_print_result)
        overrides = CliOverrides(config=config, codex_bin=os.getenv("CODEX_BIN") or None)
        checks = run_diagnostics(app_definition.registry, overrides, repo, report, live)
        signal_number = asyncio.run(_run_until_signal(checks))
        is_ok = not (report.has_failures or signal_number)
        if as_json:
            results = [result.model_dump() for result in report.results]
            typer.echo(json.dumps({"ok": is_ok, "checks": results}, indent=2))
        else:
            typer.echo(f"\n{'Interrupted: ' if signal_number else ''}{report.format_summary()}")
        if signal_number:
            raise typer.Exit(SIGNAL_EXIT_CODE_BASE + signal_number)
        raise typer.Exit(0 if is_ok else 1)


def _confirm_repository(text: str | None, *, is_confirmed: bool) -> str | None:
    if text is None:
        return None
    try:
        full_name = parse_repository_name(text)
    except ValueError as error:
        raise JanitorError(f"`--repository` is {quote_input(text)}, which {error}") from None
    if is_confirmed:
        return full_name
    if not sys.stdin.isatty():
        raise JanitorError(
            f"Writing to {full_name} needs confirmation, and the input is not a terminal.",
            "Add `--yes`.",
        )
    typer.echo(f"Use {full_name} as a scratch repository? {REPOSITORY_WRITES_NOTICE}", err=True)
    answer = typer.prompt("Type its name to confirm", err=True)
    if answer.strip().lower() != full_name.lower():
        raise JanitorError(f"{quote_input(answer)} is not {full_name}, so nothing was checked.")
    return full_name


async def _run_until_signal(checks: Coroutine[None, None, None]) -> int | None:
    """Return the number of the signal that interrupted `checks`, once they have cleaned up."""
    task = asyncio.create_task(checks)
    received_signals: list[int] = []

    def handle_signal(signal_number: int) -> None:
        # `timeout` sends SIGTERM twice, and a closed terminal SIGHUP. Neither may skip the cleanup.
        if received_signals and signal_number != signal.SIGINT:
            return
        received_signals.append(signal_number)
        task.cancel()
        if len(received_signals) == 1:
            typer.echo("Cleaning up. Press Ctrl-C again to skip that.", err=True)

    add_stop_signal_handler(handle_signal)
    try:
        await task
    except asyncio.CancelledError:
        return received_signals[0]
    return None


def _print_result(check: DiagnosticResult) -> None:
    width = sys.maxsize
    if sys.stdout.isatty():
        width = max(shutil.get_terminal_size().columns - DETAIL_COLUMN, 40)
    lines = [
        line
        for text in (check.detail, check.remedy)
        for line in textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
    ]
    typer.secho(check.status.ljust(STATUS_WIDTH), fg=COLOURS_BY_STATUS[check.status], nl=False)
    typer.echo(format_name_column(check) + ("\n" + " " * DETAIL_COLUMN).join(lines))
