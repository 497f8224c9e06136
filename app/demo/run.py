"""Starts the simulators and the service for `janitor demo`, and runs the scenarios."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from app.demo.activity import INTERACTIVE_CONFIG, SIMULATION_NOTICE, run_interactive_demo
from app.demo.github import SimulatedGitHub
from app.demo.model import ScriptedModel
from app.demo.scenarios import run_scenarios
from app.demo.scenarios.console import DemoConsole
from app.demo.service_process import ServiceProcess
from app.demo.signals import cancel_on_signals


async def run_demo(*, once: bool) -> None:
    started_at = time.monotonic()
    console = DemoConsole()
    console.stop_buffering()
    cancel_on_signals()
    with TemporaryDirectory(prefix="janitor-demo-") as directory:
        async with (
            SimulatedGitHub() as github,
            ScriptedModel() as model,
            ServiceProcess(
                github, model, Path(directory), None if once else INTERACTIVE_CONFIG
            ).running() as service,
        ):
            if once:
                console.print_note(SIMULATION_NOTICE)
                await run_scenarios(service)
                console.print_note(
                    f"All scenarios finished in {time.monotonic() - started_at:.0f} seconds."
                )
            else:
                await run_interactive_demo(service, console, run_scenarios)
