"""Runs a probe in the sandbox, with its files and with coverage."""

import asyncio
import os
import tempfile
from dataclasses import replace
from pathlib import Path

from app.domain.evidence import Probe
from app.domain.test_results import TestRun
from app.sandbox.sandbox import Sandbox, SandboxSpec
from app.system.untrusted_directory import remove_tree
from app.workspace.coverage.recording import CoverageRecording
from app.workspace.detection.files import ProjectFiles
from app.workspace.test_runner.run import run_test_command

MAX_PROBE_SECONDS = 120
PROBE_MOUNT = "/run/janitor/probe"
PROBE_ENVIRONMENT = {
    # The step wrapper then passes each program's exit code on, as a plain shell would.
    "JANITOR_OPTIONAL": "1",
    "PYTHONHASHSEED": "0",  # Sets print in a repeatable order.
    "PYTHONUNBUFFERED": "1",  # stdout and stderr keep their order.
}


async def run_probe_command(
    sandbox: Sandbox,
    spec: SandboxSpec,
    probe: Probe,
    project: ProjectFiles,
    timeout: float,
    recording: CoverageRecording,
) -> tuple[TestRun, bytes]:
    """Return the run of `probe` and all of its output."""
    directory = Path(tempfile.mkdtemp(dir=spec.dependencies.parent))
    output = bytearray()
    try:
        command = probe.command
        for path, text in probe.files.items():
            if path not in project.paths:
                _write_file(directory, path, text)
        if any(directory.iterdir()):
            # The sandbox copies them, so that no symlink in the tree can lead to the host.
            command = f"command -p cp -R {PROBE_MOUNT}/. . || exit\n{command}"
        spec = replace(
            spec,
            readable={**spec.readable, directory: PROBE_MOUNT},
            environment={**PROBE_ENVIRONMENT, **spec.environment},
        )
        run = await run_test_command(
            sandbox,
            spec,
            command,
            project,
            min(timeout, MAX_PROBE_SECONDS),
            recording=recording,
            full_output=output,
        )
    finally:
        await asyncio.to_thread(remove_tree, directory)
    return run, bytes(output)


def _write_file(directory: Path, path: str, text: str) -> None:
    file = Path(os.path.normpath(directory / path))
    if not file.is_relative_to(directory):
        raise ValueError(f"The probe's file {path!r} is outside the repository.")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, errors="replace")
    file.chmod(0o755)
