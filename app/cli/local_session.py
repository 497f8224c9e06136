"""Runs one local command: parses its flags, handles signals and returns its exit code."""

import asyncio
import json
import os
import shlex
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import typer

from app.cli.output.terminal import TerminalReporter
from app.cli.signals import SIGNAL_EXIT_CODE_BASE, add_stop_signal_handler
from app.core.bot import BotRegistry, Command
from app.core.outcome import Verdict
from app.local.environment import CliOverrides
from app.local.runner import LocalRun, LocalRunArguments, LocalRunResult

EXIT_CODES = {Verdict.DONE: 0, Verdict.ATTENTION: 1}
ERROR_EXIT_CODE = 2


def run_command(registry: BotRegistry, command: Command, cli_arguments: dict[str, Any]) -> int:
    session = _run_session(
        registry,
        _parse_arguments(command, cli_arguments),
        is_dry_run=cli_arguments["dry_run"],
        as_json=cli_arguments["as_json"],
    )
    return asyncio.run(session)


def _parse_arguments(command: Command, cli_arguments: dict[str, Any]) -> LocalRunArguments:
    flags = {
        name: _decode_argument(value) for name, value in cli_arguments.items() if value is not None
    }
    # Make paths absolute, because a run may be resumed from another directory.
    if config := flags.get("config"):
        flags["config"] = Path(config).expanduser().absolute()
    if "/" in (program := flags.get("codex_bin", "")):
        flags["codex_bin"] = Path(program).expanduser().absolute()
    fields = (command.local_options or command.options).model_fields
    return LocalRunArguments(
        command=command,
        repo=flags["repo"],
        text=" ".join(
            [flags.get("prompt", ""), *map(_decode_argument, flags.get("words", ()))]
        ).strip(),
        options={name: flags[name] for name in fields if name in flags},
        overrides=CliOverrides.model_validate(
            {name: flags.get(name) for name in CliOverrides.model_fields}
        ),
        resume=flags["resume"],
    )


def _decode_argument(argument: Any) -> Any:
    """Replace invalid UTF-8: the operating system passes arguments as arbitrary bytes."""
    return os.fsencode(argument).decode(errors="replace") if isinstance(argument, str) else argument


async def _run_session(
    registry: BotRegistry, arguments: LocalRunArguments, *, is_dry_run: bool, as_json: bool
) -> int:
    reporter = TerminalReporter(sys.stderr if as_json else sys.stdout)
    stop_event = asyncio.Event()
    received_signals: list[int] = []

    def handle_signal(signal_number: int) -> None:
        received_signals.append(signal_number)
        reporter.show_stopping()
        stop_event.set()

    add_stop_signal_handler(handle_signal)

    with ExitStack() as exit_stack:
        run = await LocalRun.prepare(registry, arguments, exit_stack)
        if is_dry_run:
            reporter.print_dry_run(run.heading, run.stages)
            if as_json:
                typer.echo(json.dumps({"stages": run.stages}, indent=2))
            return 0
        with reporter.show_live_status():
            result = await run.run(reporter, stop_event)

    resume_command = ["janitor", arguments.command.name, "--resume"]
    if arguments.repo != Path():
        resume_command += ["--repo", str(arguments.repo)]
    reporter.print_result(result, resume_command=shlex.join(resume_command))
    if as_json:
        typer.echo(_format_json(result))
    if result.outcome.verdict is Verdict.STOPPED and received_signals:
        return SIGNAL_EXIT_CODE_BASE + received_signals[0]
    return EXIT_CODES.get(result.outcome.verdict, ERROR_EXIT_CODE)


def _format_json(result: LocalRunResult) -> str:
    outcome = result.outcome
    document = {
        "verdict": outcome.verdict.value,
        "headline": outcome.headline,
        "next_step": outcome.next_step,
        **outcome.json_fields,
        "cost": result.cost.model_dump(mode="json"),
        "seconds": round(result.seconds, 1),
        "log": str(result.log_path),
    }
    return json.dumps(document, indent=2)
