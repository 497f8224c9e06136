"""`janitor fixloop`: runs the loop on a checkout, and also writes the run history to a file."""

import asyncio
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from app.core.outcome import Outcome
from app.local.job import LocalJob
from app.text.markdown import format_code
from bots.fixloop import report, state_directory
from bots.fixloop.delivery import deliver_fixes
from bots.fixloop.history import FixloopRun, HistoryEntry, RunHistory
from bots.fixloop.loop import FixLoop
from bots.fixloop.parameters import RunParameters, create_parameters
from bots.fixloop.settings import LocalOptions


async def run_fixloop(job: LocalJob) -> Outcome:
    codex_home = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
    directory, file_values = await asyncio.to_thread(
        state_directory.create_directory_and_read_config,
        job.checkout.root,
        job.options(LocalOptions).state_dir,
        codex_home,
    )
    history = RunHistory(job.records)

    async def save_run(run: FixloopRun) -> None:
        await history.save_run(run)
        text = _format_history(job, await history.list_runs())
        await asyncio.to_thread(state_directory.write_history_file, directory, text)

    await job.begin()
    parameters = await job.run_checkpointed(
        "brief", RunParameters, lambda: create_parameters(job, history, file_values)
    )
    loop = FixLoop(job, parameters, save_run)
    loop_result = await loop.run_rounds(range(1, parameters.max_rounds + 1))
    delivered, run = await deliver_fixes(job, parameters, loop_result)
    await save_run(run)
    await job.add_note(f"The run history is in {directory / state_directory.HISTORY_FILE}")
    return await report.create_loop_outcome(job, parameters, loop_result, delivered)


def _format_history(job: LocalJob, runs: Sequence[FixloopRun]) -> str:
    lines = ["# Review loop"]
    for run in runs:
        lines += ["", f"## {run.at:%Y-%m-%d %H:%M} UTC", ""]
        for entry in run.entries:
            lines.append(f"- {report.format_entry_line(job, entry)}")
            lines += [f"  - {detail}" for detail in _iter_details(entry)]
    return "\n".join([*lines, ""])


def _iter_details(entry: HistoryEntry) -> Iterator[str]:
    if entry.proof:
        for test_name in entry.proof.tests:
            yield f"Test: {format_code(test_name)}"
        for run in entry.proof.runs:
            yield f"{run.label}: {format_code(run.command)}, {run.summary}"
    if entry.commit:
        yield f"Commit: {entry.commit}"
